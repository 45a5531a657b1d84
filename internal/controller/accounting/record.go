// Package accounting records what ran where and what its moves saved, and sums that up over a period.
package accounting

import (
	"strings"
	"time"
)

// version is the format of the files. Adding a key does not change it.
const version = 1

// Job names a job. Its strings may come from its owner.
type Job struct {
	// ID is as squeue prints it.
	ID   string `json:"id"`
	Name string `json:"name"`
	User string `json:"user"`
	// Leaf is the user's vertex in the fair-share tree, such as "vision/alice".
	Leaf string `json:"leaf"`
	// Submitted is the first submission.
	Submitted time.Time `json:"submitted"`
}

// AccountOf returns the Slurm account of a user's vertex.
func AccountOf(leaf string) string {
	account, _, _ := strings.Cut(leaf, "/")
	return account
}

// Run is one stay of a job on GPUs, from its launch until they are free again.
type Run struct {
	Job
	// Number counts the job's restarts before it.
	Number  int    `json:"run"`
	GPUType string `json:"type"`
	// GPUs counts one that is shared as a half.
	GPUs float64   `json:"gpus"`
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Reason is why it began there, and StopReason why Gavel ended it, if it did.
	Reason     string `json:"why,omitempty"`
	StopReason string `json:"why_stopped,omitempty"`

	// Moved is set if Gavel ended the run before, and Movable if it could have ended this one.
	Moved   bool `json:"moved,omitempty"`
	Movable bool `json:"movable,omitempty"`
	// Saved is the GPU seconds that moves have saved in this run, net of its restart.
	Saved float64 `json:"saved,omitempty"`
	// Unmeasured is set if no speeds tell what the move gained, so that Saved has only its cost.
	Unmeasured bool `json:"unmeasured,omitempty"`
	// Forecast is the GPU seconds that a dry run's move would have saved.
	Forecast float64 `json:"forecast,omitempty"`
	// Forgone is the GPU seconds that a fixed job would have saved on its fastest type.
	Forgone float64 `json:"forgone,omitempty"`
}

func (r *Run) seconds() float64 { return r.To.Sub(r.From).Seconds() }

// An End is a job's leaving the queue, for whatever cause.
type End struct {
	Job
	At time.Time `json:"at"`
	// Reason is why it waited, if it did.
	Reason string `json:"why,omitempty"`
}

// A watch is a time during which the controller read Slurm without a break.
type watch struct {
	From          time.Time `json:"from"`
	To            time.Time `json:"to"`
	Misses        int       `json:"misses,omitempty"`
	LostHandOvers int       `json:"lost_hand_overs,omitempty"`
}

// An entry is a line of the history, and has one of the three.
type entry struct {
	Version int    `json:"v"`
	Run     *Run   `json:"run,omitempty"`
	End     *End   `json:"end,omitempty"`
	Watch   *watch `json:"watch,omitempty"`
}
