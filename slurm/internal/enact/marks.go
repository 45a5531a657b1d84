package enact

import (
	"context"
	"fmt"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// Beside the pin, a cooperative move leaves two marks on a job: a nice value and
// its guard's name. Unlike a pin, both can be taken off a running job.

// putFirst comes before the stop, so that the job leads the queue even if the
// controller dies. It does nothing to a job without a move.
func (w *writer) putFirst(ctx context.Context, j *jobcache.Job) error {
	if r := j.Record; r.Lease.Move.Stage == "" || r.Raw.Nice == w.firstNice {
		return nil
	}
	return w.update(ctx, j, rest.JobUpdate{Nice: &w.firstNice}, "put it first in the queue, in case its hand-over is lost")
}

// resume pins a stopped job to a place, and lets it start while the guard keeps
// all others out. If the guard came down first, a job of a higher tier would win.
func (w *writer) resume(ctx context.Context, j *jobcache.Job, s *site.Site, at jobrecord.Place, e explanation) error {
	if err := w.fenceAndUnpin(ctx, j, e); err != nil {
		return err
	}
	p := s.EvenSplit(j.Record, at.GPUType, at.Nodes)
	if p.IsZero() {
		return fmt.Errorf("%w: its GPUs cannot be split among %s", rest.ErrRefused, at.Nodes)
	}
	pin := j.Record.PinTo(p, s.Node(p.Slots[0].Node).Target(p.GPUType))
	pin.Nice, pin.Partition = j.Record.Asked.Nice, at.Partition
	where := fmt.Sprintf("%s on %s", at.GPUType, at.Nodes)
	l := explainedLease(j.Record, e)
	l.GPUType, l.Started = at.GPUType, w.now().Unix()
	if err := w.pin(ctx, j, l, pin, where); err != nil {
		return err
	}
	if err := w.enterGuard(ctx, j, l.Move.Guard); err != nil {
		return err
	}
	return w.letStart(ctx, j, "start on "+where)
}

// enterGuard does nothing without a guard.
func (w *writer) enterGuard(ctx context.Context, j *jobcache.Job, guard string) error {
	if guard == "" {
		return nil
	}
	return w.update(ctx, j, rest.JobUpdate{Reservation: &guard}, "let it into its guard")
}

func (w *writer) leaveGuard(ctx context.Context, j *jobcache.Job) error {
	if !j.Record.InGuard() {
		return nil
	}
	return w.update(ctx, j, rest.JobUpdate{Reservation: new("")}, "take it out of its guard")
}

// undoMove takes both marks off. A nice value that someone has changed since stays.
func (w *writer) undoMove(ctx context.Context, j *jobcache.Job) error {
	move := j.Record.Lease.Move
	if err := w.leaveGuard(ctx, j); err != nil || move.Stage == "" || j.Record.Raw.Nice != w.firstNice {
		return err
	}
	return w.update(ctx, j, rest.JobUpdate{Nice: &move.Nice}, "restore its nice value")
}

// restoreNice undoes the one part of full mode's pin that Slurm lets go of while the job runs.
func (w *writer) restoreNice(ctx context.Context, j *jobcache.Job) error {
	nice := j.Record.Asked.Nice
	if !j.Record.Running() || j.Record.Raw.Nice == nice {
		return nil
	}
	return w.update(ctx, j, rest.JobUpdate{Nice: &nice}, "restore its nice value")
}

// settle ends a move, however far it has come, or what full mode has left of a start.
// The lease stays only if it has more to tell.
func (w *writer) settle(ctx context.Context, j *jobcache.Job) error {
	if err := w.undoMove(ctx, j); err != nil {
		return err
	}
	if j.Record.Lease.Move.Stage == "" {
		if err := w.restoreNice(ctx, j); err != nil {
			return err
		}
	}
	r := j.Record
	l := r.RenewedLease()
	if l.Move = (jobrecord.Move{}); r.Lost() || !r.Pinned() || !w.cooperative {
		l.Given = jobrecord.Place{}
	}
	if w.cooperative && r.Running() && !r.Pinned() && l.Ignored == 0 {
		return w.eraseLease(ctx, j)
	}
	return w.writeLease(ctx, j, l, "its move is over")
}
