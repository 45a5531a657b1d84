package enact

import (
	"context"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// Slurm changes no running job's size, so a release has a resized job save and requeue itself.

// mayStopForSize reports whether a job runs at another size than it asked for, and could resume at that one.
func mayStopForSize(r *record.Job, now time.Time) bool {
	switch {
	case !r.Running() || !r.Resized() || !r.Raw.Requeue || r.HeldByOthers() || !r.Report.Movable:
		return false
	case r.Ordered():
		return now.Before(r.OrderEnd())
	}
	return r.Reports(jobrecord.Running) && slices.Contains(r.Report.Sizes, r.Demand.GPUs) && (!r.LeaseIsCurrent() || r.Lease.Ignored == 0)
}

// stopForSize takes the next step of that stop.
func (r *releaser) stopForSize(ctx context.Context, j *jobcache.Job) error {
	w := r.write
	if !j.Record.Ordered() {
		const reason = "it goes back to the size that it asked for"
		if err := w.orderStop(ctx, j, explanation{reason: reason}, reason); err != nil {
			return err
		}
	}
	if r.resumed = true; !j.Record.Reports(jobrecord.Running) || w.now().Sub(r.signalled[j.ID]) < signalInterval {
		return nil
	}
	r.signalled[j.ID] = w.now()
	return w.signal(ctx, j)
}
