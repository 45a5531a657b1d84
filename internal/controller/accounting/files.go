package accounting

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// The files, in the controller's state directory. Older parts of the history have a time in their names.
const (
	HistoryFile = "history.jsonl"
	PresentFile = "present.json"
)

// longestLine is far above what Slurm allows a job's name and reasons.
const longestLine = 1 << 20

// Present is what is not in the history yet: the content of PresentFile.
type Present struct {
	Version int  `json:"version"`
	DryRun  bool `json:"dry_run,omitempty"`
	// Runs are the open ones, as they stand.
	Runs  []Run `json:"runs,omitempty"`
	Watch watch `json:"watch"`
	// Tracks has the jobs that have run, and not ended.
	Tracks map[cluster.JobID]*track `json:"tracks,omitempty"`
	// Waiting counts the jobs that wait for their first start, and WaitingSince is the oldest one's submission.
	Waiting      int            `json:"waiting,omitempty"`
	WaitingSince time.Time      `json:"waiting_since,omitzero"`
	GPUs         map[string]int `json:"gpus,omitempty"`
	Tree         []vertex       `json:"tree,omitempty"`
}

// A vertex is a cluster.Account.
type vertex struct {
	Name   string  `json:"name"`
	Parent string  `json:"parent,omitempty"`
	Shares float64 `json:"shares"`
}

func (p *Present) noteWaiting(since time.Time) {
	if p.Waiting++; !since.IsZero() && (p.WaitingSince.IsZero() || since.Before(p.WaitingSince)) {
		p.WaitingSince = since
	}
}

// ReadPresent returns the zero Present if there is no such file in dir.
func ReadPresent(dir string) (p Present, err error) {
	path := filepath.Join(dir, PresentFile)
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return p, nil
	case errors.Is(err, fs.ErrPermission):
		return p, fmt.Errorf("%w; join the controller's group", err)
	case err != nil:
		return p, err
	}
	if err := json.Unmarshal(data, &p); err != nil {
		return Present{}, fmt.Errorf("%s is damaged, until the controller next replaces it: %w", path, err)
	}
	if p.Version != version {
		return Present{}, fmt.Errorf("%s has format %d, and this release reads %d", path, p.Version, version)
	}
	for _, t := range p.Tracks {
		if t == nil {
			return Present{}, fmt.Errorf("%s is damaged, until the controller next replaces it", path)
		}
	}
	return p, nil
}

// A logWriter appends lines to the history.
type logWriter struct {
	file    io.Writer
	pending [][]byte
	// atLineStart is false until a write has succeeded, since a crash or a full disk may have left half a line.
	atLineStart bool
}

func (w *logWriter) add(e entry) {
	e.Version = version
	if line, err := json.Marshal(e); err == nil { // It fails only on a number that is not finite.
		w.pending = append(w.pending, append(line, '\n'))
	}
}

// flush writes line by line, so that the file is rotated between two.
func (w *logWriter) flush() error {
	defer func() { w.pending = nil }()
	for _, line := range w.pending {
		if !w.atLineStart {
			line = append([]byte("\n"), line...)
		}
		_, err := w.file.Write(line)
		if w.atLineStart = err == nil; err != nil {
			return err
		}
	}
	return nil
}

// readHistory visits, oldest first, the entries of the files that were written to since a time. With
// a text, it looks only at lines that have it. It counts the lines that it cannot read.
func readHistory(dir string, since time.Time, text string, visit func(entry)) (unread int, err error) {
	files, err := os.ReadDir(dir) // sorted, and "history-TIME" comes before "history."
	if err != nil {
		return 0, err
	}
	for _, file := range files {
		if name := file.Name(); !strings.HasPrefix(name, "history") || !strings.HasSuffix(name, ".jsonl") {
			continue
		}
		if info, err := file.Info(); err != nil || info.ModTime().Before(since) {
			continue
		}
		n, err := readPart(filepath.Join(dir, file.Name()), []byte(text), visit)
		if unread += n; err != nil && !errors.Is(err, fs.ErrNotExist) {
			return unread, err
		}
	}
	return unread, nil
}

func readPart(path string, text []byte, visit func(entry)) (unread int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	lines := bufio.NewScanner(file)
	for lines.Buffer(nil, longestLine); lines.Scan(); {
		var e entry
		switch line := lines.Bytes(); {
		case len(line) == 0 || !bytes.Contains(line, text):
		case json.Unmarshal(line, &e) != nil || e.Version != version:
			unread++
		default:
			visit(e)
		}
	}
	if err := lines.Err(); err != nil {
		return unread, fmt.Errorf("%s: %w", path, err)
	}
	return unread, nil
}
