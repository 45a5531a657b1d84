package rounds

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A vacancy is the room that was made for an applicant on the map.
type vacancy struct {
	// slots is nil if there is none even so.
	slots []placement.Slot
	// until is when the last of the claims that were vacated is free.
	until   time.Time
	claims  []*claim
	victims []*victim
}

// vacateFor vacates what the applicant may pre-empt, and then claims in the order in which they can be had, until it fits.
func vacateFor(d *draft, a applicant) vacancy {
	v := vacancy{until: d.clock.now, slots: a.findIn(d.nodes, nearFullSpeed)}
	if v.slots != nil {
		return v
	}
	if v.victims = d.victimsFor(a.members[0], a.offer.gpuType); len(v.victims) > 0 {
		for _, victim := range v.victims {
			d.nodes.Vacate(victim.place)
		}
		v.slots = a.findIn(d.nodes, nearFullSpeed)
	}
	for _, o := range obstacles(d, a) {
		if v.slots != nil {
			break
		}
		d.nodes.Vacate(&o.claim.place)
		v.claims, v.until = append(v.claims, o.claim), o.free
		v.slots = a.findIn(d.nodes, nearFullSpeed)
	}
	return v
}

func (v *vacancy) reservation(d *draft, a applicant) *backfillReservation {
	return &backfillReservation{
		owner: a.members[0], offer: a.offer, claim: newClaim(a, v.slots, d.nodes, d.clock), until: v.until,
		afterFixed: len(v.claims) > 0 && v.claims[len(v.claims)-1].fixedGPUs() > 0,
	}
}

// undo puts back what was vacated, except the claims in the way of one that was granted, which may be nil.
func (v *vacancy) undo(d *draft, granted *claim) {
	for _, c := range slices.Backward(v.claims) {
		if granted == nil || !c.cycle.open || c.place.Free() {
			d.nodes.Occupy(&c.place)
		} else {
			d.giveUp(c)
		}
	}
	d.reinstate(v.victims, granted, granted != nil)
}

// An obstacle is a claim, and when it can be had.
type obstacle struct {
	claim *claim
	free  time.Time
}

// obstacles lists the claims on nodes that have the applicant's GPU type, the first to be free first.
func obstacles(d *draft, a applicant) (list []obstacle) {
	// endless counts, by pool, the GPUs that will be free at no known time.
	endless := map[*placement.Pool]int{}
	for _, c := range append(d.unseen.on(a.offer.gpuType), d.claims...) {
		if !c.place.Occupied() || !c.place.NodesHave(a.offer.gpuType) {
			continue
		}
		o := obstacle{c, d.clock.now}
		if c.tier() > a.members[0].rank.Tier {
			o.free = c.endsBy(d.clock)
		} else if !c.cycle.open {
			o.free = c.freeAt(d.clock)
		}
		if o.free.Sub(d.clock.now) >= forever {
			for _, slot := range c.place.Slots {
				endless[slot.Pool] += slot.GPUs
			}
		}
		list = append(list, o)
	}
	// Among claims that are free at the same time, or at no known time, the node
	// with most room drains first. Backfill must not change which that is.
	slices.SortStableFunc(list, func(a, b obstacle) int {
		p, q := a.claim.place.Slots[0].Pool, b.claim.place.Slots[0].Pool
		return cmp.Or(a.free.Compare(b.free), cmp.Compare(q.Size()-endless[q], p.Size()-endless[p]),
			cmp.Compare(p.Order(), q.Order()), cmp.Compare(b.claim.cycle.rank, a.claim.cycle.rank))
	})
	return list
}

// overlapsStoppable reports whether a job that can be stopped has GPUs on any of the claim's nodes.
func (c *claim) overlapsStoppable(d *draft) bool {
	return slices.ContainsFunc(d.claims, func(other *claim) bool {
		return other.place.Occupied() && other.members[0].mayStop(d.clock.round) &&
			slices.ContainsFunc(other.placement.Slots, func(s cluster.Slot) bool { return c.isOn(s.Node) })
	})
}
