package policy

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
)

// SolveAsPaper is like Solve, but answers las without pairs as the scheduler of
// the Gavel paper does, to serve as a baseline. That scheduler has no water
// filling: it raises the lowest level only, with an interior-point method, which
// hands out what is left with no regard to who gains from it.
func (s *Solver) SolveAsPaper(ctx context.Context, problem Problem) (Allocation, error) {
	filled, err := s.Solve(ctx, problem)
	if err != nil || problem.Policy != "las" || len(problem.Pairs) > 0 {
		return filled, err
	}
	types := slices.Sorted(maps.Keys(problem.GPUs))
	gains := levelGains(problem, types)
	if allAtOneLevel(filled, problem, types, gains) {
		return filled, nil
	}
	if plain, err := raiseLowestLevel(ctx, problem, types, gains); err == nil {
		plain.Objective = filled.Objective
		return plain, nil
	}
	// The filled answer is an optimum too.
	return filled, ctx.Err()
}

// levelGains returns what a whole share of each type adds to each job's level.
func levelGains(problem Problem, types []string) [][]float64 {
	gains := make([][]float64, len(problem.Jobs))
	for i, job := range problem.Jobs {
		gpus := max(1, job.GPUs)
		gains[i] = make([]float64, len(types))
		var equal, total float64
		for t, gpuType := range types {
			speed, count := job.Throughputs[gpuType], problem.GPUs[gpuType]
			if problem.Agnostic && speed > 0 {
				speed = 1
			}
			if count >= gpus {
				gains[i][t] = speed
			}
			equal, total = equal+gains[i][t]*float64(count), total+float64(count)
		}
		for t := range types {
			gains[i][t] *= float64(gpus) * total / (cmp.Or(job.Weight, 1) * equal)
		}
	}
	return gains
}

// allAtOneLevel reports whether water filling found nothing left to hand out.
func allAtOneLevel(filled Allocation, problem Problem, types []string, gains [][]float64) bool {
	if len(filled.Entries) != len(problem.Jobs) {
		return false
	}
	low, high := math.Inf(1), 0.0
	for i, entry := range filled.Entries {
		var level float64
		for t, gpuType := range types {
			level += entry.Shares[gpuType] * gains[i][t]
		}
		low, high = min(low, level), max(high, level)
	}
	return high <= low*(1+1e-6)
}

func raiseLowestLevel(ctx context.Context, problem Problem, types []string, gains [][]float64) (Allocation, error) {
	// Presolve and crossover would each move the answer to a vertex.
	program := highs.New(highs.Options{"solver": "ipm", "presolve": "off", "run_crossover": "off"})
	defer program.Close()
	for _, gpuType := range types {
		program.AddRow(math.Inf(-1), float64(problem.GPUs[gpuType]))
	}
	var lowest []highs.Term
	for i, job := range problem.Jobs {
		time, level := program.AddRow(math.Inf(-1), 1), program.AddRow(0, math.Inf(1))
		for t, gain := range gains[i] {
			if gain > 0 {
				program.AddColumn(0, 0, math.Inf(1),
					highs.Term{Index: t, Value: float64(max(1, job.GPUs))}, highs.Term{Index: time, Value: 1}, highs.Term{Index: level, Value: gain})
			}
		}
		lowest = append(lowest, highs.Term{Index: level, Value: -1})
	}
	program.AddColumn(1, 0, math.Inf(1), lowest...)
	solution, err := program.Maximize(ctx)
	if err != nil {
		return Allocation{}, err
	}
	var allocation Allocation
	values := solution.Values
	for i, job := range problem.Jobs {
		shares := map[string]float64{}
		for t, gain := range gains[i] {
			if gain > 0 {
				shares[types[t]], values = min(1, max(0, values[0])), values[1:]
			}
		}
		allocation.Entries = append(allocation.Entries, Entry{Jobs: []string{job.ID}, Shares: shares})
	}
	return allocation, nil
}
