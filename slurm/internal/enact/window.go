package enact

import (
	"context"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// lastCall is how long before the end of a cut limit a job that has not stopped is requeued.
const lastCall = 10 * time.Second

// cutToReservation shortens a pin's time limit, so that the run ends before its nodes are reserved.
func (w *writer) cutToReservation(j *jobcache.Job, pin jobrecord.Request) jobrecord.Request {
	r, now := j.Record, w.now()
	place := r.Demand.Place
	place.Attracted = w.site.Attracting(r, now)
	next, found := w.site.NextReservation(place, slices.Values(record.SortedHosts(pin.Nodes)))
	fits := pin.TimeLimit > 0 && !now.Add(time.Duration(pin.TimeLimit)*time.Minute).After(next.Start)
	if !found || fits || place.Reservations != "" || pin.TimeMin == 0 && !j.Profile().Movable {
		return pin
	}
	if minutes := int64((next.Start.Sub(now) - record.StartSlack) / time.Minute); minutes >= max(pin.TimeMin, 1) {
		pin.TimeLimit = minutes
	}
	return pin
}

// timeDue reports whether a running job's time limit calls for keepTime.
func timeDue(r *record.Job, now time.Time) bool {
	return overdue(r, now) || trimmedLimit(r, now) > 0
}

// overdue reports whether Slurm is about to end a job at a limit that Gavel has cut.
func overdue(r *record.Job, now time.Time) bool {
	return r.Running() && r.MustOutliveCut() && !r.End().IsZero() && r.End().Sub(now) <= lastCall && !r.Raw.JobState.Has("SUSPENDED")
}

// trimmedLimit is for a run whose pin left it the job's whole time limit. When the
// job's time is nearly used up, it gives the minutes of this run; else 0.
func trimmedLimit(r *record.Job, now time.Time) int64 {
	if !r.Running() || !r.Pinned() || !r.LeaseIsCurrent() || r.Lease.UsedSeconds == 0 || r.Raw.TimeLimit.Int() != r.Lease.Asked.TimeLimit {
		return 0
	}
	// It keeps time to save, even if this comes late.
	soonest := int64((now.Sub(r.Raw.StartTime.Time()) + record.StopLead(&r.Report)) / time.Minute)
	// Slurm refuses a limit below the minimum.
	if left := r.MinutesLeft(); soonest >= left-1 && max(left, soonest, r.Raw.TimeMinimum.Int()) < r.Raw.TimeLimit.Int() {
		return max(left, soonest, r.Raw.TimeMinimum.Int())
	}
	return 0
}

// keepTime holds a job to the sum of its runs, and saves one from ending at a cut limit.
func (w *writer) keepTime(ctx context.Context, j *jobcache.Job) error {
	r, now := j.Record, w.now()
	if overdue(r, now) {
		j.MarkStale()
		w.warn("job %s has not stopped ahead of its cut time limit, and is requeued; it loses what it did since its last save", r.Label)
		return w.client.Command(ctx, j.Why("it would otherwise end at the time limit that Gavel cut"), "requeue", "incomplete", r.Label)
	}
	return w.setLimit(ctx, j, trimmedLimit(r, now))
}
