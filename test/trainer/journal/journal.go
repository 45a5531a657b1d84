// Package journal is the trainer's record of what it really did, which tests
// check the scheduler against.
package journal

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Path returns the file of the journal with a name.
func Path(name string) string { return "/var/journal/" + name }

// Kind is what an Event records.
type Kind string

// The kinds of event.
const (
	Started Kind = "started"
	Stepped Kind = "stepped"
	// Warned is the arrival of the signal to checkpoint.
	Warned Kind = "warned"
	// Saved is the end of a checkpoint that was asked for.
	Saved    Kind = "saved"
	Finished Kind = "finished"
	Failed   Kind = "failed"
)

// Event is a line of a journal.
type Event struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	// Step counts the steps done so far, in all runs.
	Step int `json:"step"`
	// Place is set when a run starts.
	Place *Place `json:"place,omitempty"`
}

// Place is where a run found itself.
type Place struct {
	// Restart is Slurm's restart count.
	Restart int `json:"restart"`
	// Node is the first of Nodes, which is a host list.
	Node  string `json:"node"`
	Nodes string `json:"nodes"`
	// Devices are the indexes of the GPUs on Node, and GPUType the slowest's type.
	Devices []string `json:"devices"`
	GPUType string   `json:"type"`
	// Told is GAVEL_GPU_TYPE.
	Told string `json:"told"`
	// GPUs is GAVEL_GPUS, and Slurm has those of Slurm's variables that count GPUs, tasks, nodes, CPUs or memory.
	GPUs  int               `json:"gpus,omitempty"`
	Slurm map[string]string `json:"slurm,omitempty"`
}

// Run is one life of the trainer.
type Run struct {
	Place
	Start time.Time
	// End is the time of the run's last event so far, and Last that event's kind.
	End  time.Time
	Last Kind
	// The run did the steps after From, up to and including To.
	From, To int
}

// Journal lists the runs of a job in order.
type Journal []Run

// Parse reads a journal, but for a last line that is still being written.
func Parse(text string) (Journal, error) {
	var j Journal
	for line := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		var e Event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			return nil, fmt.Errorf("journal line %q: %w", line, err)
		}
		if e.Place != nil {
			j = append(j, Run{Place: *e.Place, Start: e.Time, From: e.Step})
		}
		if len(j) == 0 {
			return nil, fmt.Errorf("journal line %q belongs to no run", line)
		}
		run := &j[len(j)-1]
		run.End, run.Last, run.To = e.Time, e.Kind, e.Step
	}
	return j, nil
}

// Steps returns how far the job has come.
func (j Journal) Steps() int {
	if len(j) == 0 {
		return 0
	}
	return j[len(j)-1].To
}

// ExactlyOnce returns an error unless each of the steps was done once, and no run
// began after the one that finished.
func (j Journal) ExactlyOnce(steps int) error {
	done := 0
	for i, run := range j {
		switch {
		case run.From != done:
			return fmt.Errorf("run %d went on from step %d, but %d steps were done before it", i, run.From, done)
		case run.Last == Finished && i < len(j)-1:
			return fmt.Errorf("run %d finished the work, and the job ran again", i)
		}
		done = run.To
	}
	if done != steps {
		return fmt.Errorf("%d of %d steps were done", done, steps)
	}
	return nil
}

// TimeByType returns how long the job ran on each GPU type between two times. A
// zero time is no bound.
func (j Journal) TimeByType(from, to time.Time) map[string]time.Duration {
	spent := map[string]time.Duration{}
	for _, run := range j {
		if run.Start.Before(from) {
			run.Start = from
		}
		if !to.IsZero() && run.End.After(to) {
			run.End = to
		}
		if run.End.After(run.Start) {
			spent[run.GPUType] += run.End.Sub(run.Start)
		}
	}
	return spent
}
