package controller

import (
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

const (
	auditFile      = "audit.log"
	auditMegabytes = 50
	auditBackups   = 20

	// A fault that lasts is met on every tick, but logged once in repeatAfter.
	repeatAfter = 5 * time.Minute
	maxRepeats  = 10000
)

func newLogger(out *os.File, format string) zerolog.Logger {
	var w io.Writer = out
	if format == "text" {
		w = zerolog.ConsoleWriter{Out: out, NoColor: !term.IsTerminal(int(out.Fd())), TimeFormat: time.DateTime}
	}
	return zerolog.New(zerolog.SyncWriter(w)).With().Timestamp().Logger()
}

// setLevel takes a level that the config has checked.
func setLevel(name string) {
	level, _ := zerolog.ParseLevel(name)
	zerolog.SetGlobalLevel(level)
}

// A journal records requests to Slurm, and faults. It is safe for concurrent use.
type journal struct {
	log      zerolog.Logger
	auditLog zerolog.Logger
	metrics  *metrics

	mu   sync.Mutex
	said map[string]time.Time
}

func newJournal(log zerolog.Logger, m *metrics) *journal {
	return &journal{log: log, auditLog: zerolog.Nop(), metrics: m, said: map[string]time.Time{}}
}

// openAuditLog returns the function that closes the log again.
func (j *journal) openAuditLog(dir string) func() error {
	file := &lumberjack.Logger{
		Filename: filepath.Join(dir, auditFile), MaxSize: auditMegabytes, MaxBackups: auditBackups, Compress: true,
	}
	j.auditLog = zerolog.New(auditWriter{file, j})
	return file.Close
}

// An auditWriter warns of a failed write, which zerolog would print each time.
type auditWriter struct {
	file    io.Writer
	journal *journal
}

func (w auditWriter) Write(line []byte) (int, error) {
	if _, err := w.file.Write(line); err != nil {
		w.journal.warn("cannot write the audit log; scheduling goes on: " + cause(err))
	}
	return len(line), nil
}

func (j *journal) audit(call slurm.Call) {
	j.metrics.observeCall(call)
	line := j.auditLog.Log().Str("time", call.Time.Format(time.RFC3339Nano)).
		Str("method", call.Method).Str("path", call.Path).Bool("write", call.Write)
	if call.Job != "" {
		line.Str("job", call.Job)
	}
	if call.Body != "" {
		line.Str("body", call.Body)
	}
	if call.Would {
		line.Bool("dry_run", true)
	}
	line.Str("reason", call.Reason).Int("status", call.Status).Float64("seconds", call.Duration.Seconds()).Err(call.Err).Send()

	reason := printable.Line(call.Reason)
	switch {
	case call.Would && j.isNews(call.Job+" "+reason):
		j.log.Info().Str("job", call.Job).Msg("would " + reason)
	case call.Write && !call.Would:
		j.log.Debug().Str("job", call.Job).Err(call.Err).Msg(reason)
	}
}

func (j *journal) warn(message string) { j.say(zerolog.WarnLevel, message) }
func (j *journal) fail(message string) { j.say(zerolog.ErrorLevel, message) }

func (j *journal) say(level zerolog.Level, message string) {
	if j.isNews(message) {
		j.log.WithLevel(level).Msg(printable.Line(message))
	}
}

func (j *journal) isNews(message string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if time.Since(j.said[message]) < repeatAfter {
		return false
	}
	if len(j.said) >= maxRepeats {
		clear(j.said)
	}
	j.said[message] = time.Now()
	return true
}
