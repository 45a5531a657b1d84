// Package progress measures a program's speed from the step counts that it
// writes to a file or prints.
package progress

import (
	"cmp"
	"sync"
	"time"
)

// Meter measures the program's speed between its first and its latest step,
// which leaves out start-up. It is safe for concurrent use.
type Meter struct {
	launched time.Time

	mutex   sync.Mutex
	reading Reading
	// at is the time of the latest step; zero before the first.
	at time.Time
	// paused is set during a checkpoint, which is no part of the speed.
	paused bool
}

// Reading is what a Meter knows. The fields are those of jobrecord.Report.
type Reading struct {
	Steps, RunSteps, RunSeconds, StartSeconds float64
	// First is the program's own first count in this run; 0 until there is one.
	First float64
	// Inferred is set while Steps counts an optimizer's steps, for want of any word from the program.
	Inferred bool
}

// NewMeter returns a meter for a run whose start-up began at launched, after so many steps.
func NewMeter(launched time.Time, steps float64) *Meter {
	return &Meter{launched: launched, reading: Reading{Steps: steps}}
}

// Launched returns when the run's start-up began.
func (m *Meter) Launched() time.Time { return m.launched }

// observe takes the program's step count as it stood at a time, by the clock of whoever noted it.
func (m *Meter) observe(steps float64, at time.Time) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	r := &m.reading
	if r.Inferred { // The program may count in other units.
		*r, m.at = Reading{StartSeconds: r.StartSeconds}, time.Time{}
	}
	r.First = cmp.Or(r.First, steps)
	m.add(steps, at)
}

// infer takes a count of an optimizer's steps.
func (m *Meter) infer(steps float64, at time.Time) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.reading.First == 0 {
		m.reading.Inferred = true
		m.add(steps, at)
	}
}

func (m *Meter) add(steps float64, at time.Time) {
	r := &m.reading
	switch {
	case steps == r.Steps || steps == 0:
		return // perhaps the count that the program resumed from, before any step
	case r.StartSeconds == 0:
		first := time.Now()
		if at.After(m.launched) && at.Before(first) { // a file server's clock may be off
			first = at
		}
		r.StartSeconds = first.Sub(m.launched).Seconds()
	case m.paused || m.at.IsZero() || steps < r.Steps:
	case !at.After(m.at): // file times can be as coarse as a second
		r.RunSteps += steps - r.Steps
	default:
		r.RunSteps += steps - r.Steps
		r.RunSeconds += at.Sub(m.at).Seconds()
	}
	r.Steps, m.at = steps, at
}

// skipInterval leaves the time and the steps until the next count out of the speed.
func (m *Meter) skipInterval() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.at = time.Time{}
}

// Pause leaves the time until Resume out of the speed.
func (m *Meter) Pause() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.paused = true
}

// Resume ends a pause, if there is one.
func (m *Meter) Resume() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.paused {
		m.at, m.paused = time.Time{}, false
	}
}

// Read returns what has been measured so far.
func (m *Meter) Read() Reading {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.reading
}
