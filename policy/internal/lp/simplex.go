package lp

import (
	"math/rand/v2"
	"slices"
)

// simplex is the primal simplex method for classes that run alone.
//
// A class spreads its GPUs over options: the GPU types, idling, and a surplus
// of speed. Two rows are its own, time and speed, and two of its
// options, the keys, are basic to satisfy them. That leaves a working basis
// with one row per GPU type, so a pivot costs the same however many classes
// there are. A run can start from any feasible amounts, on a vertex or not.
type simplex struct {
	// Options are numbered: the types, then idle, then surplus.
	types, idle, surplus, width int

	// speed is by class and option. A type that is not allowed has 0.
	speed []float64
	// amount is in GPUs, by class and option. Each type's slack follows, and
	// last the overload.
	amount []float64
	keys   [][2]int

	// A run minimizes either the overload, of which a unit adds stretch GPUs to
	// each type, or else the fees less the gain of each class per unit of surplus.
	// Without gains there is no surplus.
	fitting bool
	stretch []float64
	fee     []float64
	gain    []float64
	// enough is the overload at which a run can stop.
	enough float64

	basis basis
	// price is by option: the fee plus the dual of the capacity.
	price []float64
	// noise is the error to expect in a price.
	noise float64

	moves  []move
	stalls int
	random *rand.Rand
}

// variable is an option of a class. With the class noClass, it is the slack
// of a type or, after those, the overload.
type variable struct {
	class, option int
}

const noClass = -1

func newSimplex(classes, types int) *simplex {
	width := types + 2
	return &simplex{
		types: types, idle: types, surplus: types + 1, width: width,
		speed:   make([]float64, classes*width),
		amount:  make([]float64, classes*width+types+1),
		keys:    make([][2]int, classes),
		stretch: make([]float64, types),
		fee:     make([]float64, width),
		basis:   newBasis(types),
		price:   make([]float64, width),
		random:  rand.New(rand.NewPCG(1, 1)),
	}
}

func (s *simplex) speeds(class int) []float64  { return s.speed[class*s.width:][:s.width] }
func (s *simplex) amounts(class int) []float64 { return s.amount[class*s.width:][:s.width] }
func (s *simplex) slacks() []float64           { return s.amount[len(s.speed):][:s.types] }
func (s *simplex) overload() *float64          { return &s.amount[len(s.amount)-1] }

func (s *simplex) index(v variable) int {
	if v.class == noClass {
		return len(s.speed) + v.option
	}
	return v.class*s.width + v.option
}

// time is an option's coefficient in its class's time row.
func (s *simplex) time(option int) float64 {
	if option == s.surplus {
		return 0
	}
	return 1
}

// gainOf is what a unit of a class's surplus adds to the present objective.
func (s *simplex) gainOf(class int) float64 {
	if s.fitting {
		return 0
	}
	return s.gain[class]
}

// cost is what a unit of an option takes from the present objective.
func (s *simplex) cost(class, option int) float64 {
	switch {
	case s.fitting:
		return 0
	case option == s.surplus:
		return -s.gain[class]
	default:
		return s.fee[option]
	}
}

// inKeys returns the amounts of its class's keys that a unit of v stands in for.
func (s *simplex) inKeys(v variable) [2]float64 {
	speed, a, b := s.speeds(v.class), s.keys[v.class][0], s.keys[v.class][1]
	ta, tb, tv := s.time(a), s.time(b), s.time(v.option)
	det := ta*speed[b] - tb*speed[a]
	return [2]float64{(tv*speed[b] - tb*speed[v.option]) / det, (ta*speed[v.option] - tv*speed[a]) / det}
}

// line returns the duals of a class's own rows: at its keys, cost = base·time + slope·speed.
func (s *simplex) line(class int, prices []float64) (base, slope float64) {
	speed, a, b := s.speeds(class), s.keys[class][0], s.keys[class][1]
	if b == s.surplus {
		slope = -s.gainOf(class) / speed[b]
	} else {
		slope = (prices[b] - prices[a]) / (speed[b] - speed[a])
	}
	return prices[a] - slope*speed[a], slope
}

// finished reports that the overload, if that is the objective, is gone.
func (s *simplex) finished() bool {
	return s.fitting && *s.overload() <= s.enough
}

// restart makes the slacks basic, with the overload in place of the tightest.
func (s *simplex) restart() {
	slacks, tightest := s.slacks(), -1
	for t := range slacks {
		s.basis.variables[t] = variable{noClass, t}
		if s.fitting && s.stretch[t] > 0 && (tightest < 0 || slacks[t]*s.stretch[tightest] < slacks[tightest]*s.stretch[t]) {
			tightest = t
		}
	}
	if tightest >= 0 {
		s.basis.variables[tightest] = variable{noClass, s.types}
	}
	s.factor()
}

// column writes how a unit of v loads each type once its keys have made way, and returns its fees.
func (s *simplex) column(v variable, column []float64) float64 {
	clear(column)
	switch {
	case v.class == noClass && v.option == s.types:
		for t, gpus := range s.stretch {
			column[t] = -gpus
		}
		return 1
	case v.class == noClass:
		column[v.option] = 1
		return 0
	case v.option < s.types:
		column[v.option] = 1
	}
	cost := s.cost(v.class, v.option)
	for k, share := range s.inKeys(v) {
		key := s.keys[v.class][k]
		cost -= share * s.cost(v.class, key)
		if key < s.types {
			column[key] = -share
		}
	}
	return cost
}

// factor inverts the working basis afresh. Should rounding have made it
// singular, the amounts are still good and the run goes on from the slacks.
func (s *simplex) factor() {
	b := &s.basis
	for i, v := range b.variables {
		b.costs[i] = s.column(v, b.column(i))
	}
	if !b.invert() {
		s.restart()
		return
	}
	s.reprice()
}

func (s *simplex) reprice() {
	duals := s.price[:s.types]
	s.basis.duals(duals)
	for _, v := range s.basis.variables {
		if v.class == noClass && v.option < s.types {
			duals[v.option] = 0
		}
	}
	s.noise = 1e-14 * slices.Max(duals)
	for t := range duals {
		duals[t] += s.cost(noClass, t)
	}
}
