package jobrecord

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// MaxGrace is the longest that a job may keep its GPUs once told to stop.
const MaxGrace = time.Hour

// MaxFinished is the most digests that Report.Finished may hold.
const MaxFinished = 8

// MaxSizes is the most GPU counts that a job may list, and MaxSize the largest of them.
const (
	MaxSizes = 16
	MaxSize  = 4096
)

var digestForm = regexp.MustCompile(`^[0-9a-f]{12}$`)

// The other bounds of a Report. They are far from any honest value, and keep
// sums and products of reported numbers finite.
const (
	maxName     = 64  // bytes in a model's or a GPU type's name
	maxNote     = 200 // bytes
	maxTypes    = 16
	maxSteps    = 1e15 // whole numbers are exact up to here
	maxSpeed    = 1e9  // steps per second
	minSpeed    = 1e-9
	maxSeconds  = 10 * 365 * 24 * 3600
	maxBytes    = 1e15
	maxUnixTime = 1 << 33 // the year 2242
	maxRun      = 1 << 16 // Slurm counts restarts in 16 bits
)

// Validate returns an error that names the first field out of its bounds.
func (r Report) Validate() error {
	if !slices.Contains([]Phase{Submitted, Running, Saving, Saved, Exited}, r.Phase) {
		return fmt.Errorf("unknown phase %.20q", r.Phase)
	}
	if r.RunSteps > maxSpeed*r.RunSeconds && r.RunSeconds > 0 {
		return fmt.Errorf("%g steps in %g s is beyond belief", r.RunSteps, r.RunSeconds)
	}
	return cmp.Or(
		checkText("the job id", r.Job, maxName),
		checkText("the note", r.Note, maxNote),
		checkText("the model's name", r.Model, maxName),
		checkText("the GPU type", r.GPUType, maxName),
		checkNumber("the restart count", float64(r.Run), maxRun),
		checkNumber("the grace time in seconds", r.GraceSeconds, MaxGrace.Seconds()),
		checkNumber("the total of steps", r.TotalSteps, maxSteps),
		checkNumber("the deadline", float64(r.Deadline), maxUnixTime),
		checkNumber("the gradient's size", r.GradientBytes, maxBytes),
		checkNumber("the step count", r.Steps, maxSteps),
		checkNumber("the run's step count", r.RunSteps, maxSteps),
		checkNumber("the run's seconds", r.RunSeconds, maxSeconds),
		checkNumber("the start-up time", r.StartSeconds, maxSeconds),
		checkNumber("the save time", r.SaveSeconds, maxSeconds),
		checkNumber("the prolog's time", r.PrologSeconds, maxSeconds),
		checkNumber("the epilog's time", r.EpilogSeconds, maxSeconds),
		checkNumber("the run's end", float64(r.Ended), maxUnixTime),
		checkNumber("the least GPU memory", r.MinGPUMemory, maxBytes),
		checkNumber("the time of the next try", float64(r.NotBefore), maxUnixTime),
		checkNumber("the run's GPU count", float64(r.GPUs), MaxSize),
		r.checkSizes(),
		r.checkTypes(),
		r.checkFinished(),
	)
}

// Note makes any text a valid note: what cannot be printed becomes a blank or
// a "?", and what is too long is cut off.
func Note(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsPrint(r):
			return r
		}
		return '?'
	}, text)
	// Map has replaced invalid bytes, so only a rune that is cut in two is dropped.
	return strings.ToValidUTF8(text[:min(len(text), maxNote)], "")
}

func (r Report) checkFinished() error {
	if len(r.Finished) > MaxFinished {
		return fmt.Errorf("more than %d finished calls are listed", MaxFinished)
	}
	for _, digest := range r.Finished {
		if !digestForm.MatchString(digest) {
			return fmt.Errorf("the finished call %.20q is not 12 hex digits", digest)
		}
	}
	return nil
}

func (r Report) checkSizes() error {
	if len(r.Sizes) > MaxSizes {
		return fmt.Errorf("more than %d sizes are listed", MaxSizes)
	}
	for i, size := range r.Sizes {
		if size < 1 || size > MaxSize || i > 0 && size <= r.Sizes[i-1] {
			return fmt.Errorf("the sizes must rise, from 1 to at most %d GPUs", MaxSize)
		}
	}
	return nil
}

func (r Report) checkTypes() error {
	if len(r.Throughputs) > maxTypes || len(r.Barred) > maxTypes {
		return fmt.Errorf("more than %d GPU types are listed", maxTypes)
	}
	for _, name := range r.Barred {
		if err := checkText("a barred GPU type", name, maxName); err != nil {
			return err
		}
	}
	for name, speed := range r.Throughputs {
		if err := checkText("a GPU type", name, maxName); err != nil {
			return err
		}
		if speed != 0 && !(speed >= minSpeed && speed <= maxSpeed) {
			return fmt.Errorf("the speed on %s is %g; it must be 0, or from %g to %g", name, speed, minSpeed, maxSpeed)
		}
	}
	return nil
}

func checkNumber(what string, value, most float64) error {
	if value >= 0 && value <= most { // false for NaN
		return nil
	}
	return fmt.Errorf("%s is %g; it must be from 0 to %g", what, value, most)
}

// checkText keeps out what could forge a log line or drive a terminal.
func checkText(what, text string, most int) error {
	if len(text) > most {
		return fmt.Errorf("%s is longer than %d bytes", what, most)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Errorf("%s holds a character that cannot be printed", what)
	}
	return nil
}
