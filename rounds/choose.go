package rounds

import "slices"

// A winner is a bid for a new claim that the GPU counts admit.
type winner struct {
	applicant applicant
	rank      int
	// fallback is set if its members only want it in case they lose their claims.
	fallback bool
}

// choose walks down the ranking and admits each bid that the count of GPUs
// allows. At the end of a round it also returns the lowest score that won each type.
func choose(d *draft, f *finder, bids []bid) (winners []winner, cutoffs map[int]float64) {
	for _, c := range d.claims {
		if c.cycle.open {
			d.nodes.Vacate(&c.place)
		}
	}
	count := gpuCount{finder: f, fixed: d.fixed, left: make([]int, len(d.nodes.Types()))}
	for t := range count.left {
		count.left[t] = d.nodes.Room(t)
	}
	cutoffs = map[int]float64{}
	for rank := range bids {
		b := &bids[rank]
		if slices.ContainsFunc(b.jobs(), func(j *job) bool { return j.cycle.chosen }) {
			continue
		}
		var won bool
		if b.claim != nil {
			won = count.admitStay(b.claim)
		} else if a, ok := count.admitNew(b); ok {
			outbid := slices.ContainsFunc(b.jobs(), func(j *job) bool { return j.cycle.outbid })
			won, winners = true, append(winners, winner{applicant: a, rank: rank, fallback: outbid})
		}
		for _, j := range b.jobs() {
			j.cycle.chosen, j.cycle.outbid = won, j.cycle.outbid || !won && b.claim != nil
		}
		if won && d.clock.atRoundEnd && !b.urgent() {
			cutoffs[b.offer.gpuType] = b.score
		}
	}
	for _, c := range d.claims {
		if !c.cycle.gone {
			d.nodes.Occupy(&c.place)
		}
	}
	return winners, cutoffs
}

// A gpuCount is what the bids so far have left: of each type, and of the cap on fixed jobs.
type gpuCount struct {
	left  []int
	fixed allowance
	// finder sees a map without the open claims.
	finder *finder
}

// admitStay takes a claim's GPUs off the count, if there are enough.
func (g *gpuCount) admitStay(c *claim) bool {
	gpus := c.place.OpenFootprint()
	if c.cycle.gone || gpus > g.left[c.offer.gpuType] {
		return false
	}
	g.left[c.offer.gpuType] -= gpus
	return true
}

// admitNew takes a bid's GPUs off the count, if there are enough and some nodes could hold them.
func (g *gpuCount) admitNew(b *bid) (a applicant, ok bool) {
	j, t := b.members[0], b.offer.gpuType
	if !g.fixed.covers(j) {
		g.fixed.refuse(j)
		return a, false
	}
	gpus := b.footprint
	if gpus > g.left[t] {
		// It is merely outbid if there would be room without the bids above it.
		j.cycle.shutOut = j.cycle.shutOut || gpus > g.finder.nodes.Room(t)
		return a, false
	}
	j.cycle.shutOut = true // until it is placed
	if a = newApplicant(b.jobs(), b.offer); g.finder.findOnce(a, nearFullSpeed) == nil {
		return a, false
	}
	if g.left[t] -= gpus; j.standing.Fixed {
		g.fixed.gpus -= gpus
	}
	return a, true
}
