package progress

import (
	"os"
	"regexp"
	"time"
)

// Source feeds a Meter with step counts: from the program's output if there is
// a pattern for them, and else from the progress file.
type Source struct {
	meter   *Meter
	file    string
	pattern *regexp.Regexp
	pipes   []*pipe
	// updates is a file with this run's count of an optimizer's steps, which came after so many others.
	updates string
	before  float64
	times   fileTimes
}

// NewSource returns a source for meter. The pattern may be nil.
func NewSource(meter *Meter, file string, pattern *regexp.Regexp) *Source {
	return &Source{meter: meter, file: file, pattern: pattern}
}

// FallBackOn names a file with the count of an optimizer's steps in this run, for a
// program that gives no count of its own. With "" there is none.
func (s *Source) FallBackOn(updates string) {
	if s.updates == "" {
		s.before = s.meter.Read().Steps
	}
	s.updates = updates
}

// OpenOutput returns the files for the program's output: this process's own,
// unless the output must be read.
func (s *Source) OpenOutput() (stdout, stderr *os.File, err error) {
	if s.pattern == nil {
		return os.Stdout, os.Stderr, nil
	}
	for _, out := range []*os.File{os.Stdout, os.Stderr} {
		if out == os.Stderr && sameFile(os.Stdout, os.Stderr) {
			break // one pipe keeps the order of the lines
		}
		p, err := newPipe(&scanner{out: out, pattern: s.pattern, meter: s.meter})
		if err != nil {
			return nil, nil, err
		}
		s.pipes = append(s.pipes, p)
	}
	return s.pipes[0].writer, s.pipes[len(s.pipes)-1].writer, nil
}

// CloseOutput passes on and reads the rest of the output of a program that has ended.
func (s *Source) CloseOutput() {
	for _, p := range s.pipes {
		p.close()
	}
	s.pipes = nil
}

// Sample reads the progress file. Output needs no sampling: it is read as it comes.
func (s *Source) Sample() {
	if s.pattern != nil {
		return
	}
	if steps, at, ok := s.read(s.file); ok {
		s.meter.observe(steps, at)
	} else if steps, at, ok := s.read(s.updates); ok {
		s.meter.infer(s.before+steps, at)
	}
}

// read is ReadFile, and keeps a step of the file's clock out of the speed.
func (s *Source) read(path string) (steps float64, at time.Time, ok bool) {
	if steps, at, ok = ReadFile(path); ok && s.times.stepped(at) {
		s.meter.skipInterval()
	}
	return steps, at, ok
}

func sameFile(a, b *os.File) bool {
	first, errFirst := a.Stat()
	second, errSecond := b.Stat()
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
