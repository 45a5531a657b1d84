package rounds

import "github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"

// An applicant is a job, or a pair, that looks for a place for an offer.
type applicant struct {
	members []*job
	offer   offer
	shape   *placement.Shape
}

func newApplicant(members []*job, of offer) applicant {
	o := members[0].option(of)
	a := applicant{members: members, offer: o.offer, shape: o.shape}
	if len(members) == 2 {
		a.shape = placement.Pair(o.shape, members[1].option(of).shape)
	}
	return a
}

// A finder looks for free slots during one cycle.
type finder struct {
	nodes    *placement.Map
	clock    *clock
	reserved backfillReservations
	// failed remembers what was found not to fit. That holds only while the map fills up.
	failed map[searchKey]bool
}

// A searchKey is equal for searches that are bound to have the same result.
type searchKey struct {
	shape   *placement.Shape
	gpuType int
	// job is set if the search depends on its speeds or its time limit.
	job   *job
	least standard
}

func (f *finder) keyOf(a applicant, least standard) searchKey {
	j, t := a.members[0], a.offer.gpuType
	choosy := a.shape.MayBeSpread() && (j.profile.gradientBytes > 0 || j.option(a.offer).speed.Spread > 0)
	if r := &f.reserved[t]; choosy || r.claim != nil && r.admits(a.members, f.clock) {
		return searchKey{a.shape, t, j, least}
	}
	return searchKey{shape: a.shape, gpuType: t, least: max(least, nearFullSpeed)}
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
	r := &f.reserved[a.offer.gpuType]
	if r.claim == nil {
		return a.findIn(f.nodes, least)
	}
	f.nodes.Occupy(&r.claim.place)
	slots := a.findIn(f.nodes, least)
	f.nodes.Vacate(&r.claim.place)
	if slots == nil && r.admits(a.members, f.clock) {
		slots = a.findIn(f.nodes, least)
	}
	return slots
}

// findIn pays no heed to backfill reservations.
func (a applicant) findIn(nodes *placement.Map, least standard) []placement.Slot {
	return nodes.Find(a.shape, a.offer.gpuType, func(r placement.Reach) bool { return accepts(a.members[0], a.offer, r, least) })
}
