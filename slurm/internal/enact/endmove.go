package enact

import (
	"context"
	"fmt"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// endMove takes a step towards starting a job that has stopped for a move, so
// that a release does not send it to the back of the queue. The move is finished
// if its GPUs are free, and else undone. ErrRefused means that it cannot be ended.
func (r *releaser) endMove(ctx context.Context, j *jobcache.Job) error {
	w, s, reader, move := r.write, r.config.Site, r.config.Reader, j.Record.Lease.Move
	reader.ExpireNodes()
	if err := reader.ReadRules(ctx, w.round); err != nil {
		return err
	}
	if err := reader.ReadNodes(ctx); err != nil {
		return err
	}
	switch {
	case j.Record.Starting() && !j.Record.Delayed(w.requeueDelay):
		if needsWideGuard(s, j.Record) {
			return r.guards.widen(ctx, w, j)
		}
		return nil
	case !slices.ContainsFunc(s.Guards(), func(g site.Guard) bool { return g.Name == move.Guard }):
		return fmt.Errorf("%w: its guard has lapsed", rest.ErrRefused)
	case r.isFree(move.To, j):
		if err := w.resume(ctx, j, s, move.To, explanation{}); err != nil {
			return err
		}
		r.resumed = true
	case r.isFree(move.From, j):
		// Slurm 26.05 lets a job onto a guarded node only if its own guard has that node.
		l := j.Record.RenewedLease()
		l.Move.Guard, l.Move.To = record.GuardName(j.ID, w.now()), move.From
		if err := w.writeLease(ctx, j, l, "claim the guard that follows"); err != nil {
			return err
		}
		return r.guards.raise(ctx, j)
	}
	return nil
}

// isFree counts the GPUs as taken that other jobs have just been released to.
func (r *releaser) isFree(at jobrecord.Place, own *jobcache.Job) bool {
	s, promised := r.config.Site, map[pool]int{}
	p := s.EvenSplit(own.Record, at.GPUType, at.Nodes)
	for _, j := range r.config.Jobs.Jobs() {
		if j != own && j.Live() && j.Record.Starting() && !j.Record.Delayed(r.write.requeueDelay) {
			for _, slot := range s.PinnedPlacement(j.Record).Slots {
				promised[pool{slot.Node, j.Record.Lease.GPUType}] += slot.GPUs
			}
		}
	}
	return !p.IsZero() && !slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool {
		n := s.Node(slot.Node)
		return n.Unavailable != "" || n.GPUs[p.GPUType]-n.Taken[p.GPUType]-promised[pool{slot.Node, p.GPUType}] < slot.GPUs
	})
}
