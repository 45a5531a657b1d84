package enact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/misses"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

// A stepper takes steps through a writer, and notes what later choices depend on.
type stepper struct {
	write    *writer
	choose   *chooser
	site     *site.Site
	reader   *site.Reader
	view     *snapshot.View
	limits   misses.Limits
	refusals misses.Refusals
	move     *mover
	misses   int

	// These two are the Enactor's.
	signalled    map[cluster.JobID]time.Time
	explanations *rate.Limiter
}

func (s *stepper) take(ctx context.Context, next step, a *jobAction) error {
	w, j := s.write, a.job
	switch next {
	case noStep:
	case stepPark:
		return s.park(ctx, a, "it waits for its turn")
	case stepExplain:
		return s.explain(ctx, a)
	case stepSplit:
		return w.split(ctx, j, tasksToSplit(j.Record, s.view.SplitTasks(j.ID), s.site.GPUs()))
	case stepStart:
		return s.start(ctx, a)
	case stepStandBy:
		return s.standBy(ctx, a, s.choose.wantedStandBy(a))
	case stepUnhold:
		return w.unhold(ctx, j, "a begin time takes the place of the hold")
	case stepTakeBack:
		return s.takeBack(ctx, a)
	case stepUnpin:
		if j.Record.Lease.StandBy && j.Record.PinImpossible() {
			s.noteRefusal(j, cluster.Placement{})
		}
		return w.fenceAndUnpin(ctx, j, a.explanation())
	case stepGiveBack:
		s.view.NoteGivenBack(j)
		return w.giveBack(ctx, j, a.explanation())
	case stepStop:
		if err := w.putFirst(ctx, j); err != nil {
			return err
		}
		if err := w.orderStop(ctx, j, a.explanation(), cmp.Or(a.want.Reason, "its turn is over")); err != nil {
			return err
		}
		return s.signal(ctx, j)
	case stepSignal:
		return s.signal(ctx, j)
	case stepWithdraw:
		return w.withdrawOrder(ctx, j)
	case stepRequeue:
		return w.requeue(ctx, j)
	case stepTime:
		return w.keepTime(ctx, j)
	case stepNoteStart:
		return s.noteStart(ctx, a)
	case stepGuardStart:
		return s.move.guards.raiseFor(ctx, j, a.want.Placement)
	case stepEnterGuard:
		return w.enterGuard(ctx, j, s.choose.handOvers.guardOf(j.ID, w.now()))
	case stepLeaveGuard:
		return w.leaveGuard(ctx, j)
	case stepGuard:
		return s.move.guard(ctx, a)
	case stepCallOff:
		s.move.callOff(a)
	case stepFence:
		return w.fence(ctx, j, a.explanation())
	case stepResume:
		return s.move.resume(ctx, a)
	case stepWiden:
		return s.move.guards.widen(ctx, w, j)
	case stepLose:
		return s.move.lose(ctx, a)
	case stepSettle:
		return w.settle(ctx, j)
	}
	return nil
}

// park keeps a job waiting until its forecast. Each forecast costs a write when it
// comes or changes, so only about one job a second gets one.
func (s *stepper) park(ctx context.Context, a *jobAction, reason string) error {
	now := s.write.now()
	until := beginFor(a.explanation(), now)
	if until != record.Indefinitely && !s.explanations.AllowN(now, 1) {
		until = record.Indefinitely
	}
	return s.write.park(ctx, a.job, a.explanation(), until, reason)
}

// start pins a parked job to its placement, and lets it go.
func (s *stepper) start(ctx context.Context, a *jobAction) error {
	w, j, p := s.write, a.job, a.want.Placement
	l := explainedLease(j.Record, explanation{reason: a.explanation().reason})
	pin := s.choose.pinTo(j, p, &l)
	pin.Nice, pin.Partition = w.firstNice, s.view.Rules.PartitionFor(j, p)
	where := fmt.Sprintf("%s on %s", p.GPUType, pin.Nodes)
	if l.GPUs != 0 {
		where = fmt.Sprint(l.GPUs, " ", where)
	}
	l.GPUType, l.Shared, l.Started = p.GPUType, p.Partner != 0, w.now().Unix()
	if len(a.want.Preempts) > 0 {
		l.Preempting = w.now().Add(cluster.LongestGrace).Unix()
	}
	if err := w.pin(ctx, j, l, pin, where); err != nil {
		if errors.Is(err, rest.ErrRefused) {
			s.misses++
			s.noteRefusal(j, p)
		}
		return err
	}
	if !j.Record.Delayed(w.requeueDelay) || j.Record.Held() {
		return errOvertaken
	}
	if err := w.enterGuard(ctx, j, s.choose.handOvers.guardOf(j.ID, w.now())); err != nil {
		return err
	}
	a.seen = s.view.NoteStart(j, *a.seen, p)
	return w.letStart(ctx, j, "start on "+where)
}

// takeBack parks a job again that was released and has not started.
func (s *stepper) takeBack(ctx context.Context, a *jobAction) error {
	r, now := a.job.Record, s.write.now()
	var reason string
	miss := missOf(r, s.site, now)
	if miss != noMiss {
		s.misses++
	}
	switch miss {
	case noMiss:
		reason = "the plan has changed"
	case lost:
		reason = "its place is no longer free"
	case limited:
		reason = "Slurm holds it back: " + r.Raw.StateReason
		s.limits.Record(r, now, s.write.round)
	case refused:
		reason = "Slurm does not start it there: " + r.Raw.StateReason
		s.noteRefusal(a.job, a.seen.Placement)
		s.reader.ExpireReservations() // a new one may be the cause, and would cost the job all its tries
	}
	a.want.Reason = reason // the plan's is that it has its turn
	return s.park(ctx, a, reason)
}

func (s *stepper) noteRefusal(j *jobcache.Job, p cluster.Placement) {
	if s.refusals.Record(j.ID, record.NodeNames(p), s.write.now(), s.write.round) == misses.MaxRefusals {
		s.write.warn("job %s is left to Slurm, which would not start it in %d places that Gavel chose", j.Record.Label, misses.MaxRefusals)
	}
}

// explain renews the heartbeat and the explanation in a waiting job's lease.
func (s *stepper) explain(ctx context.Context, a *jobAction) error {
	reason := "heartbeat"
	if !a.carriesHeartbeat && !a.job.Record.Moving() {
		reason = "tell its owner why it waits"
		s.explanations.AllowN(s.write.now(), 1)
	}
	return s.write.writeLease(ctx, a.job, explainedLease(a.job.Record, a.explanation()), reason)
}

func (s *stepper) signal(ctx context.Context, j *jobcache.Job) error {
	s.signalled[j.ID] = s.write.now()
	return s.write.signal(ctx, j)
}
