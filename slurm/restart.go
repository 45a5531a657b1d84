package slurm

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// Past is the part of a job's lease that a later controller needs, although a
// release erases it. Its JSON is a stored format.
type Past struct {
	// Job is the label. User and Run tell the job from a later one of that label.
	Job  string `json:"job"`
	User string `json:"user"`
	Run  int    `json:"run"`
	// Submitted is the first submission.
	Submitted time.Time `json:"submitted"`
	// Used is what the runs before Run have taken of the time limit, and Ran what that one has so far.
	Used time.Duration `json:"used_ns,omitempty"`
	Ran  time.Duration `json:"ran_ns,omitempty"`
}

// Pasts returns one for each job that has ever started, for Recall. It sends no request.
func (c *Cluster) Pasts() []Past {
	pasts := []Past{}
	for _, p := range c.jobs.Pasts() {
		pasts = append(pasts, Past(p))
	}
	return pasts
}

// Recall has the jobs that are found without a lease go on from their pasts. Call it first after Connect.
func (c *Cluster) Recall(pasts []Past) {
	list := make([]record.Past, len(pasts))
	for i, p := range pasts {
		list[i] = record.Past(p)
	}
	c.jobs.Recall(list)
}

// Since is the Heartbeat.Since of this controller.
func (c *Cluster) Since() time.Time { return c.jobs.Since() }
