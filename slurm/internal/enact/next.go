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
	stepHold
	stepPark
	stepExplain
	stepSplit
	stepStart
	stepClearHeld
	stepRehold
	stepUnpin
	stepGiveBack

	// The steps for a running job.
	stepStop
	stepSignal
	stepWithdraw
	stepRequeue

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
	site  *site.Site
	view  *snapshot.View
	pairs pairs
	moves *moves

	controller   string
	round        time.Duration
	requeueDelay int64
	dryRun       bool
	// holdBacklog puts off all stops: see Result.
	holdBacklog bool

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
	case c.view.Mode == cluster.Cooperative:
		return c.nextCooperative(a, now)
	case r.Lease.Move.Stage != "":
		return stepSettle
	case r.Running():
		return c.nextRunning(a, now)
	case !r.InScope || r.HasDeadline() || c.view.Rules.WhyLeftToSlurm(j) != "":
		return stepIf(r.Leased, stepGiveBack)
	case a.seen == nil:
		return noStep
	case r.Starting():
		return c.nextStarting(a, now)
	}
	return c.nextWaiting(a, now)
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
	case movable && r.Reports(jobrecord.Running) && !c.holdBacklog && !c.stays(a):
		return stepStop
	}
	return stepIf(r.Lease.Held, stepWithdraw)
}

func (c *chooser) nextStarting(a *jobAction, now time.Time) step {
	replanned := a.seen.State == cluster.Starting && !occupancy.Together(a.want.Placement, a.seen.Placement)
	if replanned || missOf(a.job.Record, c.site, now) != noMiss {
		return stepRehold
	}
	return stepIf(a.job.Record.Lease.Held, stepClearHeld)
}

func (c *chooser) nextWaiting(a *jobAction, now time.Time) step {
	switch r := a.job.Record; {
	case r.Held() && r.Pinned():
		// Under someone else's hold too: the job must be fit to run when they lift it.
		return stepUnpin
	case r.HeldByOthers():
		return stepIf(r.Lease.Held, stepClearHeld)
	case r.Depends() && !r.Pinned():
		if r.Lease.Held || !safelyParked(r, now, c.requeueDelay) {
			return stepPark
		}
		return stepIf(a.carriesHeartbeat && c.leaseOutdated(a, now), stepExplain)
	case !r.Held():
		return stepHold
	case r.Unsplit():
		begun := r.Delayed(c.requeueDelay) || !r.Raw.EligibleTime.Time().After(now)
		if begun && len(tasksToSplit(r, c.view.SplitTasks(a.job.ID), c.site.GPUs())) > 0 {
			return stepSplit
		}
	case c.canStart(a, now):
		return stepStart
	}
	return stepIf(c.leaseOutdated(a, now), stepExplain)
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
	case obstacle != "" || !meets(p, request, c.site):
		return false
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
