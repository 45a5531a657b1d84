package wrapper

import (
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"time"
)

// openTaps returns the files for the program's output: our own, unless it must be read.
func (l *lead) openTaps() (stdout, stderr *os.File, err error) {
	if l.spec.ProgressRegex == nil {
		return os.Stdout, os.Stderr, nil
	}
	for _, out := range []*os.File{os.Stdout, os.Stderr} {
		if out == os.Stderr && sameFile(os.Stdout, os.Stderr) {
			break // one pipe keeps the order of the lines
		}
		t, err := newTap(&scanner{out: out, pattern: l.spec.ProgressRegex, meter: l.meter})
		if err != nil {
			return nil, nil, err
		}
		l.taps = append(l.taps, t)
	}
	return l.taps[0].writer, l.taps[len(l.taps)-1].writer, nil
}

func sameFile(a, b *os.File) bool {
	first, errFirst := a.Stat()
	second, errSecond := b.Stat()
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

func (l *lead) closeTaps() {
	for _, t := range l.taps {
		t.close()
	}
	l.taps = nil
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
