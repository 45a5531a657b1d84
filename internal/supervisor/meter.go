package supervisor

import (
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// maxSteps is the largest count that is believed; a float64 counts exactly up to it.
const maxSteps = 1e15

// meter measures the program's speed between its first and its latest step,
// which leaves out start-up. It is safe for concurrent use.
type meter struct {
	mutex sync.Mutex
	reading
	launched time.Time
	// at is the time of the latest step; zero before the first.
	at time.Time
	// paused is set during a checkpoint, which is no part of the speed.
	paused bool
}

// reading is what a meter knows. The fields are those of lease.Report.
type reading struct {
	steps, runSteps, runSeconds, startSeconds float64
}

// observe takes the step count as it stood at a time, by the clock of whoever noted it.
func (m *meter) observe(steps float64, at time.Time) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	switch {
	case steps == m.steps || steps == 0:
		return // perhaps the count that the program resumed from, before any step
	case m.startSeconds == 0:
		first := time.Now()
		if at.After(m.launched) && at.Before(first) { // a file server's clock may be off
			first = at
		}
		m.startSeconds = first.Sub(m.launched).Seconds()
	case m.paused || m.at.IsZero() || steps < m.steps:
	case !at.After(m.at): // file times can be as coarse as a second
		m.runSteps += steps - m.steps
	default:
		m.runSteps += steps - m.steps
		m.runSeconds += at.Sub(m.at).Seconds()
	}
	m.steps, m.at = steps, at
}

// pause leaves the time until it is called with false out of the speed.
func (m *meter) pause(paused bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.paused && !paused {
		m.at = time.Time{}
	}
	m.paused = paused
}

func (m *meter) read() reading {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.reading
}

// readProgress returns the count on a file's last line, and when it was written.
func readProgress(path string) (steps float64, at time.Time, ok bool) {
	file, err := os.Open(path)
	if err != nil {
		return 0, at, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, at, false
	}
	tail := make([]byte, min(info.Size(), 128))
	n, _ := file.ReadAt(tail, info.Size()-int64(len(tail))) // short if it is being rewritten
	text := strings.TrimSpace(string(tail[:n]))
	steps, ok = parseCount(text[strings.LastIndexByte(text, '\n')+1:])
	return steps, info.ModTime(), ok
}

func parseCount(text string) (float64, bool) {
	count, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), ",", ""), 64)
	if err != nil || !(count >= 0 && count <= maxSteps) {
		return 0, false
	}
	return count, true
}

// scanner passes output on, and feeds a meter with the counts that it holds.
type scanner struct {
	out     io.Writer
	pattern *regexp.Regexp
	meter   *meter
	// line is the end of the text since the last line break.
	line []byte
}

// maxLine is how much of an unfinished line is kept, in bytes.
const maxLine = 4096

func (s *scanner) Write(chunk []byte) (int, error) {
	// A full disk must not block the program on its pipe.
	_, _ = s.out.Write(chunk)

	// Progress bars end their lines with CR. Only a chunk's last count matters.
	s.line = append(s.line, chunk...)
	end := bytes.LastIndexAny(s.line, "\r\n") + 1
	for rest := s.line[:end]; len(rest) > 0; {
		start := bytes.LastIndexAny(rest[:len(rest)-1], "\r\n") + 1
		if s.match(rest[start : len(rest)-1]) {
			break
		}
		rest = rest[:start]
	}
	s.line = append(s.line[:0], s.line[max(end, len(s.line)-maxLine):]...)
	return len(chunk), nil
}

func (s *scanner) match(line []byte) bool {
	groups := s.pattern.FindSubmatch(line)
	if groups == nil {
		return false
	}
	steps, ok := parseCount(string(groups[1]))
	if ok {
		s.meter.observe(steps, time.Now())
	}
	return ok
}

// tap is a pipe from the program to a scanner.
type tap struct {
	reader, writer *os.File
	drained        chan struct{}
}

func newTap(s *scanner) (*tap, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	t := &tap{reader, writer, make(chan struct{})}
	go func() {
		defer close(t.drained)
		defer reader.Close()
		buffer := make([]byte, 64<<10) // a whole pipe
		for last := false; ; {
			n, err := reader.Read(buffer)
			_, _ = s.Write(buffer[:n]) // it never fails
			if last || err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
				break
			}
			// A slow log may have used up the time; the pipe holds one more read at most.
			if last = err != nil; last {
				_ = reader.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
			}
		}
		s.match(s.line)
	}()
	return t, nil
}

// close passes on the rest of the output. It does not wait for a process that
// the program left behind with the pipe open.
func (t *tap) close() {
	_ = t.writer.Close()
	_ = t.reader.SetReadDeadline(time.Now().Add(500 * time.Millisecond)) // fails if already drained
	<-t.drained
}
