package lp

import "math"

// move is how much a variable changes for each unit of the entering one.
type move struct {
	variable
	slope float64
}

const (
	// pivotTolerance is the relative slope below which a variable counts as standing still.
	pivotTolerance = 1e-11
	// cancellation is the fraction of an amount that counts as none of it.
	cancellation = 1e-14
)

// pivot moves v in a direction until some variable reaches zero, and puts v in its place.
func (s *simplex) pivot(v variable, direction float64) {
	b := &s.basis
	cost := s.column(v, b.entering)
	b.solve()
	s.moves = s.moves[:0]
	s.addMove(v, direction)
	for i, basic := range b.variables {
		if slope := b.solved[i]; slope != 0 {
			s.addMove(basic, -direction*slope)
		}
	}

	leaving, step := s.ratioTest()
	if math.IsInf(step, 1) {
		// The program is bounded, so the inverse is at fault.
		s.restart()
		return
	}
	for _, m := range s.moves {
		amount := &s.amount[s.index(m.variable)]
		if next := *amount + step*m.slope; next > cancellation**amount && m.variable != leaving {
			*amount = next
		} else {
			*amount = 0
		}
	}

	switch position := b.position(leaving); {
	case leaving == v:
	case position >= 0:
		s.replace(position, v, cost)
	default:
		s.replaceKey(leaving, v, cost)
	}
}

// addMove records the move of a variable that is not a key, and those of its keys.
func (s *simplex) addMove(v variable, slope float64) {
	first := len(s.moves)
	s.moves = append(s.moves, move{v, slope})
	if v.class == noClass {
		return
	}
	keys, shares := s.keys[v.class], s.inKeys(v)
	for i, m := range s.moves[:first] {
		if m.class == v.class {
			// The keys follow the class's first move.
			s.moves[i+1].slope -= slope * shares[0]
			s.moves[i+2].slope -= slope * shares[1]
			return
		}
	}
	s.moves = append(s.moves,
		move{variable{v.class, keys[0]}, -slope * shares[0]},
		move{variable{v.class, keys[1]}, -slope * shares[1]})
}

// ratioTest returns the variable that reaches zero first, and the step to
// there. Of several it takes the fastest, for accuracy; but after many steps
// of length zero any, so as not to cycle.
func (s *simplex) ratioTest() (leaving variable, step float64) {
	var fastest float64
	for _, m := range s.moves {
		fastest = max(fastest, math.Abs(m.slope))
	}
	step = math.Inf(1)
	var bestRank float64
	for _, m := range s.moves {
		rank := -m.slope
		if rank <= pivotTolerance*fastest {
			continue
		}
		if s.stalls > 20+s.types {
			rank *= math.Exp(8 * s.random.Float64())
		}
		if ratio := s.amount[s.index(m.variable)] / -m.slope; ratio < step || (ratio == step && rank > bestRank) {
			leaving, step, bestRank = m.variable, ratio, rank
		}
	}
	if s.stalls++; step > 0 {
		s.stalls = 0
	}
	return leaving, step
}

// replace puts v, whose column has been solved for, into the working basis.
func (s *simplex) replace(position int, v variable, cost float64) {
	s.basis.variables[position], s.basis.costs[position] = v, cost
	if s.basis.update(position) {
		s.reprice()
	} else {
		s.factor()
	}
}

// replaceKey lets a key leave. Another basic option of its class becomes the
// key, and v takes that one's place unless it is the one.
func (s *simplex) replaceKey(leaving, v variable, cost float64) {
	keys, k := &s.keys[leaving.class], 0
	if keys[1] == leaving.option {
		k = 1
	}
	heir, position, candidates, best := v, -1, 0, 0.0
	if v.class == leaving.class {
		candidates, best = 1, math.Abs(s.inKeys(v)[k])
	}
	for i, basic := range s.basis.variables {
		if basic.class != leaving.class {
			continue
		}
		candidates++
		if share := math.Abs(s.inKeys(basic)[k]); share > best {
			heir, position, best = basic, i, share
		}
	}
	keys[k] = heir.option
	if keys[0] == s.surplus {
		keys[0], keys[1] = keys[1], keys[0]
	}

	switch {
	case candidates > 1:
		// The class's other columns have changed with its keys.
		if position >= 0 {
			s.basis.variables[position] = v
		}
		s.factor()
	case position >= 0:
		s.replace(position, v, cost)
	}
}
