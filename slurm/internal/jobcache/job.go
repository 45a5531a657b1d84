package jobcache

import (
	"fmt"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Job is an unfinished record in Slurm's queue, through all its readings.
type Job struct {
	ID cluster.JobID
	// Record is the latest reading, which the Cache replaces at each read and
	// write. It is nil until the job has been read, and for one that is out of
	// scope and bears no lease.
	Record  *record.Job
	outline *record.Outline

	// row is what jobs/state/ last said of it.
	row    row
	readAt time.Time
	// ofArray is set if the job's id is that of an array.
	ofArray bool
	listed
	brief bool
	// stale is set when the job is known to have changed since it was read.
	stale bool
	// headDue is set while a job at the head of the queue is to be read again.
	headDue bool
	// unlisted is set while jobs/state/ leaves it out, and gone once it is known to have ended.
	unlisted, gone bool
	// failedReads counts the readings in a row that have failed.
	failedReads int
	// retryAt rests the job after a failed request, so that it cannot stall the others.
	retryAt time.Time
	// watchUntil asks for frequent readings of a job that is about to change.
	watchUntil time.Time
	// savedAt is when the wrapper was first seen to have saved.
	savedAt time.Time
	// requeueSeen is when the job was first seen to wait for its present run.
	requeueSeen time.Time

	// standing is as of the last reading. The Record is no guide after a write of its nice value.
	standing Standing

	// hint is what the batch script says of the wrapper.
	hint           jobrecord.Report
	hinted         bool
	warnedOfReport bool
}

// Standing is what Slurm's priority of a job with a Record rests on.
type Standing struct {
	// Priority is what it would be at the owner's nice value, and Accrued the wait that it covers.
	Priority int64
	Accrued  time.Duration
	// Queued is since when the job could have started, but for Gavel and other jobs.
	Queued time.Time
}

// Standing is zero for a job without a Record.
func (j *Job) Standing() Standing { return j.standing }

// noteStanding takes in a reading.
func (j *Job) noteStanding(r *record.Job, now time.Time) {
	s := Standing{Priority: r.Raw.Priority.Int(), Queued: j.standing.Queued}
	// After `Priority=`, a nice value stays as it is, so the two are equal.
	s.Priority += r.Raw.Nice - r.Asked.Nice
	if since := r.Raw.AccrueTime.Time(); !since.IsZero() {
		s.Accrued = now.Sub(since)
	}
	if submitted := r.Raw.SubmitTime.Time(); submitted.After(s.Queued) {
		s.Queued = submitted
	}
	if r.HeldByOthers() || r.Depends() || r.Run() == 0 && r.OwnersBegin(0).After(now) {
		s.Queued = now
	}
	j.standing = s
}

// Gone reports whether the job is known to have ended.
func (j *Job) Gone() bool { return j.gone }

// Live reports whether the job has a Record and has not ended.
func (j *Job) Live() bool { return !j.gone && j.Record != nil }

// WasRead reports whether the job has been read at least once, or inferred.
func (j *Job) WasRead() bool { return !j.readAt.IsZero() }

// lacksGPUs reports whether the job is known to be none of Gavel's concern.
func (j *Job) lacksGPUs() bool { return j.WasRead() && j.Record == nil && j.outline == nil }

// arrayLabels lists the names that the job may now have for squeue, if its id is known to be that of an array.
// The last task keeps the record, and may have started since the record was listed.
func (j *Job) arrayLabels() []string {
	switch {
	case j.row.tasks > 1:
		return []string{fmt.Sprint(j.ID), j.row.label}
	case j.ofArray:
		return []string{j.row.label}
	}
	return nil
}

// Tasks counts those that share the job's record, as of the last list of all jobs.
func (j *Job) Tasks() int { return j.row.tasks }

// Stale reports whether the job is known to have changed since it was read.
func (j *Job) Stale() bool { return j.stale }

// MarkStale has the job read again at the next Refresh.
func (j *Job) MarkStale() { j.stale = true }

// Resting reports whether the job is to be left in peace after a failed request.
func (j *Job) Resting(now time.Time) bool { return now.Before(j.retryAt) }

// RestUntil starts such a pause.
func (j *Job) RestUntil(end time.Time) { j.retryAt = end }

// SavedFor is how long the wrapper has been seen to report that it has saved.
func (j *Job) SavedFor(now time.Time) time.Duration { return now.Sub(j.savedAt) }

// ResetSavedFor starts that count again.
func (j *Job) ResetSavedFor(now time.Time) { j.savedAt = now }

// RequeueSeen is when the job was first seen to wait after its last requeue. Unlike
// the time since Slurm's own dates, the time since then is not changed by a step of a clock.
func (j *Job) RequeueSeen() time.Time { return j.requeueSeen }

// Profile returns the wrapper's report or, before there is one, what the batch script says.
func (j *Job) Profile() *jobrecord.Report {
	if j.Record.Report.Phase == "" {
		return &j.hint
	}
	return &j.Record.Report
}

// Demand is the Record's, with the wrapper's leave to spread.
func (j *Job) Demand() record.Demand {
	d := j.Record.Demand
	d.Spread = j.Profile().Spread
	return d
}

// Outline describes the job as an outside job; nil if it has no GPUs, or has
// not been read. Few jobs with a Record need one, so theirs is made on demand.
func (j *Job) Outline() *record.Outline {
	if j.outline == nil && j.Record != nil {
		j.outline = record.OutlineOf(j.Record)
	}
	return j.outline
}

// Why names the job in the audit log.
func (j *Job) Why(reason string) rest.Why {
	if j.Record == nil {
		return rest.Why{Job: fmt.Sprint(j.ID), Reason: reason}
	}
	return rest.Why{Job: j.Record.Label, Reason: reason}
}

// Clone returns a copy that the Cache does not list, for a dry run to change.
func (j *Job) Clone() *Job {
	clone := *j
	return &clone
}
