package rounds

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A gate keeps the jobs of one cycle off the GPUs that rivals come first for.
type gate struct {
	rivals *rivals
	nodes  *placement.Map
	clock  *clock
	// idle holds the pools that had room when the cycle began.
	idle *placement.Region
	// These are shared by the waiting jobs that have equal keys.
	closed   map[gateKey]*placement.Region
	narrowed map[narrowedKey]*placement.Shape
}

// A gateKey is equal for waiting jobs to which the same pools are closed.
type gateKey struct {
	ahead, tier int
	// itself is set if the job is among the rivals.
	itself cluster.JobID
}

type narrowedKey struct {
	shape  *placement.Shape
	closed *placement.Region
}

func newGate(rs *rivals, nodes *placement.Map, now *clock) gate {
	g := gate{rivals: rs, nodes: nodes, clock: now, narrowed: map[narrowedKey]*placement.Shape{}}
	if len(rs.list) > 0 {
		g.idle, g.closed = nodes.NewRegion(), map[gateKey]*placement.Region{}
		for _, slot := range nodes.Idle() {
			g.idle.Add(slot.Pool)
		}
	}
	return g
}

// closedTo is that of the rivals, worked out once. The job must have some ahead of it.
func (g *gate) closedTo(j *job) *placement.Region {
	key := gateKey{ahead: j.rivalsAhead, tier: j.rank.Tier}
	if slices.ContainsFunc(g.rivals.aheadOf(j), func(r rival) bool { return r.id == j.id }) {
		key.itself = j.id
	}
	if g.closed[key] == nil {
		g.closed[key] = g.rivals.closedTo(j, g.nodes)
	}
	return g.closed[key]
}

// shuts reports whether rivals come first for all the GPUs of a type that a waiting job could use.
func (g *gate) shuts(j *job, gpuType int) bool {
	return j.rivalsAhead > 0 && j.region(g.nodes).WithinOn(g.closedTo(j), gpuType)
}

// narrow returns the shape for the pools that are open to the job.
func (g *gate) narrow(shape *placement.Shape, j *job) *placement.Shape {
	if j.rivalsAhead == 0 {
		return shape
	}
	if from := j.cycle.before; from != nil && from.taken {
		return shape.Only(func(p *placement.Pool) bool { return g.mayMove(j, from, shape.GPUs(), p) })
	}
	return g.keepOff(shape, g.closedTo(j))
}

// keepOff returns the shape for the pools outside a region. Equal calls get one shape, and so share their searches.
func (g *gate) keepOff(shape *placement.Shape, closed *placement.Region) *placement.Shape {
	key := narrowedKey{shape, closed}
	if g.narrowed[key] == nil {
		g.narrowed[key] = shape.Only(func(p *placement.Pool) bool { return !key.closed.Has(p) })
	}
	return g.narrowed[key]
}

// mayMove reports whether a running job may go to a pool, at some size. It has GPUs already,
// so it passes nobody, unless it takes those that Slurm is gathering for a rival.
// For one that has no planned start, those may be any that are idle.
func (g *gate) mayMove(j *job, from *claim, gpus int, p *placement.Pool) bool {
	if g.rivals.refuse(j, p) {
		return false
	}
	return from.isOn(p.Node()) || !slices.ContainsFunc(g.rivals.aheadOf(j), func(r rival) bool {
		return r.usable.Has(p) && (g.rivals.planned.delayedBy(j, gpus, p.Node(), g.clock) || !r.planned && g.idle.Has(p))
	})
}

// barsSwap reports whether a job would be stopped for nothing if one that runs elsewhere took
// its GPUs, since it may not have those that the other leaves. From is nil for a job that waits.
func (g *gate) barsSwap(from, displaced *claim) bool {
	if len(g.rivals.list) == 0 || from == nil || !from.taken || from.tier() > displaced.tier() {
		return false
	}
	return slices.ContainsFunc(displaced.members, func(j *job) bool {
		return j.claim == displaced && slices.ContainsFunc(from.place.Slots, func(s placement.Slot) bool { return !g.mayMove(j, displaced, displaced.offer.gpus, s.Pool) })
	})
}
