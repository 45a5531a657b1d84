package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// maxEnded bounds the jobs that Recent remembers after they have left.
const maxEnded = 2000

// Recent is who ran on which GPU type lately: the content of recent.json.
type Recent struct {
	Version int `json:"version"`
	// From and To bound the time covered.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Jobs holds those that have run in that time, by Slurm's numeric id.
	Jobs map[cluster.JobID]*History `json:"jobs"`
}

// History is the recent life of one job.
type History struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	User      string    `json:"user"`
	GPUs      int       `json:"gpus"`
	Submitted time.Time `json:"submitted"`
	// Seen is the last time that the job was in the queue.
	Seen time.Time `json:"seen"`
	Runs []Run     `json:"runs"`
}

// Run is one start of a job.
type Run struct {
	Number  int    `json:"number"`
	GPUType string `json:"gpu_type"`
	// GPUs is set if the run was at another size than was asked for.
	GPUs   int       `json:"gpus,omitempty"`
	Shared bool      `json:"shared,omitempty"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
}

// Observe adds a snapshot.
func (r *Recent) Observe(snapshot cluster.Snapshot) {
	now := snapshot.Time
	if r.Jobs == nil {
		*r = Recent{Version: Version, From: now, Jobs: map[cluster.JobID]*History{}}
	}
	r.To = now
	for i := range snapshot.Jobs {
		job := &snapshot.Jobs[i]
		history := r.Jobs[job.ID]
		if job.State == cluster.Running || job.State == cluster.Stopping {
			if history == nil {
				history = &History{ID: job.Label, Name: job.Name, User: job.User, GPUs: cmp.Or(job.AskedGPUs, job.Request.GPUs), Submitted: job.Submitted}
				r.Jobs[job.ID] = history
			}
			history.extend(job, now)
		}
		if history != nil {
			history.Seen = now
		}
	}
}

func (h *History) extend(job *cluster.Job, now time.Time) {
	// Slurm counts the restart before the old run has wound up.
	if n := len(h.Runs); n == 0 || (h.Runs[n-1].Number != job.Run && job.State == cluster.Running) {
		from := job.Started
		if from.IsZero() || from.After(now) {
			from = now
		}
		run := Run{Number: job.Run, GPUType: job.Placement.GPUType, From: from}
		if job.AskedGPUs != 0 {
			run.GPUs = job.Request.GPUs
		}
		h.Runs = append(h.Runs, run)
	}
	run := &h.Runs[len(h.Runs)-1]
	run.To, run.Shared = now, run.Shared || job.Placement.Partner != 0
}

// Forget drops what ended before a time, and all but the last maxEnded of the
// jobs that have left.
func (r *Recent) Forget(before time.Time) {
	if r.From.Before(before) {
		r.From = before
	}
	var ended []cluster.JobID
	for id, history := range r.Jobs {
		history.Runs = slices.DeleteFunc(history.Runs, func(run Run) bool { return run.To.Before(before) })
		if len(history.Runs) == 0 {
			delete(r.Jobs, id)
		} else if r.ended(history) {
			ended = append(ended, id)
		}
	}
	slices.SortFunc(ended, func(a, b cluster.JobID) int {
		return cmp.Or(r.Jobs[b].Seen.Compare(r.Jobs[a].Seen), cmp.Compare(b, a))
	})
	for _, id := range ended[min(len(ended), maxEnded):] {
		delete(r.Jobs, id)
	}
}

func (r *Recent) ended(h *History) bool { return h.Seen.Before(r.To) }
