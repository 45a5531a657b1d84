package lp

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	// fitTolerance is the overload, as a fraction of capacity, that counts as none.
	fitTolerance = 1e-12
	// noSpeed is the fraction of a class's highest speed below which a speed is 0.
	noSpeed = 1e-9
	// freePrice is the fraction of the highest price below which a type is free.
	freePrice = 1e-9
)

// solo is the engine for an allocation without pairs.
type solo struct {
	*simplex
	capacity []float64
	classes  []Class
	// live lists the classes that may yet move.
	live []int
	// free is memory for freeClasses.
	free []int
	// placed is the demand that each class's amounts meet.
	placed []float64
	rising []bool
	// room counts, by type, the GPUs that the live classes have among them.
	room []float64
	// sampling is set while a sample is fitted for its prices.
	sampling bool
	// cut was made at cutPrice, which is by option.
	cut      cut
	cutPrice []float64
}

func newSolo(capacity []float64, classes []Class) *solo {
	s := &solo{
		simplex:  newSimplex(len(classes), len(capacity)),
		capacity: capacity,
		classes:  classes,
		live:     make([]int, len(classes)),
		placed:   make([]float64, len(classes)),
		rising:   make([]bool, len(classes)),
		room:     slices.Clone(capacity),
		free:     make([]int, 0, len(classes)),
		cut:      newCut(len(classes)),
		cutPrice: make([]float64, len(capacity)+2),
	}
	largest := slices.Max(capacity)
	floats.ScaleTo(s.stretch, 1/largest, capacity)
	s.fitting, s.enough = true, fitTolerance*largest
	for c, class := range classes {
		speed := s.speeds(c)
		fastest := slices.Max(class.Speed)
		for t, v := range class.Speed {
			if v >= noSpeed*fastest {
				speed[t] = v
			}
		}
		speed[s.surplus] = -fastest
		s.keys[c] = [2]int{s.idle, s.surplus}
		s.amounts(c)[s.idle] = s.size(c)
		s.live[c] = c
	}
	return s
}

// full reports that frozen classes need all of a type. It then cannot stretch.
func (s *solo) full(gpu int) bool {
	return s.stretch[gpu] == 0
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

func (s *solo) open(demand, ceiling []float64) {
	// Until there are better, each type's price is how fast the rising classes are on it.
	clear(s.cutPrice)
	for c := range s.classes {
		if s.rising[c] = demand[c] < ceiling[c]; s.rising[c] {
			for t, speed := range s.speeds(c)[:s.types] {
				s.cutPrice[t] += speed / ceiling[c]
			}
		}
	}
}

// firstCut leaves the frozen classes that are still live out of the budget, which only loosens it.
func (s *solo) firstCut(_ context.Context, _ Path, demand []float64) (*cut, error) {
	var value, budget float64
	for t, price := range s.cutPrice[:s.types] {
		value += price * s.capacity[t]
		budget += price * max(s.room[t], 0)
	}
	for t := range s.cutPrice {
		s.cutPrice[t] /= value
	}
	clear(demand)
	return s.makeCut(-budget/value, demand), nil
}

// makeCut prices the rising classes at cutPrice.
func (s *solo) makeCut(overload float64, demand []float64) *cut {
	k := &s.cut
	k.reset(overload, fitTolerance)
	for c, rising := range s.rising {
		speed, size := s.speeds(c), s.size(c)
		for from := s.idle; rising; {
			to, slope := s.nextCorner(speed, from, s.cutPrice)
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

// fit finds the least factor by which the types that are not full must grow.
func (s *solo) fit(ctx context.Context, demand []float64) (*cut, error) {
	for c, d := range demand {
		if d != s.placed[c] {
			s.place(c, d)
		}
	}
	free, room := s.freeClasses()
	if s.setRoom(free, room); s.finished() {
		return nil, ctx.Err()
	}
	if err := s.optimize(ctx, free, room); s.finished() || err != nil {
		return nil, err
	}
	largest := slices.Max(s.capacity)
	for t, price := range s.price[:s.types] {
		s.cutPrice[t] = max(0, price) / largest
	}
	return s.makeCut(*s.overload()/largest, demand), nil
}

// freeClasses returns the live classes that have a choice, and the room that
// the others leave them. Pivots on those others would all have length zero.
func (s *solo) freeClasses() (free []int, room []float64) {
	free, room = s.free[:0], slices.Clone(s.room)
	for _, c := range s.live {
		if s.hasChoice(c) {
			free = append(free, c)
			continue
		}
		for t := range room {
			room[t] -= s.amounts(c)[t]
		}
	}
	s.free = free
	return free, room
}

// hasChoice is false if a class needs nothing and may not have more, or needs
// all its time on the one type that is fast enough.
func (s *solo) hasChoice(class int) bool {
	demand, enough := s.placed[class], 0
	if demand == 0 {
		return s.gain != nil
	}
	for _, speed := range s.speeds(class)[:s.types] {
		if speed > demand {
			return true
		}
		if speed == demand {
			enough++
		}
	}
	return enough > 1
}

// freeze uses that the demand spends the whole value of the cluster. No class
// can raise its cost, so the priced types are full, and a class can rise only
// within the free ones.
func (s *solo) freeze(demand, ceiling []float64) {
	s.markFull(s.cutPrice)
	s.live = slices.DeleteFunc(s.live, func(c int) bool {
		if s.rising[c] {
			ceiling[c] = s.confine(c, demand[c])
		}
		if demand[c] < ceiling[c] || (s.hasChoice(c) && !s.hasOneWay(c)) {
			return false
		}
		floats.Sub(s.room, s.amounts(c)[:s.types])
		return true
	})
}

// markFull marks the types that have a price.
func (s *solo) markFull(prices []float64) {
	var highest float64
	for t := range s.types {
		if !s.full(t) {
			highest = max(highest, prices[t])
		}
	}
	for t := range s.types {
		if prices[t] >= freePrice*highest {
			s.stretch[t] = 0
		}
	}
}

// confine keeps a class off the full types if it can rise without them, and returns its ceiling.
func (s *solo) confine(class int, demand float64) float64 {
	speed, ceiling := s.speeds(class), 0.0
	for t := range s.types {
		if !s.full(t) {
			ceiling = max(ceiling, speed[t])
		}
	}
	if ceiling <= demand {
		return demand
	}
	for t := range s.types {
		if s.full(t) {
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
	s.fitting, s.gain = false, make([]float64, len(worth))
	for c := range worth {
		s.gain[c] = worth[c] * -s.speeds(c)[s.surplus] / float64(s.classes[c].GPUs)
	}
	copy(s.fee, fee)
	free, room := s.freeClasses()
	return s.optimize(ctx, free, room)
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

func (s *solo) accept(context.Context, []float64) error { return nil }

func (s *solo) close() {}
