package accounting

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A track follows one job through its runs.
type track struct {
	Job
	// Open is nil while the job holds no GPUs, and Last before its first run has ended.
	Open *openRun `json:"open,omitempty"`
	Last *Run     `json:"last,omitempty"`
	// Base is nil unless Gavel has stopped the job since it was last placed without a move.
	Base *baseline `json:"base,omitempty"`
	// Steps is the job's count as last reported.
	Steps float64 `json:"steps,omitempty"`
	// Seen is when the job was last in a snapshot.
	Seen time.Time `json:"seen"`

	// placedFor is the plan's reason for the placement that it is heading for, and waitsFor for having none.
	placedFor, waitsFor string
}

func newTrack(job *cluster.Job) *track {
	return &track{Job: Job{ID: job.Label, Name: job.Name, User: job.User, Leaf: job.Account, Submitted: job.Submitted}, Steps: job.Progress.Steps}
}

// follows reports whether a job is the one that was tracked under its id. Slurm uses ids again.
func (t *track) follows(job *cluster.Job) bool {
	return job.User == t.User && (t.Last == nil || job.Run >= t.Last.Number) && (t.Open == nil || job.Run >= t.Open.Number)
}

// hasLeft reports whether the open run's GPUs are free. Slurm counts the restart before the old run has wound up.
func (t *track) hasLeft(job *cluster.Job) bool {
	return t.Open != nil && job.State != cluster.Stopping && (job.State != cluster.Running || job.Run != t.Open.Number)
}

// begin opens a run for a job that is first seen running at now.
func (t *track) begin(job *cluster.Job, now time.Time) {
	from := now
	if !job.Started.IsZero() && job.Started.Before(now) {
		// Slurm gives whole seconds.
		from = job.Started.Add(min(now.Sub(job.Started), time.Second) / 2)
	}
	t.Open = &openRun{FirstStep: t.Steps, Run: Run{
		Job: t.Job, Number: job.Run, GPUType: job.Placement.GPUType, GPUs: float64(job.Placement.GPUs()), From: from, To: now,
		Reason: cmp.Or(t.placedFor, "Slurm started it"), Moved: t.Base != nil,
	}}
	if job.Placement.Partner != 0 {
		t.Open.GPUs /= 2
	}
	t.placedFor, t.waitsFor = "", ""
}

// takeReport keeps what the job says of its open run, which outlasts a requeue.
func (t *track) takeReport(job *cluster.Job) {
	if t.Open != nil && job.Progress.Run == t.Open.Number {
		t.Open.Progress, t.Open.LastStep = job.Progress, job.Profile.Steps
	}
}

// note takes in a snapshot's job and the decision about it.
func (t *track) note(job *cluster.Job, decision *cluster.Decision, now time.Time) {
	t.Seen, t.Leaf = now, job.Account
	switch {
	case t.Open != nil:
		t.Open.To, t.Open.Movable = now, t.Open.Movable || job.Movable
		if job.State == cluster.Running {
			if t.Open.StopReason = ""; !stays(job.Placement, decision.Placement) {
				t.Open.StopReason = cmp.Or(decision.Reason, "its turn is over")
			}
			if t.placedFor = t.Open.StopReason; decision.Placement.IsZero() {
				t.placedFor = ""
			}
		}
	case job.State == cluster.Blocked:
		t.placedFor, t.waitsFor = "", job.Reason
	case job.State == cluster.Waiting && decision.Placement.IsZero():
		t.placedFor, t.waitsFor = "", decision.Reason
	}
	if job.State != cluster.Running && !decision.Placement.IsZero() {
		t.placedFor = cmp.Or(t.placedFor, decision.Reason)
	}
}

func stays(at, wanted cluster.Placement) bool {
	return at.GPUType == wanted.GPUType && (at.Partner != 0) == (wanted.Partner != 0) && slices.Equal(at.Slots, wanted.Slots)
}

// end closes the open run. Requeued says that the job will run again.
func (t *track) end(requeued bool, unreported time.Duration) Run {
	open := t.Open
	if open.To.Round(0).Before(open.From.Round(0)) { // Slurm's clock has gone back.
		open.From = open.To.Add(-max(open.To.Sub(open.From), 0))
	}
	stopped := requeued && open.StopReason != ""
	if !stopped {
		open.StopReason = ""
	}
	run := open.figures(t.Base, stopped, unreported)
	switch {
	case !stopped:
		t.Base = nil
	case t.Base == nil:
		t.Base = &baseline{GPUType: run.GPUType, GPUs: run.GPUs, Speed: open.speed()}
	case t.Base.Speed == 0 && t.Base.GPUType == run.GPUType && t.Base.GPUs == run.GPUs:
		t.Base.Speed = open.speed()
	}
	t.Open, t.Last, t.Steps = nil, &run, open.steps()
	return run
}
