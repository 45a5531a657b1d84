package market

import "context"

// Request asks for a throughput for each job of a class.
type Request struct {
	Class      int
	Throughput float64
}

// Admit takes the requests in order, and promises each that fits beside those
// promised before it. It returns the classes that it has refused.
//
// Rather than solve once per request, it admits whatever the cuts found so far
// allow and then checks the whole. A failed check gives one more cut.
func (m *Market) Admit(ctx context.Context, requests []Request) ([]int, error) {
	ceiling := m.engine.ceilings()
	asked := make([]float64, len(requests))
	for i, r := range requests {
		asked[i] = r.Throughput
		if asked[i] <= ceiling[r.Class]*(1+sameSpeed) {
			asked[i] = min(asked[i], ceiling[r.Class])
		}
	}
	m.engine.open(m.floor, ceiling)

	var budgets []budget
	for {
		var refused []int
		for i, r := range requests {
			m.floor[r.Class] = asked[i]
			if asked[i] > ceiling[r.Class] || !spend(budgets, i) {
				m.floor[r.Class] = 0
				refused = append(refused, r.Class)
			}
		}
		violated, err := m.engine.fit(ctx, m.floor)
		if violated == nil || err != nil {
			return refused, err
		}
		budgets = append(budgets, newBudget(violated, requests, asked))
		for i := range budgets {
			budgets[i].left = budgets[i].total
		}
	}
}

// budget is a cut, seen as a cost for each request.
type budget struct {
	cost        []float64
	total, left float64
}

func newBudget(k *cut, requests []Request, asked []float64) budget {
	b := budget{cost: make([]float64, len(requests))}
	var paid float64
	for i, r := range requests {
		b.cost[i] = k.cost(r.Class, asked[i])
		paid += k.paid[r.Class]
	}
	// Whatever the rounding, the set that gave the cut must not pass again.
	b.total = paid - k.overload + k.tolerance/2
	b.total = min(b.total, paid*(1-1e-11))
	return b
}

// spend charges a request to all budgets if all can bear it.
func spend(budgets []budget, request int) bool {
	for i := range budgets {
		if b := &budgets[i]; b.cost[request] > max(b.left, 0) {
			return false
		}
	}
	for i := range budgets {
		budgets[i].left -= budgets[i].cost[request]
	}
	return true
}
