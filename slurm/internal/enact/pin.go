package enact

import (
	"context"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// fenceAndUnpin is unpin for a job that may be neither fenced nor pinned.
func (w *writer) fenceAndUnpin(ctx context.Context, j *jobcache.Job, e explanation) error {
	if err := w.fence(ctx, j, e); err != nil {
		return err
	}
	if j.Record.Lease.Move.Stage == "" {
		if err := w.leaveGuard(ctx, j); err != nil {
			return err
		}
	}
	if !j.Record.Pinned() && !j.Record.Lease.StandBy {
		return nil
	}
	return w.unpin(ctx, j, e)
}

// unpin gives a held or fenced job its owner's request back.
func (w *writer) unpin(ctx context.Context, j *jobcache.Job, e explanation) error {
	if j.Record.PinImpossible() && !j.Record.Lease.Held {
		// Slurm's hold on a bad pin is known as Gavel's only by that pin.
		if err := w.hold(ctx, j, e, "Slurm finds its placement impossible"); err != nil {
			return err
		}
	}
	if j.Record.Pinned() {
		if err := w.keepShortLimit(ctx, j); err != nil {
			return err
		}
		if err := w.changeRequest(ctx, j, record.UnpinUpdate(j.Record), j.Record.Asked, "restore its request"); err != nil {
			return err
		}
	}
	l := record.WithoutRun(explainedLease(j.Record, e))
	l.Asked, l.Pinned, l.GPUs, l.AskedGPUs, l.Held = nil, nil, 0, 0, j.Record.HeldByGavel()
	return w.writeLease(ctx, j, l, "its request is its owner's again")
}

// unpinInQueue is unpin for a job that goes on standing by, and that Slurm may start at any
// moment. A wrapper trusts the GPU type in its lease, so that goes first.
func (w *writer) unpinInQueue(ctx context.Context, j *jobcache.Job) error {
	l := j.Record.RenewedLease()
	l.GPUType = ""
	if err := w.writeLease(ctx, j, l, "no nodes are kept for it any more"); err != nil {
		return err
	}
	if err := w.changeRequest(ctx, j, record.UnpinUpdate(j.Record), j.Record.Asked, "restore its request"); err != nil {
		return err
	}
	l = j.Record.RenewedLease()
	l.Asked, l.Pinned = nil, nil
	return w.writeLease(ctx, j, l, "its request is its owner's again")
}

// giveBack leaves a pending job as its owner submitted it.
func (w *writer) giveBack(ctx context.Context, j *jobcache.Job, e explanation) error {
	// In cooperative mode, a requeue that was no move keeps its delay.
	keepDelay := w.cooperative && (j.Record.Lease.StopUntil == 0 || j.Record.LeftByItself()) && !j.Record.Moving()
	if j.Record.Pinned() && !j.Record.Held() {
		if err := w.fence(ctx, j, e); err != nil {
			return err
		}
		if err := w.confirm(ctx, j, (*record.Job).Pending); err != nil {
			return err
		}
	}
	if j.Record.Pinned() {
		if err := w.unpin(ctx, j, e); err != nil {
			return err
		}
	}
	if err := w.undoMove(ctx, j); err != nil {
		return err
	}
	r := j.Record
	// A paused job passes to its owner's hold, which `gavel-srun --resume` can lift.
	if r.Report.Paused && (r.HeldByGavel() || r.Parked() && !r.Held()) && w.client.Command(ctx, j.Why("it is paused"), "uhold", r.Label) == nil {
		if err := w.confirm(ctx, j, (*record.Job).Pending); err != nil {
			return err
		}
	}
	if r = j.Record; r.Delayed(w.requeueDelay) && r.Raw.EligibleTime.Time().After(w.now()) && (r.Parked() || !keepDelay) {
		if err := w.update(ctx, j, rest.JobUpdate{BeginTime: w.earliest(r)}, "lift the begin time that Gavel caused"); err != nil {
			return err
		}
	}
	if j.Record.HeldByGavel() {
		if err := w.update(ctx, j, rest.JobUpdate{Hold: new(false)}, "release: give it back to Slurm"); err != nil {
			return err
		}
	}
	return w.eraseLease(ctx, j)
}
