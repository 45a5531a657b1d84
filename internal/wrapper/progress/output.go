package progress

import (
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"time"
)

// scanner passes output on, and feeds a meter with the counts that it holds.
type scanner struct {
	out     io.Writer
	pattern *regexp.Regexp
	meter   *Meter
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

// pipe leads from the program to a scanner.
type pipe struct {
	reader, writer *os.File
	drained        chan struct{}
}

func newPipe(s *scanner) (*pipe, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &pipe{reader, writer, make(chan struct{})}
	go func() {
		defer close(p.drained)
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
	return p, nil
}

// close passes on the rest of the output. It does not wait for a process that
// the program left behind with the pipe open.
func (p *pipe) close() {
	_ = p.writer.Close()
	_ = p.reader.SetReadDeadline(time.Now().Add(500 * time.Millisecond)) // fails if already drained
	<-p.drained
}
