package slurm

import (
	"context"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

const (
	// orderLife is how long a wrapper has to take up an order to stop.
	orderLife = 30 * time.Second
	// ringInterval repeats the doorbell, which a busy program can miss.
	ringInterval = 2 * time.Second
	// requeuePatience is how long a wrapper that has saved gets to requeue its job.
	requeuePatience = 30 * time.Second
	// startPatience is how long Slurm gets to start a job on free GPUs.
	startPatience = 45 * time.Second
	// maxMisses is the number of failed starts after which a job is left to Slurm.
	maxMisses = 3
)

// A step is a few writes to one job. It is safe to cut short, and to repeat.
type step func(*Cluster, context.Context, *turn) error

// next chooses a job's next step from its last reading; nil if there is none.
func (c *Cluster) next(t *turn) step {
	now := c.now()
	switch {
	case t.gone || t.record == nil || t.sealed != nil || t.completing() || now.Before(t.retryAt):
		return nil
	case t.seen != nil && (t.seen.Run != t.run() || t.pending() != (t.seen.State <= cluster.Starting)):
		// It has started or stopped since the Snapshot, so the plan is not about it.
		return nil
	case t.running():
		return c.nextRunning(t, now)
	case !c.manages(t.job) || t.hasDeadline():
		return stepIf(t.leased, (*Cluster).giveBack)
	case t.seen == nil:
		return nil
	case t.starting():
		return c.nextStarting(t, now)
	}
	return c.nextWaiting(t, now)
}

func stepIf(needed bool, s step) step {
	if needed {
		return s
	}
	return nil
}

func (c *Cluster) nextRunning(t *turn, now time.Time) step {
	movable := t.seen != nil && c.immovable(t.job, now) == ""
	switch {
	case movable && t.reports(jobrecord.Saved) && t.ordered() && c.config != nil && now.Sub(t.savedAt) > requeuePatience:
		return (*Cluster).requeue
	case t.ordered() && (!movable || now.After(t.orderEnd())):
		return (*Cluster).withdraw
	case t.ordered():
		return stepIf(t.reports(jobrecord.Running) && now.Sub(t.rangAt) >= ringInterval, (*Cluster).ring)
	case movable && t.reports(jobrecord.Running) && !c.queue.overrun && !c.stays(t):
		return (*Cluster).stop
	}
	return stepIf(t.lease.Held, (*Cluster).withdraw)
}

// orderEnd is when an order has failed. A save that has begun may take its grace time.
func (r *record) orderEnd() time.Time {
	end := time.Unix(r.lease.StopUntil, 0)
	if r.reports(jobrecord.Saving, jobrecord.Saved) {
		return end.Add(time.Duration(min(r.report.GraceSeconds, 3600))*time.Second + 2*requeuePatience)
	}
	return end
}

// stays compares nodes, not counts: Slurm chooses the split of some requests.
func (c *Cluster) stays(t *turn) bool {
	return together(t.want.Placement, t.seen.Placement) && c.pairStays(t)
}

func (c *Cluster) nextStarting(t *turn, now time.Time) step {
	if c.miss(t, now) != noMiss || !together(t.want.Placement, t.seen.Placement) && t.seen.State == cluster.Starting {
		return (*Cluster).recall
	}
	return stepIf(t.lease.Held, (*Cluster).disclaim)
}

// A miss is a reason to take back a job that was released and has not started.
type miss int

const (
	noMiss miss = iota
	// lost: the placement is no longer there to be had.
	lost
	// limited: a limit of Slurm's holds the job back.
	limited
	// refused: Slurm will not start the job there, and the cause is not known.
	refused
)

func (c *Cluster) miss(t *turn, now time.Time) miss {
	p, reason := c.pinnedPlacement(t.job), t.raw.StateReason
	waited := now.Sub(time.Unix(t.lease.Started, 0))
	some := func(test func(*tally, cluster.Slot) bool) bool {
		return slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool { return test(c.ledger.nodes[slot.Node], slot) })
	}
	switch {
	case t.impossible() || reason == "PartitionConfig" || reason == "PartitionNodeLimit":
		return refused
	case isLimit(reason):
		return limited
	case p.IsZero() || t.depends() || !shows(&t.raw, *t.lease.Pinned):
		return lost
	case some(func(n *tally, slot cluster.Slot) bool {
		if t.lease.Shared {
			return n.closed() != "" || !n.hasShards(p.GPUType)
		}
		return n.closed() != "" || n.gpus[p.GPUType]-n.taken[p.GPUType] < slot.GPUs
	}):
		return lost
	case some(func(n *tally, _ cluster.Slot) bool { return n.delayed() }):
		return noMiss
	case waited > startPatience, waited > 3*time.Second && containsAny(reason, "ReqNodeNotAvail", "Reservation"):
		return refused
	}
	return noMiss
}

func (c *Cluster) nextWaiting(t *turn, now time.Time) step {
	switch {
	case t.held() && !t.heldByUs():
		// The hold is someone else's. Leave the job fit to run when they lift it.
		if t.pinned() {
			return (*Cluster).unpin
		}
		return stepIf(t.lease.Held, (*Cluster).disclaim)
	case t.pinned() && t.held():
		return (*Cluster).unpin
	case t.depends() && !t.pinned():
		if t.lease.Held || !c.safelyParked(t.record, now) {
			return (*Cluster).park
		}
		return stepIf(t.carrier && c.needsNote(t, now), (*Cluster).note)
	case !t.held():
		return (*Cluster).hold
	case t.unsplit():
		if c.mayRun(t.job, now) && len(c.toSplit(t.job, c.ledger.split[int64(t.id)])) > 0 {
			return (*Cluster).split
		}
	case c.canStart(t, now):
		return (*Cluster).start
	}
	return stepIf(c.needsNote(t, now), (*Cluster).note)
}

// safelyParked reports whether a begin time, ours or the owner's, keeps a job from starting for a while.
func (c *Cluster) safelyParked(r *record, now time.Time) bool {
	if c.delayed(r) {
		now = now.Add(3 * time.Minute)
	}
	return r.raw.EligibleTime.Time().After(now)
}

// mayRun reports whether an array's begin time has come.
func (c *Cluster) mayRun(j *job, now time.Time) bool {
	return c.delayed(j.record) || !j.raw.EligibleTime.Time().After(now)
}

func (c *Cluster) canStart(t *turn, now time.Time) bool {
	p := t.want.Placement
	if p.IsZero() || t.seen.State != cluster.Waiting {
		return false
	}
	request := c.request(t.job, now)
	if c.obstacle(t.job, &request, now) != "" || !c.ledger.permits(request, p) {
		return false
	}
	if p.Partner != 0 {
		return c.pairCanStart(t, request)
	}
	return c.ledger.hasRoom(request, p)
}
