package enact

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// These are the chooser's rows for a pending job in full mode: one that has been
// released to a placement, one that stands by, and any other.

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
	switch asWanted := c.wantedStandBy(a).holdsFor(a.job.Record); {
	case c.handOvers.lacksGuard(a.job.ID, now):
		return stepGuardStart
	case !asWanted && c.staysInQueue(a):
		return stepStandBy
	case !asWanted || c.canStart(a, now) || c.handOvers.guardOf(a.job.ID, now) != "":
		return stepPark
	}
	return stepIf(c.leaseOutdated(a, now), stepExplain)
}

func (c *chooser) nextWaiting(a *jobAction, now time.Time) step {
	switch r := a.job.Record; {
	case !keptBack(r, now) && c.staysInQueue(a):
		return stepStandBy
	case !keptBack(r, now) && (r.Parked() || !r.HeldByOthers()):
		// Slurm could not give a held job its blank begin time back.
		return stepPark
	case r.Pinned() || r.Lease.StandBy || r.InGuard():
		return stepUnpin
	case r.Lease.Held:
		return stepUnhold
	case r.Unsplit() && !a.want.StandBy && c.maySplit(r, now):
		return stepSplit
	case c.handOvers.lacksGuard(a.job.ID, now):
		return stepGuardStart
	case c.canStart(a, now):
		return stepStart
	case c.wantedStandBy(a).partitions != "":
		return stepIf(!c.handOvers.couldPass(a.job.ID, now), stepStandBy)
	case c.beginOutdated(a, now):
		return stepPark
	}
	return stepIf(c.leaseOutdated(a, now), stepExplain)
}

func (c *chooser) maySplit(array *record.Job, now time.Time) bool {
	return !array.Held() && !array.Depends() && !array.OwnersBegin(c.requeueDelay).After(now) &&
		len(tasksToSplit(array, c.view.SplitTasks(array.ID()), c.site.GPUs())) > 0
}

func (c *chooser) canStart(a *jobAction, now time.Time) bool {
	p := a.want.Placement
	if p.IsZero() || a.seen.State != cluster.Waiting {
		return false
	}
	request, obstacle := c.view.Rules.NextStartAt(a.job, p.GPUs(), now)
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
	case !a.want.Placement.IsZero() || !r.Delayed(c.requeueDelay) || r.Held() && !r.Parked() || c.dryRun:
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
