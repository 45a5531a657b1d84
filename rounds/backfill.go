package rounds

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A backfillReservation keeps GPUs for a job that does not find enough of them
// free at once, as happens among fixed jobs.
type backfillReservation struct {
	owner *job
	offer offer
	// claim is the place kept for it, which will be clear by until. Both are
	// worked out afresh in each cycle; until never slips, as nothing that
	// would outlast it is let in.
	claim *claim
	until time.Time
	// afterFixed is set if that is when a job ends that cannot be stopped. No turn would then bring it sooner.
	afterFixed bool
	// inLine is set if the owner merely comes first in a line. The reservation then
	// lasts one cycle, binds only the jobs behind it, and displaces nobody.
	inLine bool
	// byCredit is set if it must then also outbid a job that is in its way.
	byCredit bool
}

// binds reports whether some jobs must keep off the reserved GPUs, unless they leave in time.
func (r *backfillReservation) binds(members []*job) bool {
	return !r.owner.placed() && slices.ContainsFunc(members, func(j *job) bool {
		if r.inLine {
			return ahead(r.owner, j)
		}
		return j != r.owner && !ahead(j, r.owner)
	})
}

// admits reports whether jobs that started now would be gone by the time that is reserved.
func (r *backfillReservation) admits(a applicant, now *clock) bool {
	if j := a.members[0]; r.byCredit && j.mayStop(now.round) && j.rank.Tier == r.owner.rank.Tier {
		return true // it is only one more to outbid
	}
	free := (&claim{members: a.members, offer: a.offer, granted: now.grantTime()}).freeAt(now)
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
// A fixed job that waits for fixed jobs to end has them kept at once, as under Slurm.
const roundsToReserve = 2

// backfillReservations has at most one entry for each job.
type backfillReservations []*backfillReservation

// of returns the job's reservation, or nil.
func (rs backfillReservations) of(j *job) *backfillReservation {
	for _, r := range rs {
		if r.owner == j {
			return r
		}
	}
	return nil
}

// keepFrom reports whether GPUs that a job could use are being kept for an owner that passes a test.
// One reservation at a time is enough for them: each more leaves more GPUs idle, and serves its owner hardly sooner.
func (rs backfillReservations) keepFrom(j *job, nodes *placement.Map, counts func(*backfillReservation) bool) bool {
	return slices.ContainsFunc(rs, func(r *backfillReservation) bool {
		return r.owner != j && !r.owner.placed() && counts(r) && j.region(nodes).Has(r.claim.place.Slots[0].Pool)
	})
}

// offersFor returns those on which GPUs may be kept for a job that has bid for one. A fixed job starts only
// once, so it has no turns to make up on any type, and is best served where room comes first.
func offersFor(j *job, bidFor offer) []offer {
	if j.standing.Fixed && j.option(bidFor).spare {
		return j.spare
	}
	return []offer{bidFor}
}

// make looks at the first waiting job of each type. It gets a reservation if
// GPUs keep coming free that are of no use to it. An owner that is now behind another job loses its own.
func (rs *backfillReservations) make(d *draft, bids []bid, overdueScore float64) {
	*rs = slices.DeleteFunc(*rs, func(r *backfillReservation) bool {
		return r.owner.placed() || !r.inLine && d.holdUp(r.owner, r.offer)
	})
	led := make([]bool, len(d.nodes.Types()))
	for rank := range bids {
		b := &bids[rank]
		j, t := b.members[0], b.offer.gpuType
		if led[t] || b.members[1] != nil || b.claim != nil || j.cycle.capped || j.placed() || d.gate.shuts(j, t) || d.holdUp(j, b.offer) {
			continue
		}
		led[t] = true
		amongFixed := d.unfixed[t] < d.nodes.Size(t)
		overdue := b.score > overdueScore || (amongFixed || j.rank.Tier > d.lines.census.lowestTier) && b.score > 0
		if !overdue || !j.cycle.shutOut {
			continue
		}
		wait := &j.backfill
		wait.overtaken = wait.overtaken || d.granted[t] || d.nodes.Room(t) > 0
		if d.clock.atRoundEnd && !j.cycle.counted {
			wait.passedOver, j.cycle.counted = wait.passedOver+1, true
		}
		has, due := rs.of(j), j.interactive() || wait.passedOver >= roundsToReserve
		mayBeDue := due || amongFixed && j.standing.Fixed
		if !wait.overtaken || !mayBeDue || has != nil && !has.inLine ||
			rs.keepFrom(j, d.nodes, func(r *backfillReservation) bool { return !r.inLine && (j.standing.Fixed || r.offer.gpuType == t) }) {
			continue
		}
		if r := earliestPlace(d, d.nextFor(j, offersFor(j, b.offer))); r != nil && (due || r.afterFixed) {
			*rs = append(slices.DeleteFunc(*rs, func(r *backfillReservation) bool { return r == has }), r)
		}
	}
}

// serve places each owner whose place can be cleared now, and marks the place of the others.
func (rs *backfillReservations) serve(d *draft) {
	before := *rs
	*rs = nil
	for _, r := range before {
		j := r.owner
		if r.inLine || !j.eligible() || j.claim != nil || !j.mayTake(r.offer) || !j.wanted() {
			continue
		}
		if !d.fixed.covers(j) {
			d.fixed.refuse(j)
			continue
		}
		if d.unseen != nil { // The place is worked out afresh when all the jobs in its way are in view.
			if !d.grantIfFree(j, offersFor(j, r.offer)) {
				*rs = append(*rs, r)
			}
			continue
		}
		of := r.offer
		if choices := d.nextFor(j, offersFor(j, of)); len(choices) > 1 {
			of = cmp.Or(earliestPlace(d, choices), r).offer
		}
		a, inTurn := d.next([]*job{j}, of)
		v := vacateFor(d, a)
		switch {
		case v.slots == nil:
		case d.clock.due(v.until) && inTurn:
			d.grant(a, v.slots)
		default:
			*rs = append(*rs, v.reservation(d, a))
		}
		v.undo(d, j.claim)
	}
}

// grantIfFree gives a job the first of some offers whose GPUs are free, reserved or not, and reports whether there was one.
func (d *draft) grantIfFree(j *job, offers []offer) bool {
	for _, a := range d.nextFor(j, offers) {
		if slots := a.findIn(d.nodes, nearFullSpeed); slots != nil {
			d.grant(a, slots)
			return true
		}
	}
	return false
}

// keepInLine keeps the place that will be clear first for a job that has found none and has others behind it,
// unless GPUs that it could use are being kept already. Hopeless holds the shapes for which there is no place.
func (rs *backfillReservations) keepInLine(d *draft, j *job, hopeless map[*placement.Shape]bool) {
	if !d.lines.leads(j) || j.cycle.capped || rs.of(j) != nil ||
		rs.keepFrom(j, d.nodes, func(r *backfillReservation) bool { return !ahead(j, r.owner) }) {
		return
	}
	search := d.gate.narrow(j.shape, j)
	if hopeless[search] {
		return
	}
	var choices []applicant
	for _, spare := range j.spare {
		choices = append(choices, d.applicant([]*job{j}, spare))
	}
	first := earliestPlace(d, choices)
	if hopeless[search] = first == nil; first != nil {
		first.inLine, first.byCredit = true, first.claim.overlapsStoppable(d)
		*rs = append(*rs, first)
	}
}

// nextFor returns the job as an applicant for each of some offers for which it is next in line.
func (d *draft) nextFor(j *job, offers []offer) (choices []applicant) {
	for _, of := range offers {
		if a, ok := d.next([]*job{j}, of); ok {
			choices = append(choices, a)
		}
	}
	return choices
}

// earliestPlace returns a reservation of the place that can be cleared first for any of some
// choices, or nil if none can. On a tie the first choice wins.
func earliestPlace(d *draft, choices []applicant) (first *backfillReservation) {
	for _, a := range choices {
		v := vacateFor(d, a)
		if v.slots != nil && (first == nil || v.until.Before(first.until)) {
			first = v.reservation(d, a)
		}
		v.undo(d, nil)
	}
	return first
}
