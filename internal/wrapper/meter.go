package wrapper

import (
	"os"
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

// reading is what a meter knows. The fields are those of jobrecord.Report.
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
