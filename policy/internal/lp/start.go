package lp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// sampleStep is the number of classes that each in a sample stands for.
const sampleStep = 8

// optimize solves for some classes, which have so much room among them.
//
// The simplex method moves prices slowly, a class at a time. So a sample of
// the classes first makes its part of the change, and all others then follow
// the sample's prices. That leaves about √n classes out of place.
func (s *solo) optimize(ctx context.Context, classes []int, room []float64) error {
	if s.setRoom(classes, room); s.hasFarToGo(classes) {
		if err := s.estimatePrices(ctx, classes, room); err != nil {
			return err
		}
		for _, c := range classes {
			if _, _, gain := s.entering(c); gain > 0 && (s.rising[c] || !s.fitting) {
				s.placeCheapest(c, s.price)
			}
		}
		if err := s.regainFeasibility(ctx, classes, room); err != nil {
			return err
		}
		s.setRoom(classes, room)
	}
	return s.run(ctx, classes)
}

// hasFarToGo is false for few classes, and for an overload of no more than a sample would leave.
func (s *solo) hasFarToGo(classes []int) bool {
	count := float64(len(classes))
	return len(classes) > 4*sampleStep*s.types && (!s.fitting || *s.overload() > 2*slices.Max(s.capacity)/math.Sqrt(count))
}

func (s *solo) estimatePrices(ctx context.Context, classes []int, room []float64) error {
	sample := make([]int, len(classes)/sampleStep)
	for i := range sample {
		sample[i] = classes[i*sampleStep+s.random.IntN(sampleStep)]
	}
	// The sample keeps what it has, and gets its part of what is spare or lacking.
	spare := floats.SubTo(make([]float64, s.types), room, s.load(classes))
	sampleRoom := s.load(sample)
	floats.AddScaled(sampleRoom, 1.0/sampleStep, spare)

	defer func(sampling bool) { s.sampling = sampling }(s.sampling)
	s.sampling = s.fitting
	if err := s.optimize(ctx, sample, sampleRoom); err != nil || !s.fitting {
		return err
	}
	return s.priceFreeTypes(ctx, sample, sampleRoom)
}

// priceFreeTypes adds small prices that spread the load over the types that
// the least overload leaves free. At no price all would rush to the fastest.
func (s *solo) priceFreeTypes(ctx context.Context, sample []int, room []float64) error {
	stretch, prices := slices.Clone(s.stretch), slices.Clone(s.price)
	defer copy(s.stretch, stretch)
	for weight := 1e-2; weight > 1e-13; weight /= 100 {
		if s.markFull(s.price); slices.Max(s.stretch) == 0 {
			break
		}
		s.setRoom(sample, room)
		if err := s.run(ctx, sample); err != nil {
			return err
		}
		floats.AddScaled(prices, weight*slices.Max(prices)/slices.Max(s.price), s.price)
	}
	copy(s.price, prices)
	s.noise = 0
	return nil
}

// regainFeasibility removes any overload, unless that is the objective anyway.
func (s *solo) regainFeasibility(ctx context.Context, classes []int, room []float64) error {
	if s.fitting {
		return nil
	}
	s.fitting = true
	defer func() { s.fitting = false }()
	s.setRoom(classes, room)
	return s.run(ctx, classes)
}

// load sums the classes' GPUs by type.
func (s *solo) load(classes []int) []float64 {
	load := make([]float64, s.types)
	for _, c := range classes {
		for t, gpus := range s.amounts(c)[:s.types] {
			load[t] += gpus
		}
	}
	return load
}

// setRoom sets the slacks, and the least overload at which none is negative.
func (s *solo) setRoom(classes []int, room []float64) {
	slacks := floats.SubTo(s.slacks(), room, s.load(classes))
	overload := 0.0
	if s.sampling {
		overload = math.Inf(-1)
	}
	for t, slack := range slacks {
		if s.fitting && !s.full(t) {
			overload = max(overload, -slack/s.stretch[t])
		}
	}
	for t := range slacks {
		added := overload * s.stretch[t]
		if slacks[t] += added; s.full(t) || slacks[t] <= cancellation*math.Abs(added) {
			slacks[t] = 0
		}
	}
	if *s.overload() = overload; s.sampling {
		// A sample has prices only if it goes on when it fits.
		*s.overload() = 1e3 * slices.Max(s.capacity) * float64(len(s.classes))
	}
}

// place gives a class its demand, whatever the capacity. So that little moves,
// it tries the earlier solution and the present keys before the cheapest way.
func (s *solo) place(class int, demand float64) {
	if s.placed[class] = demand; s.placeAsBefore(class) {
		return
	}
	speed, slow, fast := s.speeds(class), s.keys[class][0], s.keys[class][1]
	if speed[slow] > speed[fast] {
		slow, fast = fast, slow
	}
	if (speed[slow] > 0 || slow == s.idle) && speed[slow] < speed[fast] && speed[slow] <= demand && demand <= speed[fast] {
		s.placeBetween(class, slow, fast)
	} else {
		s.placeCheapest(class, s.cutPrice)
	}
}

// placeAsBefore scales a class's earlier shares to its demand, if there is time
// for that. If not, it offers the types that the class had as its keys.
func (s *solo) placeAsBefore(class int) bool {
	before, speed := s.classes[class].Before, s.speeds(class)
	var time, steps float64
	slow, fast := s.idle, s.idle
	for t, share := range before {
		if share == 0 || speed[t] == 0 {
			continue
		}
		time, steps = time+share, steps+share*speed[t]
		if speed[t] > speed[fast] {
			fast = t
		}
		if slow == s.idle || speed[t] < speed[slow] {
			slow = t
		}
	}
	if steps == 0 {
		return false
	}
	scale := s.placed[class] / steps
	if scale*time > 1 {
		s.keys[class] = [2]int{slow, fast}
		return false
	}
	amount := s.amounts(class)
	clear(amount)
	for t, share := range before {
		if speed[t] > 0 {
			amount[t] = s.size(class) * scale * share
		}
	}
	s.keys[class], amount[s.idle] = [2]int{s.idle, fast}, s.size(class)*(1-scale*time)
	return true
}

// placeCheapest does what is best for a class alone at some prices: it speeds
// up until it has its demand, and further for as long as that pays.
func (s *solo) placeCheapest(class int, prices []float64) {
	speed, demand := s.speeds(class), s.placed[class]
	worth := -s.gainOf(class) / speed[s.surplus]
	slow := s.idle
	for {
		fast, slope := s.nextCorner(speed, slow, prices)
		switch {
		case fast >= 0 && (speed[fast] < demand || slope < worth && s.gain != nil):
			slow = fast
		case fast >= 0 && (speed[slow] < demand || s.gain == nil):
			s.placeBetween(class, slow, fast)
			return
		default:
			amount := s.amounts(class)
			clear(amount)
			s.keys[class] = [2]int{slow, s.surplus}
			amount[slow], amount[s.surplus] = s.size(class), s.size(class)*(demand-speed[slow])/speed[s.surplus]
			return
		}
	}
}

func (s *solo) placeBetween(class, slow, fast int) {
	speed, amount, demand := s.speeds(class), s.amounts(class), s.placed[class]
	clear(amount)
	s.keys[class] = [2]int{slow, fast}
	span := speed[fast] - speed[slow]
	amount[fast] = s.size(class) * ((demand - speed[slow]) / span)
	amount[slow] = s.size(class) * ((speed[fast] - demand) / span)
}

// nextCorner walks the lower convex hull of a class's (speed, price) points,
// which is its cheapest way to each speed. It returns -1 at the fastest.
func (s *solo) nextCorner(speed []float64, from int, prices []float64) (to int, slope float64) {
	to, slope = -1, math.Inf(1)
	for t, v := range speed[:s.types] {
		if v > speed[from] {
			if rise := (prices[t] - prices[from]) / (v - speed[from]); rise < slope || (rise == slope && v > speed[to]) {
				to, slope = t, rise
			}
		}
	}
	return to, slope
}
