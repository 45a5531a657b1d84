package enact

import (
	"context"
	"errors"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// orderStop tells a wrapper to save and requeue its job. Slurm's delay after a
// requeue leaves time to park the job. Only where a site has done away with that
// delay is the running job held, which has no effect until it is requeued.
func (w *writer) orderStop(ctx context.Context, j *jobcache.Job, e explanation, reason string) error {
	if w.requeueDelay < record.LeastRequeueDelay {
		if err := w.hold(ctx, j, e, "it would start again at once after its requeue"); err != nil {
			return err
		}
	}
	l := explainedLease(j.Record, e)
	if err := w.restoreLimit(ctx, j, &l); err != nil {
		return err
	}
	l.StopUntil, l.Started = w.now().Add(record.OrderLife).Unix(), j.Record.Raw.StartTime.Int()
	if l.Move.Stage == jobrecord.Planned {
		l.Move.Stage = jobrecord.Underway
	}
	return w.writeLease(ctx, j, l, "order it to stop: "+reason)
}

// signal makes the wrapper read its lease. A job that has just ended refuses the signal.
func (w *writer) signal(ctx context.Context, j *jobcache.Job) (err error) {
	why := j.Why("send SIGCONT, so that its wrapper reads the order")
	steps := !j.Record.Report.Batch // it would thaw the shells that the wrapper freezes there
	w.requests.Send(func() { err = w.client.SendSIGCONT(ctx, why, steps) })
	if errors.Is(err, rest.ErrRefused) {
		return errOvertaken
	}
	return err
}

// withdrawOrder lets a running job run on, and lifts the hold that may have come
// with the order. Gavel never stops a job that has not saved.
func (w *writer) withdrawOrder(ctx context.Context, j *jobcache.Job) error {
	if r := j.Record; r.Ordered() {
		l := r.RenewedLease()
		if l.StopUntil = 0; w.now().After(r.OrderEnd()) {
			l.Ignored = w.now().Unix()
			w.warn("job %s did not stop when told to in run %d, and keeps its GPUs", r.Label, r.Run())
		}
		if err := w.writeLease(ctx, j, l, "withdraw the order to stop"); err != nil {
			return err
		}
		if l.Exempt {
			if err := w.shortenLimit(ctx, j); err != nil {
				return err
			}
		}
	}
	return w.unhold(ctx, j, "it runs on")
}

// requeue is for a wrapper that has saved but failed to requeue its job.
// "Incomplete" spares a job that has just finished or been cancelled, and the
// label spares the other tasks of an array.
func (w *writer) requeue(ctx context.Context, j *jobcache.Job) error {
	j.ResetSavedFor(w.now())
	j.MarkStale()
	return w.client.Command(ctx, j.Why("it has saved, but has not requeued itself"), "requeue", "incomplete", j.Record.Label)
}
