package jobrecord

import (
	"cmp"
	"time"
)

// Phase is as much as the controller needs to know of where a wrapper stands.
type Phase string

// The phases of a wrapper.
const (
	// Submitted marks a report written at submission; no wrapper runs yet.
	Submitted Phase = "submitted"
	// Running means that the wrapper is alive and reads the lease when it gets SIGCONT.
	Running Phase = "running"
	// Saving means that the program has been told to checkpoint.
	Saving Phase = "saving"
	// Saved means that the checkpoint is whole. The wrapper is requeueing the
	// job and will never return.
	Saved Phase = "saved"
	// Exited means that the wrapper has returned; the batch script may go on.
	Exited Phase = "exited"
)

// Report is the wrapper's record in a job's Extra, or in its Comment where the
// site uses extra_constraints. The owner can write anything there. The fields
// mean the same as those of cluster.Profile and cluster.Progress.
type Report struct {
	// Job and Run are as in Lease. Job is empty in a Submitted report.
	Job   string `json:"job,omitempty"`
	Run   int    `json:"run"`
	Phase Phase  `json:"phase"`
	// Movable is set once the wrapper knows how to checkpoint the program.
	Movable bool `json:"movable,omitempty"`
	// Batch is set if a running wrapper gets the batch script's signals, so that the steps need none.
	Batch bool `json:"batch,omitempty"`
	// Note tells the owner why the job is not movable.
	Note string `json:"note,omitempty"`
	// Paused is set by the owner, for a job that must not run until it is resumed.
	Paused bool `json:"paused,omitempty"`
	// GraceSeconds is the longest that a checkpoint may take.
	GraceSeconds float64 `json:"grace,omitempty"`

	Model       string             `json:"model,omitempty"`
	Throughputs map[string]float64 `json:"thr,omitempty"`
	TotalSteps  float64            `json:"total,omitempty"`
	// Deadline is in Unix seconds.
	Deadline      int64   `json:"deadline,omitempty"`
	GradientBytes float64 `json:"gradient,omitempty"`
	Share         bool    `json:"share,omitempty"`
	// Spread lets a job submitted with --gpus=N run on any even split of nodes.
	Spread bool `json:"spread,omitempty"`
	// SameType binds the job to GPUType once it has run.
	SameType bool `json:"same_type,omitempty"`
	// Barred lists the GPU types on which the program failed at once.
	Barred []string `json:"barred,omitempty"`
	// MinGPUMemory is the bytes that each of the job's GPUs must have.
	MinGPUMemory float64 `json:"min_gpu_mem,omitempty"`
	// Sizes lists, in rising order, the GPU counts at which the job can run. The wrapper
	// leaves it out once it knows that the program's state cannot be divided anew.
	Sizes []int `json:"sizes,omitempty"`
	// Continues is set if the job is to requeue itself at its time limit.
	Continues bool `json:"continues,omitempty"`

	GPUType      string  `json:"type,omitempty"`
	GPUs         int     `json:"gpus,omitempty"`
	Steps        float64 `json:"steps,omitempty"`
	RunSteps     float64 `json:"run_steps,omitempty"`
	RunSeconds   float64 `json:"run_s,omitempty"`
	StartSeconds float64 `json:"start_s,omitempty"`
	SaveSeconds  float64 `json:"save_s,omitempty"`

	PrologSeconds float64 `json:"prolog_s,omitempty"`
	EpilogSeconds float64 `json:"epilog_s,omitempty"`
	// Ended is when the wrapper went to requeue the job, in Unix seconds. Slurm
	// keeps only the time at which the epilog was over.
	Ended int64 `json:"ended,omitempty"`
	// Skew is the seconds by which slurmctld's clock was ahead of the node's at that time. Only the wrapper reads it.
	Skew int64 `json:"skew,omitempty"`

	// NotBefore, in Unix seconds, is set if the wrapper requeued the job without
	// running it, because the checkpoint disk is full. Note says why.
	NotBefore int64 `json:"not_before,omitempty"`
	// Afresh is set if the requeue is the job's own, by its program or by
	// --continue, so that its time limit starts again.
	Afresh bool `json:"afresh,omitempty"`
	// Finished holds up to MaxFinished digests of 12 hex digits. Only the wrapper reads them.
	Finished []string `json:"finished,omitempty"`
}

// maxPutOff is the longest after a requeue that NotBefore is believed.
const maxPutOff = time.Hour

// PutOff returns until when, and why, the wrapper has put off a job's next run.
// The job was requeued for that run at the given time. Until is zero if it has not.
func (r Report) PutOff(run int, requeued time.Time) (until time.Time, reason string) {
	if r.NotBefore == 0 || r.Run != run-1 {
		return time.Time{}, ""
	}
	return time.Unix(min(r.NotBefore, requeued.Add(maxPutOff).Unix()), 0), cmp.Or(r.Note, "its checkpoint disk is full")
}
