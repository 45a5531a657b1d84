package market

import (
	"context"
	"math"
	"slices"
)

const (
	// fitTolerance is the overload, as a fraction of capacity, that counts as none.
	fitTolerance = 1e-12
	// sameSpeed is the relative difference within which two speeds are one.
	sameSpeed = 1e-9
	// freePrice is the fraction of the highest price below which a type is free.
	freePrice = 1e-9
)

// solo is the engine for a market without pairs.
type solo struct {
	*simplex
	capacity []float64
	classes  []Class
	// placed is the demand that each class's amounts meet.
	placed []float64
	rising []bool
	// full marks the types that frozen classes need all of.
	full []bool
	// settled counts, by type, the GPUs of the classes that are no longer live.
	settled []float64
	// cut was made at cutPrice, which is by option.
	cut      cut
	cutPrice []float64
}

func newSolo(capacity []float64, classes []Class) *solo {
	s := &solo{
		simplex:  newSimplex(len(classes), len(capacity)),
		capacity: capacity,
		classes:  classes,
		placed:   make([]float64, len(classes)),
		rising:   make([]bool, len(classes)),
		full:     make([]bool, len(capacity)),
		settled:  make([]float64, len(capacity)),
		cutPrice: make([]float64, len(capacity)+2),
	}
	for c, class := range classes {
		speed := s.speeds(c)
		fastest := slices.Max(class.Speed)
		for t, v := range class.Speed {
			speed[t] = distinct(v, speed[:t], fastest)
		}
		speed[s.surplus] = -fastest
		s.keys[c] = [2]int{s.idle, s.idle}
		s.amounts(c)[s.idle] = s.size(c)
	}
	// Sorted input, as under FIFO, would take a pass for each pivot.
	s.live = s.random.Perm(len(classes))
	return s
}

// distinct rounds a speed to another that it hardly differs from, or to zero.
// Trading between two such would take a basis that is nearly singular.
func distinct(speed float64, others []float64, fastest float64) float64 {
	if speed < sameSpeed*fastest {
		return 0
	}
	for _, other := range others {
		if math.Abs(speed-other) <= sameSpeed*speed {
			return other
		}
	}
	return speed
}

// size is the number of GPUs that a class holds when all its jobs run.
func (s *solo) size(class int) float64 {
	return float64(s.classes[class].Count) * float64(s.classes[class].GPUs)
}

func (s *solo) ceilings() []float64 {
	ceiling := make([]float64, len(s.classes))
	for c := range ceiling {
		ceiling[c] = slices.Max(s.speeds(c))
	}
	return ceiling
}

// open prices each type by how fast the rising classes are on it.
func (s *solo) open(demand, ceiling []float64) *cut {
	clear(s.cutPrice)
	for c := range s.classes {
		if s.rising[c] = demand[c] < ceiling[c]; s.rising[c] {
			for t, speed := range s.speeds(c)[:s.types] {
				s.cutPrice[t] += speed / ceiling[c]
			}
		}
	}
	var value, budget float64
	for t, price := range s.cutPrice[:s.types] {
		value += price * s.capacity[t]
		budget += price * (s.capacity[t] - s.settled[t])
	}
	for t := range s.cutPrice {
		s.cutPrice[t] /= value
	}
	return s.makeCut(-budget/value, make([]float64, len(demand)))
}

// makeCut prices the rising classes at cutPrice.
func (s *solo) makeCut(overload float64, demand []float64) *cut {
	k := &s.cut
	k.reset(overload, fitTolerance)
	for c, rising := range s.rising {
		speed, size := s.speeds(c), s.size(c)
		for from := s.idle; rising; {
			to, slope := s.nextCorner(speed, from)
			if to < 0 {
				break
			}
			k.pieces = append(k.pieces, piece{speed[from], size * s.cutPrice[from], size * slope})
			from = to
		}
		k.endClass(demand[c])
	}
	return k
}

// nextCorner walks the lower convex hull of a class's (speed, cutPrice) points,
// which is its cheapest way to each throughput. It returns -1 at the fastest.
func (s *solo) nextCorner(speed []float64, from int) (to int, slope float64) {
	to, slope = -1, math.Inf(1)
	for t, v := range speed[:s.types] {
		if v > speed[from] {
			if rise := (s.cutPrice[t] - s.cutPrice[from]) / (v - speed[from]); rise < slope || (rise == slope && v > speed[to]) {
				to, slope = t, rise
			}
		}
	}
	return to, slope
}

// place gives a class its demand, whatever the capacity: on its present keys
// if they can, so that little moves, and otherwise in the cheapest way.
func (s *solo) place(class int, demand float64) {
	speed, amount := s.speeds(class), s.amounts(class)
	slow, fast := s.keys[class][0], s.keys[class][1]
	if speed[slow] > speed[fast] {
		slow, fast = fast, slow
	}
	if (speed[slow] == 0 && slow != s.idle) || speed[slow] == speed[fast] || demand < speed[slow] || demand > speed[fast] {
		slow = s.idle
		for fast, _ = s.nextCorner(speed, slow); speed[fast] < demand; fast, _ = s.nextCorner(speed, slow) {
			slow = fast
		}
	}
	s.keys[class], s.placed[class] = [2]int{slow, fast}, demand
	clear(amount)
	span := speed[fast] - speed[slow]
	amount[fast] = s.size(class) * ((demand - speed[slow]) / span)
	amount[slow] = s.size(class) * ((speed[fast] - demand) / span)
}

// measure sets the slacks from the amounts. They can be negative.
func (s *solo) measure() []float64 {
	slacks := s.slacks()
	copy(slacks, s.settled)
	for _, c := range s.live {
		for t, gpus := range s.amounts(c)[:s.types] {
			slacks[t] += gpus
		}
	}
	for t := range slacks {
		slacks[t] = s.capacity[t] - slacks[t]
	}
	return slacks
}

// fit finds the least factor by which the types that are not full must grow.
func (s *solo) fit(ctx context.Context, demand []float64) (*cut, error) {
	for c, d := range demand {
		if s.rising[c] && (d != s.placed[c] || s.keys[c][0] == s.keys[c][1]) {
			s.place(c, d)
		}
	}
	slacks, overload := s.measure(), 0.0
	largest := slices.Max(s.capacity)
	for t, slack := range slacks {
		if s.stretch[t] = 0; !s.full[t] {
			s.stretch[t] = s.capacity[t] / largest
			overload = max(overload, -slack/s.stretch[t])
		}
	}
	for t := range slacks {
		slacks[t] = max(0, slacks[t]+overload*s.stretch[t])
		if s.full[t] || slacks[t] < cancellation*overload*s.stretch[t] {
			slacks[t] = 0
		}
	}
	*s.overload(), s.enough = overload, fitTolerance*largest
	if s.finished() {
		return nil, ctx.Err()
	}
	if err := s.run(ctx); s.finished() || err != nil {
		return nil, err
	}
	for t, price := range s.price[:s.types] {
		s.cutPrice[t] = max(0, price) / largest
	}
	return s.makeCut(*s.overload()/largest, demand), nil
}

// freeze uses that the demand spends the whole value of the cluster. No class
// can raise its cost, so the priced types are full, and a class can rise only
// within the free ones.
func (s *solo) freeze(demand, ceiling []float64) {
	var highest float64
	for t, full := range s.full {
		if !full {
			highest = max(highest, s.cutPrice[t])
		}
	}
	for t := range s.full {
		s.full[t] = s.full[t] || s.cutPrice[t] >= freePrice*highest
	}
	s.live = slices.DeleteFunc(s.live, func(c int) bool {
		if s.rising[c] {
			ceiling[c] = s.confine(c, demand[c])
		}
		if demand[c] < ceiling[c] || !s.hasOneWay(c) {
			return false
		}
		for t := range s.settled {
			s.settled[t] += s.amounts(c)[t]
		}
		return true
	})
}

// confine keeps a class off the full types if it can rise without them, and returns its ceiling.
func (s *solo) confine(class int, demand float64) float64 {
	speed, ceiling := s.speeds(class), 0.0
	for t, full := range s.full {
		if !full {
			ceiling = max(ceiling, speed[t])
		}
	}
	if ceiling <= demand {
		return demand
	}
	for t, full := range s.full {
		if full {
			speed[t] = 0
		}
	}
	s.place(class, demand)
	return ceiling
}

// hasOneWay reports that any change to a frozen class would cost more, so that
// later stages can pass over it. One that has a choice may yet make room for others.
func (s *solo) hasOneWay(class int) bool {
	speed, amount, keys := s.speeds(class), s.amounts(class), s.keys[class]
	base, slope := s.line(class, s.cutPrice)
	margin := 1e-6 * slices.Max(s.cutPrice)
	for o, price := range s.cutPrice[:s.surplus] {
		if o == keys[0] || o == keys[1] || (speed[o] == 0 && o != s.idle) {
			continue
		}
		if amount[o] > 0 || price-base-slope*speed[o] <= margin {
			return false
		}
	}
	return true
}

func (s *solo) maximize(ctx context.Context, _, worth, fee []float64) error {
	s.gain = make([]float64, len(worth))
	for c := range worth {
		s.gain[c] = worth[c] * -s.speeds(c)[s.surplus] / float64(s.classes[c].GPUs)
		if s.amounts(c)[s.idle] == s.size(c) && s.placed[c] == 0 {
			s.keys[c] = [2]int{s.idle, s.surplus}
		}
	}
	copy(s.fee, fee)
	slacks := s.measure()
	for t := range slacks {
		slacks[t] = max(0, slacks[t])
	}
	return s.run(ctx)
}

func (s *solo) uses() []Use {
	uses := soloUses(len(s.classes), s.types)
	for c, use := range uses {
		for t := range use.Time {
			use.Time[t] = s.amounts(c)[t] / float64(s.classes[c].GPUs)
		}
	}
	return uses
}

func (s *solo) close() {}
