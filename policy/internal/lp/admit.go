package lp

import (
	"context"
	"slices"
)

// Request asks for a speed for each job of a class.
type Request struct {
	Class int
	Speed float64
}

// admission is the state of Admit.
type admission struct {
	requests []Request
	ceiling  []float64
	// budgets are the latest cuts, less what has been admitted.
	budgets []budget
}

// budget is a cut, seen as a cost for each request.
type budget struct {
	cost []float64
	left float64
}

// Admit takes the requests in order, and promises each that fits beside those
// promised before it. It returns the classes that it has refused.
//
// Rather than solve once per request, it proposes a batch of those that the
// cuts so far allow. If the batch does not fit, the new cut tells how much of it might.
func (al *Allocator) Admit(ctx context.Context, requests []Request) (refused []int, err error) {
	a := admission{requests: slices.Clone(requests), ceiling: al.engine.ceilings()}
	for i, r := range requests {
		if top := a.ceiling[r.Class]; r.Speed <= top*(1+Grains[0]) {
			a.requests[i].Speed = min(r.Speed, top)
		}
	}
	al.engine.open(al.floor, a.ceiling)

	for next, size := 0, len(requests); next < len(requests); {
		batch, end, budgets := a.propose(next, size)
		for _, i := range batch {
			al.floor[requests[i].Class] = a.requests[i].Speed
		}
		fitting, err := al.check(ctx, &a, batch)
		if err != nil {
			return nil, err
		}
		if fitting < len(batch) {
			for _, i := range batch {
				al.floor[requests[i].Class] = 0
			}
			size = max(fitting, 1)
			continue
		}
		for _, r := range requests[next:end] {
			if al.floor[r.Class] == 0 {
				refused = append(refused, r.Class)
			}
		}
		next, size, a.budgets = end, min(2*size, len(requests)), budgets
	}
	return refused, nil
}

// propose picks at most so many requests from a position on. It also returns
// where it stopped, and what would be left of the budgets.
func (a *admission) propose(from, size int) (batch []int, end int, budgets []budget) {
	budgets = slices.Clone(a.budgets)
	for end = from; end < len(a.requests) && len(batch) < size; end++ {
		r := a.requests[end]
		if r.Speed > a.ceiling[r.Class] || slices.ContainsFunc(budgets, func(b budget) bool { return !b.bears(end) }) {
			continue
		}
		for i := range budgets {
			budgets[i].left -= budgets[i].cost[end]
		}
		batch = append(batch, end)
	}
	return batch, end, budgets
}

func (b budget) bears(request int) bool {
	return b.cost[request] <= max(b.left, 0)
}

// check fits the floors, which include the batch, and returns how many of the batch may still fit.
func (al *Allocator) check(ctx context.Context, a *admission, batch []int) (int, error) {
	k, err := al.engine.fit(ctx, al.floor)
	if k == nil || err != nil {
		return len(batch), err
	}
	b := budget{cost: make([]float64, len(a.requests)), left: k.tolerance/2 - k.overload}
	for i, r := range a.requests {
		b.cost[i] = k.cost(r.Class, r.Speed)
	}
	for _, i := range batch {
		b.left += b.cost[i]
	}
	const kept = 32
	a.budgets = append(a.budgets[max(0, len(a.budgets)-kept):], b)
	for fitting, i := range batch {
		if !b.bears(i) {
			return fitting, nil
		}
		b.left -= b.cost[i]
	}
	return len(batch), al.engine.accept(ctx, al.floor)
}
