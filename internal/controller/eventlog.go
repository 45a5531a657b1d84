package controller

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

const (
	auditFile = "audit.log"

	// A fault that lasts is met on every tick, but logged once in repeatAfter.
	repeatAfter   = 5 * time.Minute
	maxRemembered = 10000
)

func newLogger(out io.Writer, format string) zerolog.Logger {
	if format == "text" {
		file, isFile := out.(*os.File)
		out = zerolog.ConsoleWriter{Out: out, NoColor: !isFile || !term.IsTerminal(int(file.Fd())), TimeFormat: time.DateTime}
	}
	return zerolog.New(zerolog.SyncWriter(out)).With().Timestamp().Logger()
}

// setLevel takes a level that the config has checked.
func setLevel(name string) {
	level, _ := zerolog.ParseLevel(name)
	zerolog.SetGlobalLevel(level)
}

// An eventLog records requests to Slurm, and faults. It is safe for concurrent use.
type eventLog struct {
	log      zerolog.Logger
	auditLog zerolog.Logger
	metrics  *metrics

	mu       sync.Mutex
	loggedAt map[string]time.Time
}

func newEventLog(log zerolog.Logger, m *metrics) *eventLog {
	return &eventLog{log: log, auditLog: zerolog.Nop(), metrics: m, loggedAt: map[string]time.Time{}}
}

func (e *eventLog) auditTo(file io.Writer) { e.auditLog = zerolog.New(auditWriter{file, e}) }

// An auditWriter warns of a failed write, which zerolog would print each time.
type auditWriter struct {
	file   io.Writer
	events *eventLog
}

func (w auditWriter) Write(line []byte) (int, error) {
	if _, err := w.file.Write(line); err != nil {
		w.events.warn("cannot write the audit log; scheduling goes on: " + cause(err))
	}
	return len(line), nil
}

func (e *eventLog) audit(call slurm.Call) {
	e.metrics.observeCall(call)
	line := e.auditLog.Log().Str("time", call.Time.Format(time.RFC3339Nano)).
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
	case call.Would:
		if e.markLogged(call.Job + " " + reason) {
			e.log.Info().Str("job", call.Job).Msg("would " + reason)
		}
	case call.Write:
		e.log.Debug().Str("job", call.Job).Err(call.Err).Msg(reason)
	}
}

func (e *eventLog) warn(message string) { e.logOnce(zerolog.WarnLevel, message) }
func (e *eventLog) fail(message string) { e.logOnce(zerolog.ErrorLevel, message) }

func (e *eventLog) logOnce(level zerolog.Level, message string) {
	if e.markLogged(message) {
		e.log.WithLevel(level).Msg(printable.Line(message))
	}
}

// markLogged notes a message, and reports whether it should be logged now.
func (e *eventLog) markLogged(message string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.loggedAt[message]) < repeatAfter {
		return false
	}
	if len(e.loggedAt) >= maxRemembered {
		clear(e.loggedAt)
	}
	e.loggedAt[message] = time.Now()
	return true
}

// cause leaves out the names of temporary files, which would make each
// repeat of a fault look new.
func cause(err error) string {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err.Error()
	}
	return err.Error()
}
