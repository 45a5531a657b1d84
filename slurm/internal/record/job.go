// Package record makes sense of one job as Slurm shows it: its state, its lease
// and report, what its owner asked for, and the pin that narrows that request
// to a placement. It does no I/O and reads no clock.
package record

import (
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Job is one reading of a job. It is never changed.
type Job struct {
	Raw rest.Job
	// Label is the id as squeue prints it.
	Label string
	State State
	// Leaf is the job's vertex in the fair-share tree.
	Leaf string

	// Lease is zero unless Leased. LeaseErr is the fault of one that cannot be
	// read, such as a later release's; the job is then never written to.
	Lease    jobrecord.Lease
	LeaseErr error
	// Report is zero unless the job has a valid one about itself.
	Report    jobrecord.Report
	ReportErr error

	// Asked is the owner's request, without any pin, and Demand the same in numbers.
	Asked  jobrecord.Request
	Demand Demand
	// Unsupported says why the job is left to Slurm, whatever the cluster is like.
	Unsupported string

	Leased bool
	// InScope is set for a GPU job of a managed partition and the pilot list.
	InScope bool
}

// State is the part of job_state that tells whether a job has GPUs. No state is
// final while a job is completing, and it still occupies its nodes.
type State struct{ Pending, Running, Completing bool }

// StateOf reads job_state. A suspended job keeps its GPUs, so it counts as running.
func StateOf(words rest.Words) State {
	return State{Pending: words.Has("PENDING"), Running: words.Has("RUNNING", "SUSPENDED"), Completing: words.Has("COMPLETING")}
}

// Active reports whether the job occupies nodes.
func (s State) Active() bool { return s.Running || s.Completing }

// Finished reports whether the job has ended for good.
func (s State) Finished() bool { return !s.Pending && !s.Active() }

// ID is the record's own id, also for a task of an array.
func (j *Job) ID() cluster.JobID { return cluster.JobID(j.Raw.JobID) }

// Run counts the restarts so far.
func (j *Job) Run() int { return int(j.Raw.RestartCnt) }

// Pending reports whether the job waits, with no run still winding up.
func (j *Job) Pending() bool { return j.State.Pending && !j.State.Completing }

// Running reports whether the job runs, and is not winding up.
func (j *Job) Running() bool { return j.State.Running && !j.State.Completing }

// Held reports a hold of anyone's.
func (j *Job) Held() bool { return j.Raw.Priority.Set && j.Raw.Priority.Int() == 0 }

// Depends reports an unmet dependency.
func (j *Job) Depends() bool { return j.Raw.Dependency != "" && j.Raw.Dependency != "(null)" }

// HasDeadline marks a job that Slurm ends once it waits and its whole time limit no longer fits.
func (j *Job) HasDeadline() bool { return j.Raw.Deadline.Int() != 0 }

// AtLimit reports a state_reason that more waiting for GPUs will not cure.
func (j *Job) AtLimit() bool {
	return j.ReasonHas("QOS", "Assoc", "Max", "Limit", "Partition", "Licenses", "Account", "BurstBuffer", "Invalid")
}

// ReasonHas reports whether state_reason contains any of the parts.
func (j *Job) ReasonHas(parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(j.Raw.StateReason, part) })
}

// Reports tells whether the wrapper of this run is in one of the phases.
func (j *Job) Reports(phases ...jobrecord.Phase) bool {
	return j.Report.Job == j.Label && j.Report.Run == j.Run() && slices.Contains(phases, j.Report.Phase)
}
