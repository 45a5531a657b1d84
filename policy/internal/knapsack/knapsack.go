// Package knapsack gives each job at most one of its options, within the GPUs of each type, for
// the most worth in all. That is a multiple-choice knapsack problem with several knapsacks.
//
// It is solved nearly: prices come from the linear relaxation, and the jobs then choose in turn.
package knapsack

import (
	"context"
	"fmt"
	"slices"
)

// None stands for no option.
const None = -1

// A Problem counts its GPUs by type.
type Problem struct {
	Capacity []int
	Jobs     []Job
}

// A Job has options, whose worths are above 0.
type Job struct {
	Options []Option
	// Present is the option that it has now, or None. It wins ties.
	Present int
	// Kept jobs are given their present option first, as far as there is room.
	Kept bool
}

// An Option is some GPUs of one type.
type Option struct {
	Type, GPUs int
	Worth      float64
}

// presentBonus is more than the error of the prices.
const presentBonus = 1 + 1e-4

// worth is that of an option, which may be None, as the search sees it.
func (j *Job) worth(option int) float64 {
	switch option {
	case None:
		return 0
	case j.Present:
		return j.Options[option].Worth * presentBonus
	}
	return j.Options[option].Worth
}

// Solve returns each job's option, or None. No job could take a better one from the GPUs that are left
// over, and the answer is worth no less than the present options, so jobs move only for a gain.
func Solve(ctx context.Context, p Problem) ([]int, error) {
	start := newPacking(p)
	prices, mix, err := findPrices(ctx, start)
	if err != nil {
		return nil, err
	}
	var best *packing
	if slices.ContainsFunc(start.open, func(i int) bool { return p.Jobs[i].Present != None }) {
		best = start.clone()
		best.stay()
		best.fill()
	}
	// Each way of rounding does badly on some problems, but seldom on the same.
	bySurplus, byLead := start.orders(prices)
	dealt, chosen := start.clone(), start.clone()
	dealt.deal(bySurplus, mix, prices)
	chosen.choose(byLead, prices)
	for _, rounded := range []*packing{chosen, dealt} {
		if rounded.fill(); best == nil || rounded.exceeds(best) {
			best = rounded
		}
	}
	return best.chosen, check(p, best.chosen)
}

// check counts afresh that an answer is feasible.
func check(p Problem, chosen []int) error {
	used := make([]int, len(p.Capacity))
	for i, c := range chosen {
		if c != None {
			used[p.Jobs[i].Options[c].Type] += p.Jobs[i].Options[c].GPUs
		}
	}
	for t, gpus := range used {
		if gpus > p.Capacity[t] {
			return fmt.Errorf("the answer takes %d GPUs of a type that has %d", gpus, p.Capacity[t])
		}
	}
	return nil
}
