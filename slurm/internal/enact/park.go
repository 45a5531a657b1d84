package enact

import (
	"context"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// A job is kept waiting by a begin time. Unlike a hold, that leaves the job its
// priority, leaves holds to its owner and to administrators, and is what
// `squeue --start` shows. Slurm refuses it to a job that has just started.

const (
	// parkMargin is how long before a begin time comes it is put off.
	parkMargin = 20 * time.Second
	// briefPark outlasts a few writes. It is also how far a begin time lies behind a forecast.
	briefPark = time.Minute
)

// keptBack reports whether a begin time, whoever set it, keeps a job from starting for a while.
func keptBack(r *record.Job, now time.Time) bool {
	return r.Raw.EligibleTime.Time().After(now.Add(parkMargin))
}

// beginFor returns the begin time that goes with an explanation.
func beginFor(e explanation, now time.Time) int64 {
	if e.expected == 0 {
		return record.Indefinitely
	}
	return min(max(e.expected, now.Unix())+int64(briefPark.Seconds()), record.Indefinitely)
}

// park sets a job's begin time, in Unix seconds. It saves one of the owner's that is yet to come.
func (w *writer) park(ctx context.Context, j *jobcache.Job, e explanation, until int64, reason string) error {
	r := j.Record
	l := explainedLease(r, e)
	if own := r.OwnersBegin(w.requeueDelay); own.After(w.now()) {
		l.Begin = own.Unix()
	}
	if l.Parked == until {
		return w.writeLease(ctx, j, l, reason)
	}
	l.Parked, l.WasParked = until, l.Parked
	// One request will do, since Slurm takes the comment first, and stops at an error.
	err := w.storeLease(ctx, j, w.stamp(l), rest.JobUpdate{BeginTime: new(rest.N(until))}, "park: "+reason)
	return w.whyRefused(ctx, j, err)
}

// fence keeps a pending job from starting for a moment. Slurm's delay after a requeue mostly does that already.
func (w *writer) fence(ctx context.Context, j *jobcache.Job, e explanation) error {
	if fenced(j.Record, w.now()) {
		return nil
	}
	return w.park(ctx, j, e, w.now().Add(briefPark).Unix(), "it must not start while its request is changed")
}

func fenced(r *record.Job, now time.Time) bool { return r.Held() || keptBack(r, now) }

// letStart lifts any hold of Gavel's, and any delay that is not the owner's.
func (w *writer) letStart(ctx context.Context, j *jobcache.Job, reason string) error {
	if r := j.Record; r.Delayed(w.requeueDelay) {
		if err := w.update(ctx, j, rest.JobUpdate{BeginTime: w.earliest(r)}, "lift its begin time: "+reason); err != nil {
			return err
		}
	}
	return w.unhold(ctx, j, reason)
}

// earliest is the begin time that means "at once", or the owner's. Plain "now" could fail the job for good.
func (w *writer) earliest(r *record.Job) *rest.Number {
	return new(rest.N(max(r.Launchable(w.site.Settings()).Unix(), r.RenewedLease().Begin)))
}
