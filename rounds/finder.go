package rounds

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// An applicant is a job, or a pair, that looks for a place for an offer.
type applicant struct {
	members []*job
	offer   offer
	// search is the shape for the pools that are open to it.
	shape, search *placement.Shape
}

// applicant returns one that keeps off the GPUs that rivals come first for.
func (d *draft) applicant(members []*job, of offer) applicant {
	a := newApplicant(members, of)
	for _, j := range members {
		a.search = d.gate.narrow(a.search, j)
	}
	return a
}

func newApplicant(members []*job, of offer) applicant {
	o := members[0].option(of)
	a := applicant{members: members, offer: o.offer, shape: o.shape}
	if len(members) == 2 {
		a.shape = placement.Pair(o.shape, members[1].option(of).shape)
	}
	a.search = a.shape
	return a
}

// A finder looks for free slots during one cycle.
type finder struct {
	nodes    *placement.Map
	clock    *clock
	reserved *backfillReservations
	// failed remembers what was found not to fit. That holds only while the map fills up.
	failed map[searchKey]bool
}

// A searchKey is equal for searches that are bound to have the same result.
type searchKey struct {
	shape   *placement.Shape
	gpuType int
	// job is set if the search depends on its speeds or its time limit.
	job        *job
	least      standard
	preempting bool
}

func (f *finder) keyOf(a applicant, least standard) searchKey {
	j, t := a.members[0], a.offer.gpuType
	choosy := a.shape.MayBeSpread() && (j.profile.gradientBytes > 0 || j.option(a.offer).speed.Spread > 0)
	exempt := slices.ContainsFunc(*f.reserved, func(r *backfillReservation) bool {
		return r.offer.gpuType == t && (!r.binds(a.members) || r.admits(a, f.clock))
	})
	if choosy || exempt {
		return searchKey{shape: a.search, gpuType: t, job: j, least: least}
	}
	return searchKey{shape: a.search, gpuType: t, least: max(least, nearFullSpeed)}
}

// forgetFailures must follow the freeing of any GPUs that were taken when a search failed.
func (f *finder) forgetFailures() { clear(f.failed) }

// findOnce is find, but does not repeat a search that has failed.
func (f *finder) findOnce(a applicant, least standard) []placement.Slot {
	key := f.keyOf(a, least)
	if f.failed[key] {
		return nil
	}
	slots := f.find(a, least)
	if slots == nil {
		f.failed[key] = true
	}
	return slots
}

// find returns free slots that meet a standard, or nil. It uses reserved GPUs
// last, and only if the applicant will be gone in time.
func (f *finder) find(a applicant, least standard) []placement.Slot {
	slots, kept := f.findBeside(a, least, func(r *backfillReservation) bool { return r.owner != a.members[0] && !r.owner.placed() })
	if slots != nil || !kept {
		return slots
	}
	slots, _ = f.findBeside(a, least, func(r *backfillReservation) bool { return r.binds(a.members) && !r.admits(a, f.clock) })
	return slots
}

// findBeside keeps off some of the reservations, and reports whether there were any.
func (f *finder) findBeside(a applicant, least standard, keeps func(*backfillReservation) bool) (slots []placement.Slot, kept bool) {
	for _, r := range *f.reserved {
		if r.offer.gpuType == a.offer.gpuType && keeps(r) {
			f.nodes.Occupy(&r.claim.place)
			kept = true
		}
	}
	slots = a.findIn(f.nodes, least)
	for _, r := range *f.reserved {
		f.nodes.Vacate(&r.claim.place)
	}
	return slots, kept
}

// findIn pays no heed to backfill reservations.
func (a applicant) findIn(nodes *placement.Map, least standard) []placement.Slot {
	return nodes.Find(a.search, a.offer.gpuType, func(r placement.Reach) bool { return accepts(a.members[0], a.offer, r, least) })
}
