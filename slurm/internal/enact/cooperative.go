package enact

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
)

const (
	// moveHeartbeat is how often the lease of a job is renewed during a long move.
	moveHeartbeat = 30 * time.Second
	// reasonLag is how long a job's state_reason may still be that from before its pin.
	reasonLag = 2 * time.Second
)

// nextCooperative is the table of steps for cooperative mode. A move goes
// guard, stop, unpin, resume, settle. A job that waits is written to only in
// the middle of a move, or to take off what Gavel has left on it.
func (c *chooser) nextCooperative(a *jobAction, now time.Time) step {
	switch r := a.job.Record; {
	case c.moves.rival && r.Lease.Controller != c.controller:
		return noStep
	case r.Ordered():
		return c.nextStopping(a, now)
	case r.Running():
		return c.nextMovable(a, now)
	case r.Lost() && !r.HeldByGavel():
		return noStep
	case !r.Moving() || !r.InScope || r.HeldByOthers() || r.Report.Paused:
		return stepIf(r.Leased, stepGiveBack)
	case a.seen == nil:
		return noStep
	}
	return c.nextStopped(a, now)
}

// nextMovable is for a job that runs, and has no order to stop.
func (c *chooser) nextMovable(a *jobAction, now time.Time) step {
	r, m := a.job.Record, a.move()
	stage, begins := r.Lease.Move.Stage, c.moves.begins(m, now)
	switch {
	case r.Lease.Held:
		return stepWithdraw
	case stage != "" && (stage != jobrecord.Planned || !r.Moving() || !begins):
		return stepSettle
	case stage == "" && r.Pinned() && (r.Raw.Nice != r.Asked.Nice || r.InGuard()): // full mode has started it
		return stepSettle
	case !begins || !c.moves.admits(m):
		return noStep
	case c.moves.obstacle(m, now) != "":
		return stepCallOff
	case stage == "" || !c.dryRun && !c.moves.guarded(m, now):
		return stepGuard
	}
	return stepIf(c.moves.ready(m), stepStop)
}

// nextStopping is for a job that has been told to stop.
func (c *chooser) nextStopping(a *jobAction, now time.Time) step {
	r := a.job.Record
	if !r.Moving() && r.Reports(jobrecord.Running) {
		return stepWithdraw // the order is full mode's
	}
	if next := c.nextRunning(a, now); next != noStep || !r.Moving() || c.dryRun {
		return next
	}
	if !a.want.Placement.IsZero() && now.Unix() < r.Lease.Move.Until && !c.moves.guarded(a.move(), now) {
		return stepGuard
	}
	return c.nextHeartbeat(a, now)
}

// nextStopped is for a job that waits in the middle of a move.
func (c *chooser) nextStopped(a *jobAction, now time.Time) step {
	r, m := a.job.Record, a.move()
	starting := c.view.Rules.Starting(r)
	switch {
	case m.to.IsZero() || now.Unix() >= r.Lease.Move.Until:
		return stepLose
	case starting && occupancy.Together(m.to, c.site.PinnedPlacement(r)):
		return c.nextResumed(a, now)
	case c.moves.partition(m, now) == "":
		return stepLose
	case !c.dryRun && !c.moves.guarded(m, now):
		return stepGuard
	case r.Pinned():
		return stepUnpin
	case a.seen.State == cluster.Waiting && c.view.Occupancy.HasRoom(a.seen.Request, m.to):
		return stepResume
	case !fenced(r, now):
		return stepFence
	}
	return c.nextHeartbeat(a, now)
}

// nextResumed is for a job that Slurm is to start in its guard.
func (c *chooser) nextResumed(a *jobAction, now time.Time) step {
	r := a.job.Record
	miss, waited := missOf(r, c.site, now), now.Sub(time.Unix(r.Lease.Started, 0))
	delayed := slices.ContainsFunc(a.want.Placement.Slots, func(slot cluster.Slot) bool { return c.site.Node(slot.Node).Delayed })
	switch {
	case miss == refused && !r.PinImpossible() && waited <= startPatience:
		// A reason that speaks of a reservation may be the guard's own doing.
	case miss != noMiss:
		return stepLose
	}
	if !delayed && waited >= reasonLag && needsWideGuard(c.site, r) {
		return stepWiden
	}
	return c.nextHeartbeat(a, now)
}

func (c *chooser) nextHeartbeat(a *jobAction, now time.Time) step {
	return stepIf(!c.dryRun && now.Sub(time.Unix(a.job.Record.Lease.Beat, 0)) >= moveHeartbeat, stepExplain)
}
