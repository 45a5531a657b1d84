package lp

import (
	"context"
	"math"
	"slices"
)

// Path is a way for speeds to rise, as far as the classes' ceilings.
type Path struct {
	// At writes each class's speed at a point between 0 and End. It is
	// continuous, never falls, and is feasible at 0.
	At func(point float64, demand []float64)
	// End is the point at which every class is at its ceiling.
	End float64
}

// Course plans the path that leads from the speeds reached so far to the
// ceilings. A class that has reached its ceiling is frozen.
type Course func(reached, ceiling []float64) Path

// Fill is water filling. It follows the course as far as is feasible, freezes
// the classes that cannot gain unless another loses, and goes on with the
// rest until none is left. Without pairs each stage fills a GPU type.
func (al *Allocator) Fill(ctx context.Context, course Course) error {
	demand, ceiling := al.floor, al.engine.ceilings()
	for !slices.Equal(demand, ceiling) {
		al.engine.open(demand, ceiling)
		path := course(slices.Clone(demand), ceiling)
		if err := al.follow(ctx, path.endingAt(ceiling), demand); err != nil {
			return err
		}
		if !slices.Equal(demand, ceiling) {
			al.engine.freeze(demand, ceiling)
		}
	}
	if p, ok := al.engine.(*paired); ok {
		return al.trade(ctx, p)
	}
	return nil
}

// endingAt keeps rounding from leaving a class just short of its ceiling.
func (p Path) endingAt(ceiling []float64) Path {
	return Path{End: p.End, At: func(point float64, demand []float64) {
		if point < p.End {
			p.At(point, demand)
		} else {
			copy(demand, ceiling)
		}
	}}
}

// follow finds the last feasible point of a path and leaves its speeds in
// demand. It is Newton's method from the far end: step back to where the last
// cut is met, and ask for a new one.
func (al *Allocator) follow(ctx context.Context, path Path, demand []float64) error {
	first, err := al.engine.firstCut(ctx, path, demand)
	if err != nil {
		return err
	}
	point := path.End
	if first != nil {
		point = retreat(first, path, point, demand)
	}
	for {
		path.At(point, demand)
		violated, err := al.engine.fit(ctx, demand)
		if violated == nil || err != nil {
			return err
		}
		last := point
		if point = retreat(violated, path, point, demand); point == last {
			path.At(point, demand)
			return al.engine.accept(ctx, demand)
		}
	}
}

// retreat returns a point of the path, at most limit, that spends the cut's
// budget, or limit if that is within it. It overwrites demand.
func retreat(k *cut, path Path, limit float64, demand []float64) float64 {
	return Root(limit, k.tolerance/4, func(point float64) float64 {
		path.At(point, demand)
		return k.excess(demand)
	})
}

// Root finds where a rising function on [0, high] is within tolerance of zero,
// or else the end that comes closest. It takes secant steps, which are exact on
// a linear piece, and bisects when they stop converging.
func Root(high, tolerance float64, f func(float64) float64) float64 {
	x, fx := high, f(high)
	if fx <= tolerance {
		return high
	}
	low := 0.0
	previous, fPrevious := low, f(low)
	if fPrevious >= -tolerance {
		return low
	}
	step, stepBefore := math.Inf(1), math.Inf(1)
	for {
		next := x - fx*(x-previous)/(fx-fPrevious)
		if !(low < next && next < high && math.Abs(next-x) < stepBefore/2) {
			next = middle(low, high)
		}
		if next == low || next == high {
			return low
		}
		step, stepBefore = math.Abs(next-x), step
		previous, fPrevious = x, fx
		x, fx = next, f(next)
		switch {
		case math.Abs(fx) <= tolerance:
			return x
		case fx < 0:
			low = x
		default:
			high = x
		}
	}
}

// middle splits a range by its logarithm if it is wide, since weights can span many decades.
func middle(low, high float64) float64 {
	switch {
	case low == 0:
		return high / 16
	case high > 4*low:
		return math.Sqrt(low) * math.Sqrt(high)
	default:
		return low + (high-low)/2
	}
}
