package lp

import (
	"cmp"
	"math"
	"slices"
)

// setWorth gives a group, and its columns, the mean worth of its jobs.
func (p *paired) setWorth(g *group) {
	if p.worth == nil {
		return
	}
	first, above := p.worth[g.classes[0]], 0.0
	for _, c := range g.classes {
		above += float64(p.classes[c].Count) * (p.worth[c] - first)
	}
	g.worth = first + above/float64(g.Count)
	for _, i := range g.columns {
		p.program.SetGain(i, p.gain(p.columns[i]))
	}
}

// worthRange is how far the worth of a group's jobs lies below and above the mean, and their mean speed.
type worthRange struct{ below, above, speed float64 }

// splitByWorth halves each group that has a job which would gain, at the last
// duals, from another speed than the group's. It reports whether there was any.
//
// Jobs of a kind whose worths are close mostly belong at the same speed. So the
// program grows with the logarithm of the jobs, even if no two are worth the same.
func (p *paired) splitByWorth() (split bool) {
	ranges := make([]worthRange, len(p.all))
	for _, g := range p.all {
		r := &ranges[g.number]
		r.below, r.above = math.Inf(1), math.Inf(-1)
		for _, c := range g.classes {
			r.below, r.above = min(r.below, p.worth[c]-g.worth), max(r.above, p.worth[c]-g.worth)
		}
		for _, s := range p.segments(g) {
			r.speed += s.speed * s.time / float64(g.Count)
		}
	}
	// The job of most worth bids most for a higher speed, and that of least for a lower.
	keenest := func(g *group, speed float64) float64 {
		r := ranges[g.number]
		return p.bid(g, speed) + max(r.below*(speed-r.speed), r.above*(speed-r.speed))
	}
	gains := make([]float64, len(p.all))
	p.eachOffer(keenest, func(g *group, o offer) { gains[g.number] = max(gains[g.number], o.gain) })
	for _, g := range p.all[:len(ranges)] {
		gain := max(gains[g.number], keenest(g, 0))
		for t, speed := range g.Speed {
			gain = max(gain, keenest(g, speed)-p.rent(g, t))
		}
		if r := ranges[g.number]; r.below < r.above && gain > 2*lpTolerance {
			byWorth := slices.SortedStableFunc(slices.Values(g.classes), func(a, b int) int { return cmp.Compare(p.worth[a], p.worth[b]) })
			p.splitOff(byWorth[len(byWorth)/2:])
			split = true
		}
	}
	return split
}
