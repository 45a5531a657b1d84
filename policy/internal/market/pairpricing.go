package market

import "math"

// bid is the most that a class would pay, at the given duals, for a unit of time at a speed.
func (p *paired) bid(class int, speed float64, duals []float64) float64 {
	return (p.worth[class]-duals[p.speedRow(class)]/p.top[class])*speed - duals[p.timeRow(class)]
}

// rent is what a unit of time on a type costs a class, or a pair of its size.
func (p *paired) rent(class, gpu int, duals []float64) float64 {
	return (duals[gpu] + p.fee[gpu]) * float64(p.classes[class].GPUs)
}

// offer is a class's place in a pair, and what the pair gains with the best partner.
type offer struct {
	pairing, side, gpu int
	gain               float64
}

// eachOffer visits every place in a pair. The best partner is the same for a
// whole side, so this takes time in proportion to the classes, not to their pairs.
func (p *paired) eachOffer(duals []float64, visit func(class int, o offer)) {
	for i := range p.pairings {
		pairing := &p.pairings[i]
		for t := range p.capacity {
			if pairing.Speed[0][t] == 0 {
				continue
			}
			rent := p.rent(pairing.Sides[0][0], t, duals)
			for side, members := range pairing.Sides {
				leader, best, second := p.bestBids(pairing.Sides[1-side], pairing.Speed[1-side][t], duals)
				for _, c := range members {
					partner := best
					if c == leader && p.classes[c].Count == 1 {
						partner = second
					}
					visit(c, offer{i, side, t, p.bid(c, pairing.Speed[side][t], duals) + partner - rent})
				}
			}
		}
	}
}

func (p *paired) bestBids(classes []int, speed float64, duals []float64) (leader int, best, second float64) {
	best, second = math.Inf(-1), math.Inf(-1)
	for _, c := range classes {
		if bid := p.bid(c, speed, duals); bid > best {
			leader, best, second = c, bid, best
		} else {
			second = max(second, bid)
		}
	}
	return leader, best, second
}

// addPairs gives each class the pair that would gain most on each type, and
// reports whether the program has grown.
func (p *paired) addPairs() (grown bool) {
	const worthwhile = 2e-9
	types := len(p.capacity)
	best := make([]offer, len(p.classes)*types)
	p.eachOffer(p.solution.Duals, func(class int, o offer) {
		if b := &best[class*types+o.gpu]; o.gain > max(b.gain, worthwhile) {
			*b = o
		}
	})
	for i, o := range best {
		if o.gain > 0 && p.addPair(i/types, o) {
			grown = true
		}
	}
	return grown
}

// addPair finds a partner for an offer. If all took the very best, its time
// would run out at once, so they take turns among the good ones.
func (p *paired) addPair(class int, o offer) bool {
	pairing, duals := &p.pairings[o.pairing], p.solution.Duals
	own := p.bid(class, pairing.Speed[o.side][o.gpu], duals) - p.rent(class, o.gpu, duals)
	partners := pairing.Sides[1-o.side]
	p.turn++
	for i := range partners {
		partner := partners[(p.turn+i)%len(partners)]
		if (partner == class && p.classes[class].Count == 1) || own+p.bid(partner, pairing.Speed[1-o.side][o.gpu], duals) < 0.9*o.gain {
			continue
		}
		v := column{pairing: o.pairing, gpu: o.gpu}
		v.classes[o.side], v.classes[1-o.side] = class, partner
		if pairing.Sides[0][0] == pairing.Sides[1][0] {
			v.classes = [2]int{min(class, partner), max(class, partner)}
		}
		if p.add(v) {
			return true
		}
	}
	return false
}

// fastestAtNoLoss returns each class's highest speed, alone or in a pair, that is worth its rent.
func (p *paired) fastestAtNoLoss(duals []float64) []float64 {
	const loss = 1e-5
	fastest := make([]float64, len(p.classes))
	for c, class := range p.classes {
		for t, speed := range class.Speed {
			if p.bid(c, speed, duals)-p.rent(c, t, duals) > -loss {
				fastest[c] = max(fastest[c], speed)
			}
		}
	}
	p.eachOffer(duals, func(class int, o offer) {
		if o.gain > -loss {
			fastest[class] = max(fastest[class], p.pairings[o.pairing].Speed[o.side][o.gpu])
		}
	})
	return fastest
}
