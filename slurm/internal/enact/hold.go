package enact

import (
	"context"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Gavel holds a job only where no begin time would do: a running job that Slurm
// would restart at once, and one that Slurm has held for an impossible pin.
// Release 0.1.0 held every waiting job.

func (w *writer) hold(ctx context.Context, j *jobcache.Job, e explanation, reason string) error {
	l := explainedLease(j.Record, e)
	l.Held = true
	if err := w.writeLease(ctx, j, l, "claim the hold that follows"); err != nil {
		return err
	}
	return w.update(ctx, j, rest.JobUpdate{Hold: new(true)}, "hold: "+reason)
}

// unhold lifts a hold if it is Gavel's, and erases the lease's claim to one.
func (w *writer) unhold(ctx context.Context, j *jobcache.Job, reason string) error {
	if j.Record.HeldByGavel() {
		if err := w.update(ctx, j, rest.JobUpdate{Hold: new(false)}, "release: "+reason); err != nil {
			return err
		}
	}
	if !j.Record.Lease.Held {
		return nil
	}
	l := j.Record.RenewedLease()
	l.Held = false
	return w.writeLease(ctx, j, l, "Gavel no longer holds it")
}
