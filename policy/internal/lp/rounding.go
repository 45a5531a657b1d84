package lp

import (
	"context"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
)

// Grains are the relative differences within which two speeds of a job may count
// as one. Trading between two such takes a basis that is nearly singular. The
// first is for every problem, and the others for one that has failed at it.
var Grains = [...]float64{1e-8, 1e-7, 1e-6, 1e-5, 1e-3}

// coarsen makes one of a job's speeds, alone or in a pair, where they are within the grain.
func coarsen(classes []Class, pairings []Pairing, grain float64) {
	var byKind [][]float64
	for c, class := range classes {
		if classes[c].Speed = roundTo(nil, class.Speed, grain); class.Kind == len(byKind) {
			byKind = append(byKind, classes[c].Speed)
		}
	}
	for i, pairing := range pairings {
		for side, speeds := range pairing.Speed {
			pairings[i].Speed[side] = roundTo(byKind[pairing.Sides[side][0]], speeds, grain)
		}
	}
}

// roundTo rounds each speed to a known one that is within the grain, or else up to another that is. It copies before it writes.
//
// Rounding up keeps all that is truly feasible, so it costs a job no more than the grain. A hair
// that is rounded off could cost a whole GPU.
func roundTo(known, speeds []float64, grain float64) []float64 {
	near := func(speed, other float64) bool { return math.Abs(speed-other) <= grain*speed }
	if !slices.ContainsFunc(speeds, func(speed float64) bool {
		differs := func(other float64) bool { return other != speed && near(speed, other) }
		return slices.ContainsFunc(speeds, differs) || slices.ContainsFunc(known, differs)
	}) {
		return speeds
	}
	kept, rounded := slices.Clone(known), slices.Clone(speeds)
	for _, speed := range slices.Backward(slices.Sorted(slices.Values(speeds))) {
		i := slices.Index(kept, speed)
		if i < 0 {
			i = slices.IndexFunc(kept, func(other float64) bool { return near(speed, other) })
		}
		if i < 0 {
			i, kept = len(kept), append(kept, speed)
		}
		for t := range speeds {
			if speeds[t] == speed {
				rounded[t] = kept[i]
			}
		}
	}
	return rounded
}

// Strategy 0 takes the primal method after new columns, and the dual after new bounds.
var usualMethod = highs.Options{
	"presolve": "off", "simplex_strategy": "0", "simplex_scale_strategy": "0",
	"primal_feasibility_tolerance": "1e-9", "dual_feasibility_tolerance": "1e-9",
}

// otherMethods are changes to the usual one, each on top of those before: none,
// the primal method, scaling, the dual method, presolve, and HiGHS's own tolerances.
var otherMethods = []highs.Options{
	{},
	{"simplex_strategy": "4"},
	{"simplex_scale_strategy": "2"},
	{"simplex_strategy": "1"},
	{"presolve": "on"},
	{"presolve": "off", "primal_feasibility_tolerance": "1e-7", "dual_feasibility_tolerance": "1e-7"},
}

// maximizeSomehow solves a program that is feasible and bounded. If HiGHS fails or misses its rows, it has
// run into a bad basis, which another way to the optimum may avoid. If all ways miss, the closest counts.
func maximizeSomehow(ctx context.Context, program *highs.Program) (highs.Solution, error) {
	best, err := program.Maximize(ctx)
	good := func() bool { return err == nil && best.Miss <= 10*lpTolerance }
	if good() {
		return best, nil
	}
	defer program.Set(usualMethod)
	for _, method := range otherMethods {
		program.Forget()
		program.Set(method)
		if next, failure := program.Maximize(ctx); err != nil || failure == nil && next.Miss < best.Miss {
			best, err = next, failure
		}
		if good() {
			break
		}
	}
	return best, err
}
