package enact

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

// signalInterval repeats the SIGCONT, which a busy program can lose.
const signalInterval = 2 * time.Second

// A step is a few writes to one job. It is safe to cut short, and to repeat.
type step int

const (
	noStep step = iota

	// The steps for a pending job.
	stepPark
	stepExplain
	stepSplit
	stepStandBy
	stepStart
	stepUnhold
	stepTakeBack
	stepUnpin
	stepGiveBack

	// The steps for a running job.
	stepStop
	stepSignal
	stepWithdraw
	stepRequeue
	stepNoteStart
	stepTime

	// The steps of a guarded hand-over in full mode.
	stepGuardStart
	stepEnterGuard
	stepLeaveGuard

	// The further steps of a cooperative move.
	stepGuard
	stepCallOff
	stepFence
	stepResume
	stepWiden
	stepLose
	stepSettle
)

func stepIf(needed bool, s step) step {
	if needed {
		return s
	}
	return noStep
}

// A chooser is the table of steps. It changes nothing.
type chooser struct {
	site      *site.Site
	view      *snapshot.View
	pairs     pairs
	moves     *moves
	handOvers *handOvers

	controller   string
	round        time.Duration
	requeueDelay int64
	dryRun       bool
	// parkBacklog puts off all stops: see Result.
	parkBacklog bool

	// These two are the Enactor's.
	signalled    map[cluster.JobID]time.Time
	explanations *rate.Limiter
}

// next chooses a job's next step from its latest reading.
func (c *chooser) next(a *jobAction, now time.Time) step {
	j, r := a.job, a.job.Record
	switch {
	case !j.Live() || r.LeaseErr != nil || r.State.Completing || j.Resting(now):
		return noStep
	case a.seen != nil && (a.seen.Run != r.Run() || r.Pending() != (a.seen.State <= cluster.Starting)):
		// It has started or stopped since the Snapshot, so the plan is not about it.
		return noStep
	case timeDue(r, now):
		return stepTime
	case c.view.Mode == cluster.Cooperative:
		return c.nextCooperative(a, now)
	case r.Lease.Move.Stage != "":
		return stepSettle
	case r.Running():
		return c.nextRunningInFull(a, now)
	case !r.InScope || c.view.Rules.WhyLeftToSlurm(j) != "":
		return stepIf(r.Leased, stepGiveBack)
	case a.seen == nil:
		return noStep
	case c.view.Rules.Starting(r):
		return c.nextStarting(a, now)
	case c.view.Rules.StandsBy(r):
		return c.nextStandingBy(a, now)
	}
	return c.nextWaiting(a, now)
}

func (c *chooser) nextRunningInFull(a *jobAction, now time.Time) step {
	r, next := a.job.Record, c.nextRunning(a, now)
	switch {
	case r.InGuard():
		return stepLeaveGuard
	case r.Lease.StandBy && r.LeaseIsCurrent():
		return stepNoteStart
	case (next == stepStop || next == noStep && r.Ordered()) && c.handOvers.lacksGuard(a.job.ID, now):
		return stepGuardStart
	case next == stepStop && !c.handOvers.mayStop(a.seen, now):
		return noStep
	}
	return next
}

func (c *chooser) nextRunning(a *jobAction, now time.Time) step {
	j, r := a.job, a.job.Record
	movable := a.seen != nil && c.view.Rules.WhyFixed(j, now) == ""
	switch {
	case movable && r.Ordered() && r.Reports(jobrecord.Saved) && j.SavedFor(now) > record.RequeuePatience && c.site.Settings() != nil:
		return stepRequeue
	case r.Ordered() && (!movable || now.After(r.OrderEnd())):
		return stepWithdraw
	case r.Ordered():
		return stepIf(r.Reports(jobrecord.Running) && now.Sub(c.signalled[j.ID]) >= signalInterval, stepSignal)
	case movable && r.Reports(jobrecord.Running) && !c.parkBacklog && !c.stays(a):
		return stepStop
	}
	return stepIf(r.Lease.Held, stepWithdraw)
}

func (c *chooser) nextStarting(a *jobAction, now time.Time) step {
	r, guard := a.job.Record, c.handOvers.guardOf(a.job.ID, now)
	switch {
	case a.seen.State == cluster.Starting && !occupancy.Together(a.want.Placement, a.seen.Placement):
		return stepTakeBack
	case c.handOvers.lacksGuard(a.job.ID, now):
		return stepGuardStart
	case guard != "" && r.Raw.ResvName != guard:
		return stepEnterGuard
	case missOf(r, c.site, now) != noMiss:
		return stepTakeBack
	}
	return stepIf(r.Lease.Held, stepUnhold)
}

func (c *chooser) nextStandingBy(a *jobAction, now time.Time) step {
	if wanted := c.wantedStandBy(a); !wanted.holdsFor(a.job.Record) || c.canStart(a, now) || c.handOvers.lacksGuard(a.job.ID, now) {
		return stepPark
	}
	return stepIf(c.leaseOutdated(a, now), stepExplain)
}

func (c *chooser) nextWaiting(a *jobAction, now time.Time) step {
	switch r := a.job.Record; {
	case !keptBack(r, now):
		// Under someone's hold too, or the job would pass all others when they lift it.
		return stepPark
	case r.Pinned() || r.Lease.StandBy || r.InGuard():
		return stepUnpin
	case r.Lease.Held:
		return stepUnhold
	case r.Unsplit() && c.maySplit(r, now):
		return stepSplit
	case c.handOvers.lacksGuard(a.job.ID, now):
		return stepGuardStart
	case c.canStart(a, now):
		return stepStart
	case c.wantedStandBy(a).partitions != "":
		return stepStandBy
	case c.beginOutdated(a, now):
		return stepPark
	}
	return stepIf(c.leaseOutdated(a, now), stepExplain)
}

func (c *chooser) maySplit(array *record.Job, now time.Time) bool {
	return !array.Held() && !array.Depends() && !array.OwnersBegin(c.requeueDelay).After(now) &&
		len(tasksToSplit(array, c.view.SplitTasks(array.ID()), c.site.GPUs())) > 0
}

func (c *chooser) stays(a *jobAction) bool {
	return occupancy.Together(a.want.Placement, a.seen.Placement) && c.pairs.stays(a.job.ID, a.want.Placement.Partner)
}

func (c *chooser) canStart(a *jobAction, now time.Time) bool {
	p := a.want.Placement
	if p.IsZero() || a.seen.State != cluster.Waiting {
		return false
	}
	request, obstacle := c.view.Rules.NextStart(a.job, now)
	switch {
	case obstacle != "" || !meets(p, request, c.site) || c.view.Rules.PartitionFor(a.job, p) == "":
		return false
	case len(a.want.Preempts) > 0:
		return c.view.HasRoomAfter(a.want.Preempts, p)
	case p.Partner != 0:
		return c.pairs.canStart(request, p)
	}
	return c.view.Occupancy.HasRoom(request, p)
}

// meets checks a placement again, since the plan may be older than the owner's last edit.
func meets(p cluster.Placement, r cluster.Request, s *site.Site) bool {
	nodes, names := len(p.Slots), record.NodeNames(p)
	if nodes < max(r.MinNodes, 1) || nodes > max(r.MaxNodes, 1) || len(r.Types) > 0 && !slices.Contains(r.Types, p.GPUType) ||
		slices.ContainsFunc(r.Required, func(name string) bool { return !slices.Contains(names, name) }) {
		return false
	}
	return !slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool {
		n := s.Node(slot.Node)
		return n == nil || n.Unavailable != "" || slot.GPUs*nodes != r.GPUs || r.Nodes != nil && !r.Nodes[slot.Node] ||
			p.Partner != 0 && n.Shards[p.GPUType] < 2
	})
}

// beginOutdated reports whether `squeue --start` is wrong about a parked job: it shows a delay
// that is not Gavel's forecast, or a forecast that has since moved by a round or more.
func (c *chooser) beginOutdated(a *jobAction, now time.Time) bool {
	r := a.job.Record
	switch {
	case !a.want.Placement.IsZero() || !r.Delayed(c.requeueDelay) || c.dryRun:
		return false
	case !r.Parked() || r.Lease.Beat == 0: // after a requeue, or by job_submit.lua
		return true
	}
	drift := time.Duration(r.Raw.EligibleTime.Int()-beginFor(a.explanation(), now)) * time.Second
	return drift.Abs() > max(c.round, briefPark) && now.Sub(time.Unix(r.Lease.Beat, 0)) >= min(c.round, briefPark) && c.explanations.TokensAt(now) >= 1
}

// leaseOutdated reports whether a waiting job's lease is due for a heartbeat, or
// for a new explanation. A job gets one of those once a round at most.
func (c *chooser) leaseOutdated(a *jobAction, now time.Time) bool {
	if c.dryRun {
		return false
	}
	l := &a.job.Record.Lease
	age := now.Sub(time.Unix(l.Beat, 0))
	// Writing over another controller's heartbeat lets it see this one's.
	if a.carriesHeartbeat && (age >= min(c.round, time.Minute) || l.Controller != c.controller) {
		return true
	}
	e := a.explanation()
	drift := time.Duration(l.Expected-e.expected) * time.Second
	return (l.Reason != e.reason || drift.Abs() > c.round) && age >= c.round && c.explanations.TokensAt(now) >= 1
}
