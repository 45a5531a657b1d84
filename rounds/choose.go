package rounds

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A winner is a bid for a new claim that the GPU counts admit.
type winner struct {
	applicant applicant
	rank      int
	// size orders the winners when they are placed.
	size int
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
	count := gpuCount{draft: d, finder: f, fixed: d.fixed, within: map[*placement.Region][]int{}, left: make([]int, len(d.nodes.Types()))}
	for t := range count.left {
		count.left[t] = d.nodes.Room(t)
	}
	cutoffs = map[int]float64{}
	for rank := range bids {
		b := &bids[rank]
		if slices.ContainsFunc(b.jobs(), (*job).chosen) {
			continue
		}
		var won bool
		if j := b.members[0]; b.claim != nil {
			if won = count.admitStay(b.claim); !won && j.cycle.deferred != nil {
				j.cycle.outbid, b = true, j.cycle.deferred
			}
		} else if !j.cycle.outbid && b.gainsNothing() {
			j.cycle.deferred = cmp.Or(j.cycle.deferred, b)
			continue
		}
		if b.claim == nil {
			if a, ok := count.admitNew(b); ok {
				outbid := slices.ContainsFunc(b.jobs(), func(j *job) bool { return j.cycle.outbid })
				won, winners = true, append(winners, winner{applicant: a, rank: rank, fallback: outbid})
			}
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
	d.lines.rewind()
	return winners, cutoffs
}

// A gpuCount is what the bids so far have left: of each type, and of the cap on fixed jobs.
type gpuCount struct {
	left  []int
	fixed allowance
	// within is like left, for the jobs that may use only a region. Without it they would use up the count of the other nodes.
	within map[*placement.Region][]int
	draft  *draft
	// finder sees a map without the open claims.
	finder *finder
}

// leftWithin returns the count for a job that may use only some nodes, or nil.
func (g *gpuCount) leftWithin(j *job, of offer) *int {
	if j.seen.Request.Nodes == nil || !j.option(of).spare {
		return nil
	}
	region := j.region(g.draft.nodes)
	if g.within[region] == nil {
		g.within[region] = make([]int, len(g.left))
		for _, p := range g.draft.nodes.Pools(region) {
			g.within[region][p.GPUType()] += p.Room()
		}
	}
	return &g.within[region][of.gpuType]
}

// stuck reports whether a round has ended at which the job finds no room even if all stop that may.
func (g *gpuCount) stuck(j *job) bool {
	if !j.cycle.probed && g.draft.clock.atRoundEnd {
		j.cycle.probed, j.cycle.stuck = true, !slices.ContainsFunc(j.spare, func(o offer) bool {
			return g.finder.findOnce(g.draft.applicant([]*job{j}, o), nearFullSpeed) != nil
		})
	}
	return j.cycle.stuck
}

// admitStay takes a claim's GPUs off the count, if there are enough.
func (g *gpuCount) admitStay(c *claim) bool {
	gpus := c.place.OpenFootprint()
	if c.cycle.gone || gpus > g.left[c.offer.gpuType] {
		return false
	}
	if within := g.leftWithin(c.members[0], c.offer); within != nil {
		if gpus > *within {
			return false
		}
		*within -= gpus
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
	within := g.leftWithin(j, b.offer)
	if within != nil && gpus > *within {
		j.cycle.shutOut = j.cycle.shutOut || g.stuck(j) || !g.draft.clock.atRoundEnd
		return a, false
	}
	if a, ok = g.draft.inTurn(g.draft.applicant(b.jobs(), b.offer), (*job).chosen, g.stuck); !ok {
		return a, false
	}
	j.cycle.shutOut = true // until it is placed
	if g.finder.findOnce(a, nearFullSpeed) == nil {
		return a, false
	}
	if within != nil {
		*within -= gpus
	}
	if g.left[t] -= gpus; j.standing.Fixed {
		g.fixed.gpus -= gpus
	}
	return a, true
}
