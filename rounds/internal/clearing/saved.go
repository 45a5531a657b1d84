package clearing

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Saved is a Clearer's memory. Its JSON is a stored format.
type Saved struct {
	Waits     map[cluster.JobID]savedWait `json:"waits,omitempty"`
	Job       cluster.JobID               `json:"job,omitempty"`
	Nodes     map[string]string           `json:"nodes,omitempty"`
	Until     time.Time                   `json:"until,omitzero"`
	Stopping  bool                        `json:"stopping,omitempty"`
	LastEnded time.Time                   `json:"last_ended,omitzero"`
}

type savedWait struct {
	Since    time.Time `json:"since,omitzero"`
	Failures int       `json:"failures,omitempty"`
}

// Save returns what Restore takes up.
func (c *Clearer) Save() Saved {
	a := c.attempt
	saved := Saved{Job: a.job, Nodes: a.nodes, Until: a.until, Stopping: a.stopping, LastEnded: c.lastEnded}
	if len(c.waits) > 0 {
		saved.Waits = make(map[cluster.JobID]savedWait, len(c.waits))
	}
	for id, w := range c.waits {
		saved.Waits[id] = savedWait{w.since, w.failures}
	}
	return saved
}

// Restore goes on with the waits and the attempt of an earlier Clearer.
func (c *Clearer) Restore(saved Saved) {
	*c = Clearer{
		waits: make(map[cluster.JobID]wait, len(saved.Waits)), lastEnded: saved.LastEnded,
		attempt: attempt{job: saved.Job, nodes: saved.Nodes, until: saved.Until, stopping: saved.Stopping},
	}
	for id, w := range saved.Waits {
		c.waits[id] = wait{since: w.Since, failures: min(max(w.Failures, 0), maxDoublings)}
	}
}
