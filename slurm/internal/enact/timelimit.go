package enact

import (
	"context"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// An administrator's write of a time limit exempts the job from MaxWall and MaxTime. Only
// its owner can end that, which the wrapper does while the job runs. So a limit is given
// back to a running job where that is possible, and not to a waiting one.

// shortenLimit takes the earlier runs off the whole limit of a running job, unless that would lift a limit of the site's.
func (w *writer) shortenLimit(ctx context.Context, j *jobcache.Job) error {
	r := j.Record
	left := max(r.MinutesLeft(), r.Raw.TimeMinimum.Int())
	switch {
	case !r.Running() || r.Raw.TimeLimit.Int() != r.Asked.TimeLimit || left >= r.Asked.TimeLimit:
		return nil
	case w.site.LiftedFor(r).Time:
		// With a pin in its lease, keepTime lowers the limit at the end.
		return w.claimLimit(ctx, j, r.Asked.TimeLimit)
	}
	return w.setLimit(ctx, j, left)
}

// restoreLimit gives a job that is about to stop its whole limit back.
func (w *writer) restoreLimit(ctx context.Context, j *jobcache.Job, l *jobrecord.Lease) error {
	r := j.Record
	if !l.Exempt || r.Cut() || r.Asked.TimeLimit != l.Asked.TimeLimit {
		return nil
	}
	pin := *l.Pinned
	if pin.TimeLimit, l.Pinned = r.Asked.TimeLimit, &pin; r.Raw.TimeLimit.Int() == pin.TimeLimit {
		return nil
	}
	return w.update(ctx, j, rest.JobUpdate{TimeLimit: new(rest.N(pin.TimeLimit))}, "give it its whole time limit back ahead of its stop")
}

// claimLimit notes in a running job's lease that a time limit is Gavel's.
func (w *writer) claimLimit(ctx context.Context, j *jobcache.Job, minutes int64) error {
	r, l := j.Record, j.Record.RenewedLease()
	if !r.Pinned() {
		asked := r.Asked
		asked.Partition, asked.Size = "", jobrecord.Size{}
		l.Asked, l.Pinned = &asked, &asked
	}
	pin := *l.Pinned
	pin.TimeLimit, l.Pinned, l.Exempt = minutes, &pin, minutes != r.Asked.TimeLimit
	return w.writeLease(ctx, j, l, "claim its time limit")
}

// setLimit lowers the time limit of a running job.
func (w *writer) setLimit(ctx context.Context, j *jobcache.Job, minutes int64) error {
	if err := w.claimLimit(ctx, j, minutes); err != nil {
		return err
	}
	if err := w.update(ctx, j, rest.JobUpdate{TimeLimit: new(rest.N(minutes))}, "take its earlier runs off its time limit"); err != nil {
		return err
	}
	return w.signal(ctx, j)
}

// keepShortLimit is for a job that was requeued without an order. Its last run's limit covers
// the time that it has left, so that becomes its own, and the unpin need not write one.
func (w *writer) keepShortLimit(ctx context.Context, j *jobcache.Job) error {
	r, l := j.Record, j.Record.RenewedLease()
	short := r.Raw.TimeLimit.Int()
	spent := (r.Asked.TimeLimit - short) * 60
	if short != l.Pinned.TimeLimit || spent <= 0 || spent > l.UsedSeconds || r.Report.Continues || !w.site.BoundsTime(r) {
		return nil
	}
	asked := *l.Asked
	asked.TimeLimit, asked.TimeMin = short, min(asked.TimeMin, short)
	l.Asked, l.UsedSeconds = &asked, l.UsedSeconds-spent
	return w.writeLease(ctx, j, l, "it keeps its last run's time limit")
}
