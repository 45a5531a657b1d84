package lp

import (
	"context"
	"errors"
	"math"
	"slices"
)

const (
	// dualTolerance is the relative gain below which an option does not enter.
	dualTolerance = 1e-11
	// fewPerType is the number of classes, per type, that are not worth sifting.
	fewPerType = 16
)

var errNoConvergence = errors.New("the solver did not converge; the problem's numbers may span too many decades")

// run pivots from the present amounts to an optimum, moving only the given classes.
func (s *simplex) run(ctx context.Context, classes []int) error {
	var near []int
	if slices.Max(s.price) > 0 && len(classes) > fewPerType*s.types {
		near = s.nearest(classes, nil)
	}
	// A restart loses the prices. Those near a tie bring them back without stirring up the rest.
	s.restart()
	if err := s.sift(ctx, near); s.finished() || err != nil {
		return err
	}
	return s.sift(ctx, classes)
}

// sift passes over the classes until none gains. A pass moves the prices only
// a little, and then only classes near a tie can gain. So between passes it
// solves for the nearest quarter alone, and so on down.
func (s *simplex) sift(ctx context.Context, classes []int) error {
	const maxPasses = 20_000
	var near []int
	for range maxPasses {
		moved, err := s.pass(ctx, classes)
		if !moved || s.finished() || err != nil {
			return err
		}
		if len(classes) > fewPerType*s.types {
			near = s.nearest(classes, near[:0])
			if err := s.sift(ctx, near); s.finished() || err != nil {
				return err
			}
		}
	}
	return errNoConvergence
}

// pass offers each class a pivot, and reports whether any took it. It takes
// short runs of them in random order: neighbours tend to be on the same type,
// and where many tie, pivots need classes of different types alternately.
func (s *simplex) pass(ctx context.Context, classes []int) (moved bool, err error) {
	const run = 16
	moved = s.offerSlacks()
	for n, first := range s.random.Perm((len(classes) + run - 1) / run) {
		if n%64 == 0 && ctx.Err() != nil {
			return false, ctx.Err()
		}
		for _, class := range classes[first*run : min((first+1)*run, len(classes))] {
			if s.finished() {
				return moved, nil
			}
			if option, direction, gain := s.entering(class); gain > 0 {
				s.pivot(variable{class, option}, direction)
				s.offerSlacks()
				moved = true
			}
		}
	}
	return moved, nil
}

// nearest appends the quarter of the classes that gain most or lose least by a pivot.
func (s *simplex) nearest(classes, near []int) []int {
	var sample [32]float64
	for i := range sample {
		_, _, sample[i] = s.entering(classes[s.random.IntN(len(classes))])
	}
	slices.Sort(sample[:])
	least := sample[len(sample)*3/4]
	for _, class := range classes {
		if _, _, gain := s.entering(class); gain > least && len(near) < len(classes)/2 {
			near = append(near, class)
		}
	}
	return near
}

// entering returns a class's best option to move, whether it should grow (1)
// or shrink (-1), and the gain per unit beyond what rounding could explain.
func (s *simplex) entering(class int) (option int, direction, best float64) {
	speed, amount, keys := s.speeds(class), s.amounts(class), s.keys[class]
	base, slope := s.line(class, s.price)
	best = math.Inf(-1)
	for o, v := range speed {
		var gain float64
		switch {
		case o == keys[0] || o == keys[1]:
			continue
		case v > 0 || o == s.idle:
			gain = base + slope*v - s.price[o]
		case v < 0 && s.gain != nil:
			gain = slope*v + s.gainOf(class)
		default:
			continue
		}
		way := 1.0
		if amount[o] > 0 && gain < 0 {
			gain, way = -gain, -1
		}
		if gain > best {
			option, direction, best = o, way, gain
		}
	}
	best -= s.noise + dualTolerance*(math.Abs(base)+math.Abs(slope*speed[keys[0]])+math.Abs(slope*speed[keys[1]]))
	if best > 0 && s.basis.holds(variable{class, option}) {
		// A basic option gains nothing, so the prices are no more exact than this.
		best = 0
	}
	return option, direction, best
}

// offerSlacks pivots on the slacks that gain, and reports whether any did.
func (s *simplex) offerSlacks() (moved bool) {
	for t, slack := range s.slacks() {
		dual, v := s.price[t]-s.cost(noClass, t), variable{noClass, t}
		if (dual < -s.noise || (dual > s.noise && slack > 0)) && !s.basis.holds(v) && !s.finished() {
			s.pivot(v, math.Copysign(1, -dual))
			moved = true
		}
	}
	return moved
}
