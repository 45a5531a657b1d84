package rounds

import (
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A claim is the GPUs of one job or one pair: held, or promised.
type claim struct {
	members []*job
	// placement has no Partner.
	placement cluster.Placement
	// offer has the type -1 if no node has ever shown it.
	offer offer
	// granted is when it was given, and revoked when its members were told to leave it, if they were.
	granted, revoked time.Time
	// ready is when its GPUs were first free for members that have not started.
	ready time.Time
	// taken is set once its members have run on it.
	taken bool
	// retried is set once a pair that landed on two GPUs has been let try again.
	retried bool
	// victims are the jobs that Slurm is to pre-empt for it, and that are still there.
	victims []cluster.JobID

	// place is the placement on the map locatedOn. Whole is false if that map lacks some of the nodes.
	place     placement.Place
	locatedOn *placement.Map
	whole     bool

	cycle claimCycle
}

// observedClaim returns a claim where the job is seen to be.
func observedClaim(j *job, types placement.Types, now time.Time) *claim {
	at := j.seen.Placement
	c := &claim{
		members:   []*job{j},
		placement: cluster.Placement{GPUType: at.GPUType, Slots: slices.Clone(at.Slots)},
		offer:     offer{gpuType: types.Number(at.GPUType)},
		granted:   now,
		ready:     now,
		taken:     j.seen.State != cluster.Starting,
	}
	for _, slot := range at.Slots {
		c.offer.gpus += slot.GPUs
	}
	if started := j.seen.Started; c.taken && !started.IsZero() && started.Before(now) {
		c.granted = started
	}
	return c
}

// newClaim returns a claim on slots that were found for an applicant.
func newClaim(a applicant, slots []placement.Slot, nodes *placement.Map, now *clock) *claim {
	slots = slices.Clone(slots)
	slices.SortFunc(slots, func(a, b placement.Slot) int { return strings.Compare(a.Pool.Node(), b.Pool.Node()) })
	at := cluster.Placement{GPUType: nodes.Types()[a.offer.gpuType], Slots: make([]cluster.Slot, len(slots))}
	for i, slot := range slots {
		at.Slots[i] = cluster.Slot{Node: slot.Pool.Node(), GPUs: slot.GPUs}
	}
	return &claim{
		members: slices.Clone(a.members), placement: at, offer: a.offer, granted: now.grantTime(), ready: now.now,
		place: placement.Place{Shape: a.shape, Slots: slots}, locatedOn: nodes, whole: true,
	}
}

// locate finds the claim's place on a map, unless it is known. The claim may be nil.
func (c *claim) locate(nodes *placement.Map) {
	if c == nil || c.locatedOn == nodes {
		return
	}
	c.locatedOn, c.offer.gpuType = nodes, nodes.Types().Number(c.placement.GPUType)
	if c.place.Shape = c.members[0].shapeOn(c); c.mode() == paired {
		c.place.Shape = placement.Pair(c.members[0].shape, c.members[1].shape)
	}
	c.place.Slots, c.whole = nodes.Locate(c.placement)
}

// known reports whether the claim's GPU type is, so that its members have an option for it.
func (c *claim) known() bool { return c.offer.gpuType >= 0 }

// isAt reports whether the claim, which may be nil, is on the GPUs of a placement.
func (c *claim) isAt(p cluster.Placement) bool {
	return c != nil && c.placement.GPUType == p.GPUType && slices.Equal(c.placement.Slots, p.Slots)
}

// isOn reports whether the claim, which may be nil, has GPUs on a node.
func (c *claim) isOn(node string) bool {
	return c != nil && slices.ContainsFunc(c.placement.Slots, func(s cluster.Slot) bool { return s.Node == node })
}

// firstOn returns the first of the claim's nodes that is among some, or nothing. The claim may be nil.
func (c *claim) firstOn(nodes map[string]string) string {
	if c != nil {
		for _, slot := range c.placement.Slots {
			if _, ok := nodes[slot.Node]; ok {
				return slot.Node
			}
		}
	}
	return ""
}

// partner returns the claim's other member, or nil.
func (c *claim) partner(j *job) *job {
	switch {
	case c.mode() == alone:
		return nil
	case c.members[0] == j:
		return c.members[1]
	}
	return c.members[0]
}

func (c *claim) mode() mode { return mode(len(c.members) - 1) }

// ledBy reports whether j stands for the claim, which may be nil, in a walk over all jobs.
func (c *claim) ledBy(j *job) bool { return c != nil && c.members[0] == j }

// fixedGPUs counts what the claim takes from the cap on fixed jobs.
func (c *claim) fixedGPUs() int {
	if slices.ContainsFunc(c.members, func(j *job) bool { return j.standing.Fixed }) {
		return c.place.Footprint()
	}
	return 0
}

// stoppableAt returns the earliest time at which the claim can be taken away.
// For one that cannot be, that is the end of the time limit, or far off.
func (c *claim) stoppableAt(now *clock) time.Time {
	at := c.granted.Add(c.members[0].minRun.fromGrant)
	for _, j := range c.members {
		var free time.Time
		switch {
		case !j.mayStop(now.round):
			free = now.now.Add(j.timeLeftAt(c.offer.gpus) + 2*slack)
		case !c.taken:
			free = now.now.Add(max(j.minRun.fromStart, 2*slack))
		case j.seen.Started.After(c.granted):
			free = j.seen.Started.Add(j.minRun.fromStart)
		default:
			free = c.granted.Add(j.minRun.fromStart)
		}
		if free.After(at) {
			at = free
		}
	}
	return at
}

// endsBy returns the end of the members' time limits, or a time far off.
func (c *claim) endsBy(now *clock) time.Time {
	var left time.Duration
	for _, j := range c.members {
		left = max(left, j.timeLeftAt(c.offer.gpus))
	}
	return now.now.Add(left + 2*slack)
}

// tier returns the highest of the members'.
func (c *claim) tier() int {
	return max(c.members[0].rank.Tier, c.members[len(c.members)-1].rank.Tier)
}

// freeAt returns the latest time by which a claim that is not open now can be had.
func (c *claim) freeAt(now *clock) time.Time {
	at := c.stoppableAt(now)
	if slices.ContainsFunc(c.members, func(j *job) bool { return !j.mayStop(now.round) }) {
		return at
	}
	return now.roundEndFrom(at)
}

func (c *claim) drop(j *job) bool {
	if c != nil {
		c.members = slices.DeleteFunc(c.members, func(m *job) bool { return m == j })
		c.locatedOn = nil
	}
	return c != nil
}
