package lp

import "math"

// bid is the most that a group would pay, at the last duals, for a unit of time at a speed.
func (p *paired) bid(g *group, speed float64) float64 {
	duals := p.solution.Duals
	bid := g.worth*speed - duals[g.timeRow]
	for _, row := range g.thresholds {
		if row.speed >= speed {
			break
		}
		bid -= duals[row.index] * (speed - row.speed) / g.top
	}
	return bid
}

// rent is what a unit of time on a type costs a job of a group, or a pair of its size.
func (p *paired) rent(g *group, gpu int) float64 {
	price := p.solution.Duals[gpu]
	if p.fee != nil {
		price += p.fee[gpu]
	}
	return price * float64(g.GPUs)
}

// offer is a group's place in a pair, and what the pair gains with the best partner.
type offer struct {
	pairing, side, gpu int
	gain               float64
}

// bidder is a group with its bid for one side of a pairing.
type bidder struct {
	*group
	bid float64
}

// bidding is what a group would pay for a unit of time at a speed.
type bidding func(g *group, speed float64) float64

func (p *paired) bidders(bid bidding, o offer, side int, bidders []bidder) []bidder {
	pairing := &p.pairings[o.pairing]
	for _, kind := range pairing.Sides[side] {
		for _, g := range p.groups[kind] {
			bidders = append(bidders, bidder{g, bid(g, pairing.Speed[side][o.gpu])})
		}
	}
	return bidders
}

// eachOffer visits every place in a pair. The best partner is the same for a
// whole side, so this takes time in proportion to the groups, not to their pairs.
func (p *paired) eachOffer(bid bidding, visit func(g *group, o offer)) {
	var sides [2][]bidder
	for i := range p.pairings {
		for t, speed := range p.pairings[i].Speed[0] {
			if speed == 0 {
				continue
			}
			o := offer{pairing: i, gpu: t}
			sides = [2][]bidder{p.bidders(bid, o, 0, sides[0][:0]), p.bidders(bid, o, 1, sides[1][:0])}
			rent := p.rent(sides[0][0].group, t)
			for o.side = range sides {
				best, second := bestTwo(sides[1-o.side])
				for _, b := range sides[o.side] {
					if o.gain = b.bid + best.bid - rent; b.group == best.group && b.Count == 1 {
						o.gain = b.bid + second.bid - rent
					}
					visit(b.group, o)
				}
			}
		}
	}
}

func bestTwo(bidders []bidder) (best, second bidder) {
	best.bid, second.bid = math.Inf(-1), math.Inf(-1)
	for _, b := range bidders {
		if b.bid > best.bid {
			best, second = b, best
		} else if b.bid > second.bid {
			second = b
		}
	}
	return best, second
}

func (p *paired) addLikelyPairs() {
	for i, pairing := range p.pairings {
		a, b := p.groups[pairing.Sides[0][0]][0], p.groups[pairing.Sides[1][0]][0]
		for t, speed := range pairing.Speed[0] {
			if pairing.Likely && speed > 0 && (a != b || a.Count > 1) {
				p.addColumn(column{[2]*group{a, b}, i, t})
			}
		}
	}
}

// addPairs gives each group the pair that would gain most on each type, and
// reports whether the program has grown.
func (p *paired) addPairs() (grown bool) {
	types := len(p.capacity)
	best := make([]offer, len(p.all)*types)
	p.eachOffer(p.bid, func(g *group, o offer) {
		if b := &best[g.number*types+o.gpu]; o.gain > max(b.gain, 2*lpTolerance) {
			*b = o
		}
	})
	for i, o := range best {
		if o.gain > 0 && p.addPair(p.all[i/types], o) {
			grown = true
		}
	}
	return grown
}

// addPair finds a partner for an offer. If all took the very best, its time
// would run out at once, so they rotate among the good ones.
func (p *paired) addPair(g *group, o offer) bool {
	pairing := &p.pairings[o.pairing]
	own := p.bid(g, pairing.Speed[o.side][o.gpu]) - p.rent(g, o.gpu)
	partners := p.bidders(p.bid, o, 1-o.side, nil)
	p.turn++
	for i := range partners {
		partner := partners[(p.turn+i)%len(partners)]
		if (partner.group == g && g.Count == 1) || own+partner.bid < 0.9*o.gain {
			continue
		}
		v := column{pairing: o.pairing, gpu: o.gpu}
		v.groups[o.side], v.groups[1-o.side] = g, partner.group
		if pairing.Sides[0][0] == pairing.Sides[1][0] && v.groups[0].number > v.groups[1].number {
			v.groups[0], v.groups[1] = v.groups[1], v.groups[0]
		}
		if p.addColumn(v) {
			return true
		}
	}
	return false
}

// fastestForFree returns, by group, the highest speed that is worth its rent at
// the last duals and is not above a threshold with a price.
func (p *paired) fastestForFree() []float64 {
	const loss = 1e-6
	// A small price may be rounding, and a later stage can still freeze its class. It counts once the stages stall.
	priced := 1e-3
	if p.eased > 100*leastEase {
		priced = 1e-7
	}
	limit, fastest := make([]float64, len(p.all)), make([]float64, len(p.all))
	consider := func(g *group, speed, gain float64) {
		if gain > -loss && speed <= limit[g.number] {
			fastest[g.number] = max(fastest[g.number], speed)
		}
	}
	for _, g := range p.all {
		limit[g.number] = g.top
		for _, row := range g.thresholds {
			if -p.solution.Duals[row.index] > priced {
				limit[g.number] = min(limit[g.number], row.speed)
			}
		}
		for t, speed := range g.Speed {
			consider(g, speed, p.bid(g, speed)-p.rent(g, t))
		}
	}
	p.eachOffer(p.bid, func(g *group, o offer) { consider(g, p.pairings[o.pairing].Speed[o.side][o.gpu], o.gain) })
	return fastest
}
