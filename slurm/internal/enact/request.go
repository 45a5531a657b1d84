package enact

import (
	"context"
	"fmt"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// changeRequest changes the request of a pending job, and checks the result. Sent to
// a running job, a node list would shrink it, so the job is fenced or UpdatesSafely.
func (w *writer) changeRequest(ctx context.Context, j *jobcache.Job, u rest.JobUpdate, want jobrecord.Request, reason string) error {
	if u.Partition != nil {
		if want.Partition = w.site.Writable(*u.Partition); want.Partition == "" {
			u.Partition = nil
		} else {
			u.Partition = &want.Partition
		}
	}
	if u == (rest.JobUpdate{}) {
		return nil
	}
	inQueue := !fenced(j.Record, w.now()) && j.Record.UpdatesSafely()
	for _, part := range record.InParts(u) {
		if inQueue {
			part = record.OnlyIfPending(part)
		}
		if err := w.update(ctx, j, part, reason); err != nil {
			return w.whyRefused(ctx, j, err)
		}
	}
	if err := w.confirm(ctx, j, (*record.Job).Pending); err != nil {
		return err
	}
	if !j.Record.Shows(want) || !w.dryRun && !j.Record.ShowsCounts(u) {
		return fmt.Errorf("%w: the request to %s was accepted, but not carried out", rest.ErrRefused, reason)
	}
	return nil
}

// pinTo returns a job's pin to a placement, and notes its size in a lease.
func (c *chooser) pinTo(j *jobcache.Job, p cluster.Placement, l *jobrecord.Lease) jobrecord.Request {
	r, target := j.Record, c.site.Node(p.Slots[0].Node).Target(p.GPUType)
	if p.GPUs() == r.Demand.GPUs {
		return r.PinTo(p, target)
	}
	l.GPUs, l.AskedGPUs = p.GPUs(), r.Demand.GPUs
	return r.Resize(p, target, c.view.Rules.DemandAt(j, p.GPUs()))
}

// pin saves the owner's request in a lease, and then narrows it. The lease has the pin as it was sent.
func (w *writer) pin(ctx context.Context, j *jobcache.Job, l jobrecord.Lease, pin jobrecord.Request, where string) error {
	asked := j.Record.Asked
	// Slurm exempts a job from the limits on whatever an administrator has changed.
	lifted := w.site.LiftedFor(j.Record)
	if l.GPUs == 0 {
		asked.Size, pin.Size = jobrecord.Size{}, jobrecord.Size{}
	}
	if l.GPUs == 0 && (lifted.Nodes || lifted.CPUs) {
		pin = record.WithoutCounts(pin, asked)
	}
	if lifted.Time {
		pin.TimeLimit, pin.TimeMin = asked.TimeLimit, asked.TimeMin
	}
	if !w.cooperative && l.GPUType != "" && !l.StandBy {
		pin = w.cutToReservation(j, pin)
	}
	if pin.Partition == asked.Partition {
		asked.Partition, pin.Partition = "", ""
	}
	l.Asked, l.Pinned, l.Exempt = &asked, &pin, pin.TimeLimit != asked.TimeLimit
	if err := w.writeLease(ctx, j, l, "save its request, and lease it "+where); err != nil {
		return err
	}
	return w.changeRequest(ctx, j, record.PinUpdate(asked, pin), pin, "pin it to "+where)
}

// pinInQueue is pin for a job that Slurm may start at any moment. A wrapper
// trusts the GPU type in its lease, so that is written once the pin holds.
func (w *writer) pinInQueue(ctx context.Context, j *jobcache.Job, l jobrecord.Lease, pin jobrecord.Request, where string) error {
	gpuType := l.GPUType
	l.GPUType = ""
	if err := w.pin(ctx, j, l, pin, where); err != nil || gpuType == "" {
		return err
	}
	l = j.Record.RenewedLease()
	l.GPUType = gpuType
	return w.writeLease(ctx, j, l, "note that it stands by")
}
