package market

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

// simplex is the primal simplex method for classes that run alone.
//
// A class spreads its GPUs over options: the GPU types, idling, and a surplus
// of throughput. Two rows are its own, time and throughput, and two of its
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
	// live lists the classes that may move.
	live []int

	// A run minimizes either the overload, of which a unit adds stretch GPUs to
	// each type, or else the fees less the gain of each class per unit of surplus.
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

const (
	noClass = -1
	// dualTolerance is the relative gain below which an option does not enter.
	dualTolerance = 1e-11
)

var errNoConvergence = errors.New("the solver did not converge; the problem's numbers may span too many decades")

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

// cost is what a unit of an option costs at the given prices or fees.
func (s *simplex) cost(class, option int, prices []float64) float64 {
	if option == s.surplus {
		return -s.gain[class]
	}
	return prices[option]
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
		slope = -s.gain[class] / speed[b]
	} else {
		slope = (prices[b] - prices[a]) / (speed[b] - speed[a])
	}
	return prices[a] - slope*speed[a], slope
}

// entering returns the option of a class that gains most per unit, and whether
// it should grow (1) or shrink (-1). The direction is 0 if none gains.
func (s *simplex) entering(class int) (option int, direction float64) {
	speed, amount, keys := s.speeds(class), s.amounts(class), s.keys[class]
	base, slope := s.line(class, s.price)
	best := s.noise + dualTolerance*(math.Abs(base)+math.Abs(slope*speed[keys[0]])+math.Abs(slope*speed[keys[1]]))
	for o, price := range s.price[:s.surplus] {
		if o == keys[0] || o == keys[1] || (speed[o] == 0 && o != s.idle) {
			continue
		}
		gain := base + slope*speed[o] - price
		if (gain > best || (-gain > best && amount[o] > 0)) && !s.basis.holds(variable{class, o}) {
			option, direction, best = o, math.Copysign(1, gain), math.Abs(gain)
		}
	}
	if o := s.surplus; s.gain != nil && keys[1] != o {
		gain := slope*speed[o] + s.gain[class]
		if (gain > best || (-gain > best && amount[o] > 0)) && !s.basis.holds(variable{class, o}) {
			option, direction = o, math.Copysign(1, gain)
		}
	}
	return option, direction
}

// finished reports that the overload, if that is the objective, is gone.
func (s *simplex) finished() bool {
	return s.gain == nil && *s.overload() <= s.enough
}

// run pivots from the present amounts to an optimum.
func (s *simplex) run(ctx context.Context) error {
	s.restart()
	const maxPasses = 20_000
	for range maxPasses {
		moved := s.offerSlacks()
		for i, class := range s.live {
			if i%1024 == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			if option, direction := s.entering(class); direction != 0 {
				s.pivot(variable{class, option}, direction)
				s.offerSlacks()
				if moved = true; s.finished() {
					return nil
				}
			}
		}
		if !moved || s.finished() {
			return nil
		}
	}
	return errNoConvergence
}

// offerSlacks pivots on the slacks that gain, and reports whether any did.
func (s *simplex) offerSlacks() (moved bool) {
	for t, slack := range s.slacks() {
		dual, v := s.price[t]-s.fee[t], variable{noClass, t}
		if (dual < -s.noise || (dual > s.noise && slack > 0)) && !s.basis.holds(v) && !s.finished() {
			s.pivot(v, math.Copysign(1, -dual))
			moved = true
		}
	}
	return moved
}

// restart makes the slacks basic, with the overload in place of the tightest.
func (s *simplex) restart() {
	slacks, tightest := s.slacks(), -1
	for t := range slacks {
		s.basis.variables[t] = variable{noClass, t}
		if s.gain == nil && s.stretch[t] > 0 && (tightest < 0 || slacks[t]*s.stretch[tightest] < slacks[tightest]*s.stretch[t]) {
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
	cost := s.cost(v.class, v.option, s.fee)
	for k, share := range s.inKeys(v) {
		key := s.keys[v.class][k]
		cost -= share * s.cost(v.class, key, s.fee)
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
		duals[t] += s.fee[t]
	}
}
