package rounds

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A backfillReservation keeps GPUs for a job that never finds enough of them
// free at once, as happens among fixed jobs.
type backfillReservation struct {
	// owner is nil if nothing is reserved.
	owner *job
	offer offer
	// claim is the place kept for it, which will be clear by until. Both are
	// worked out afresh in each cycle; until never slips, as nothing that
	// would outlast it is let in.
	claim *claim
	until time.Time
}

// admits reports whether jobs that started now would be gone by the time that is reserved.
func (r *backfillReservation) admits(members []*job, now *clock) bool {
	if members[0].interactive() {
		return true
	}
	free := (&claim{members: members, granted: now.grantTime()}).freeAt(now)
	return !free.After(r.until) && free.Sub(now.now) < forever
}

// A backfillWait is a job's progress towards a backfill reservation.
type backfillWait struct {
	// passedOver counts the round ends at which it led a queue and found no room.
	passedOver int
	// overtaken is set once there was room meanwhile that only others could use.
	overtaken bool
}

// roundsToReserve is how many round ends a job waits in vain before GPUs are kept for it.
const roundsToReserve = 2

// backfillReservations has one entry for each GPU type.
type backfillReservations []backfillReservation

// begin returns the reservations for a new cycle: with their owners, but no places yet.
func (rs backfillReservations) begin(types int) backfillReservations {
	for t := range rs {
		rs[t].claim = nil
	}
	return append(rs, make(backfillReservations, types-len(rs))...)
}

// of returns the job's reservation, or nil.
func (rs backfillReservations) of(j *job) *backfillReservation {
	for t := range rs {
		if rs[t].owner == j {
			return &rs[t]
		}
	}
	return nil
}

// make looks at the first waiting job of each type. It gets a reservation if
// GPUs keep coming free that are of no use to it.
func (rs backfillReservations) make(d *draft, bids []bid, overdueScore float64) {
	led := make([]bool, len(rs))
	for rank := range bids {
		b := &bids[rank]
		j, t := b.members[0], b.offer.gpuType
		if led[t] || b.members[1] != nil || b.claim != nil || j.cycle.capped || j.placed() {
			continue
		}
		led[t] = true
		amongFixed := d.unfixed[t] < d.nodes.Size(t)
		if overdue := b.score > overdueScore || amongFixed && b.score > 0; !overdue || !j.cycle.shutOut {
			continue
		}
		wait := &j.backfill
		wait.overtaken = wait.overtaken || d.granted[t] || d.nodes.Room(t) > 0
		if d.clock.atRoundEnd && !j.cycle.counted {
			wait.passedOver, j.cycle.counted = wait.passedOver+1, true
		}
		if wait.overtaken && (j.interactive() || wait.passedOver >= roundsToReserve) && rs[t].owner == nil && rs.of(j) == nil {
			rs[t] = backfillReservation{owner: j, offer: b.offer}
		}
	}
}

// serve places each owner whose place can be cleared now, and marks the place of the others.
func (rs backfillReservations) serve(d *draft) {
	for t := range rs {
		j, of := rs[t].owner, rs[t].offer
		rs[t] = backfillReservation{}
		if j == nil || !j.eligible() || j.claim != nil || j.option(of).best == 0 || !j.wanted() {
			continue
		}
		if !d.fixed.covers(j) {
			d.fixed.refuse(j)
			continue
		}
		a := newApplicant([]*job{j}, of)
		slots, vacated, until := vacateFor(d, a)
		switch {
		case slots == nil:
		case d.clock.due(until):
			d.grant(a, slots)
		default:
			rs[t] = backfillReservation{owner: j, offer: a.offer, claim: newClaim(a, slots, d.nodes, d.clock), until: until}
		}
		for _, c := range slices.Backward(vacated) {
			if j.claim == nil || !c.cycle.open || c.place.Free() {
				d.nodes.Occupy(&c.place)
			} else {
				d.giveUp(c)
			}
		}
	}
}

// vacateFor vacates claims in the order in which they can be had, until the
// applicant fits. It returns its slots, those claims, and when the last of them is free.
func vacateFor(d *draft, a applicant) (slots []placement.Slot, vacated []*claim, until time.Time) {
	until, slots = d.clock.now, a.findIn(d.nodes, nearFullSpeed)
	for _, o := range obstacles(d, a.offer.gpuType) {
		if slots != nil {
			break
		}
		d.nodes.Vacate(&o.claim.place)
		vacated, until = append(vacated, o.claim), o.free
		slots = a.findIn(d.nodes, nearFullSpeed)
	}
	return slots, vacated, until
}

// An obstacle is a claim, and when it can be had.
type obstacle struct {
	claim *claim
	free  time.Time
}

// obstacles lists the claims on nodes that have a GPU type, the first to be free first.
func obstacles(d *draft, gpuType int) (list []obstacle) {
	// endless counts, by pool, the GPUs that will be free at no known time.
	endless := map[*placement.Pool]int{}
	for _, c := range d.claims {
		if !c.place.Occupied() || !slices.ContainsFunc(c.place.Slots, func(s placement.Slot) bool { return s.Pool.NodeHas(gpuType) }) {
			continue
		}
		o := obstacle{c, d.clock.now}
		if !c.cycle.open {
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
