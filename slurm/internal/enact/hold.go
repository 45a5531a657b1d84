package enact

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

const (
	// parkTime is how long a job with an unmet dependency is parked at a time.
	parkTime = 6 * time.Hour
	// briefPark covers the moment until a hold takes over.
	briefPark = time.Minute
)

// hold takes a job out of Slurm's hands. It must not land on a job that has just
// started, since a hold takes a running job's run out of Slurm's usage reports.
// So a job that could start at any moment is first parked, which Slurm refuses
// once it runs. That goes for a full cluster too: GPUs can have come free since
// the Snapshot.
func (w *writer) hold(ctx context.Context, j *jobcache.Job, e explanation, reason string) error {
	r, now := j.Record, w.now()
	l := explainedLease(r, e)
	l.Held = true
	soon := now.Add(time.Second)
	if r.Delayed(w.requeueDelay) { // no begin time of the owner's is at stake
		soon = now.Add(briefPark / 4)
	}
	imminent := r.Pending() && !r.Held() && !r.Raw.EligibleTime.Time().After(soon)
	if imminent {
		l.Parked = now.Add(briefPark).Unix()
	}
	if err := w.writeLease(ctx, j, l, "claim the hold that follows"); err != nil {
		return err
	}
	if imminent {
		if err := w.putOff(ctx, j, "keep it from starting under the hold"); err != nil {
			return err
		}
	}
	return w.update(ctx, j, rest.JobUpdate{Hold: new(true)}, "hold: "+reason)
}

// putOff sets the begin time that the lease has claimed.
func (w *writer) putOff(ctx context.Context, j *jobcache.Job, reason string) error {
	err := w.update(ctx, j, rest.JobUpdate{BeginTime: new(rest.N(j.Record.Lease.Parked))}, reason)
	if errors.Is(err, rest.ErrRefused) {
		err = cmp.Or(w.confirm(ctx, j, (*record.Job).Pending), err)
	}
	return err
}

// fence keeps a pending job from starting without holding it. Slurm's delay
// after a requeue mostly does that already.
func (w *writer) fence(ctx context.Context, j *jobcache.Job, e explanation) error {
	if fenced(j.Record, w.now()) {
		return nil
	}
	l := explainedLease(j.Record, e)
	l.Parked = w.now().Add(briefPark).Unix()
	if err := w.writeLease(ctx, j, l, "claim the begin time that follows"); err != nil {
		return err
	}
	return w.putOff(ctx, j, "keep it from starting while its request is changed")
}

func fenced(r *record.Job, now time.Time) bool {
	return r.Held() || r.Raw.EligibleTime.Time().After(now.Add(briefPark/2))
}

// letStart lifts any hold of Gavel's, and any delay that is not the owner's.
func (w *writer) letStart(ctx context.Context, j *jobcache.Job, reason string) error {
	switch r := j.Record; {
	case r.HeldByGavel():
		if err := w.release(ctx, j, reason); err != nil {
			return err
		}
		return w.clearHeld(ctx, j)
	case r.Delayed(w.requeueDelay):
		return w.update(ctx, j, rest.JobUpdate{BeginTime: earliest(r)}, "lift its begin time: "+reason)
	}
	return nil
}

// release lifts Gavel's hold, and with it any delay that is not the owner's.
func (w *writer) release(ctx context.Context, j *jobcache.Job, reason string) error {
	u := rest.JobUpdate{Hold: new(false)}
	if r := j.Record; r.Pending() && r.Delayed(w.requeueDelay) {
		u.BeginTime = earliest(r)
	}
	return w.update(ctx, j, u, "release: "+reason)
}

// earliest is the begin time that means "at once". Plain "now" could fall in
// the second in which a requeue revoked the job's credential, and fail it for good.
func earliest(r *record.Job) *rest.Number {
	return new(rest.N(r.Raw.SubmitTime.Int() + min(r.Raw.RestartCnt, 1)))
}

// clearHeld erases the lease's claim to a hold that is lifted, or no longer Gavel's.
func (w *writer) clearHeld(ctx context.Context, j *jobcache.Job) error {
	l := j.Record.RenewedLease()
	l.Held = false
	return w.writeLease(ctx, j, l, "Gavel no longer holds it")
}

// park keeps a job with an unmet dependency from starting by a begin time.
// Under a hold, Slurm would take minutes to see the dependency met.
func (w *writer) park(ctx context.Context, j *jobcache.Job) error {
	if now := w.now(); !safelyParked(j.Record, now, w.requeueDelay) {
		l := explainedLease(j.Record, explanation{reason: "waits for a dependency"})
		l.Parked = now.Add(parkTime).Unix()
		if err := w.writeLease(ctx, j, l, "claim the begin time that follows"); err != nil {
			return err
		}
		if err := w.update(ctx, j, rest.JobUpdate{BeginTime: new(rest.N(l.Parked))}, "park it until its dependency is met"); err != nil {
			return err
		}
	}
	if !j.Record.Lease.Held {
		return nil
	}
	if err := w.update(ctx, j, rest.JobUpdate{Hold: new(false)}, "release: it is parked instead"); err != nil {
		return err
	}
	return w.clearHeld(ctx, j)
}

// safelyParked reports whether a begin time, Gavel's or the owner's, keeps a job from starting for a while.
func safelyParked(r *record.Job, now time.Time, requeueDelay int64) bool {
	if r.Delayed(requeueDelay) {
		now = now.Add(3 * time.Minute)
	}
	return r.Raw.EligibleTime.Time().After(now)
}
