package policy_test

import (
	"cmp"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// marketTolerance is in units of a job's top speed, of its budget, or of a type's GPUs.
const marketTolerance = 1e-4

func (w *whole) budgets() []float64 {
	return w.parts(func(j policy.Job) float64 { return cmp.Or(j.Weight, 1) })
}

// bestAt is the highest speed that a job can buy, by the dual of that linear program:
// the least, over the worth of money, of the budget's worth plus the best profit on one type.
func (w *whole) bestAt(m int, budget float64, prices map[string]float64) float64 {
	bound := func(money float64) float64 {
		var profit float64
		for t, name := range w.types {
			profit = max(profit, w.speed(m, t)-money*prices[name]*w.size(m))
		}
		return money*budget + profit
	}
	low, high := 0.0, w.top[m]/budget
	for range 100 {
		if a, b := low+(high-low)/3, high-(high-low)/3; bound(a) < bound(b) {
			high = b
		} else {
			low = a
		}
	}
	return bound(low)
}

// checkMarket fails unless the allocation is an equilibrium or, with pairs, is as good as one for every job.
func (w *whole) checkMarket(t failer, a policy.Allocation, r result) {
	if a.Prices == nil {
		t.Fatalf("the market has not cleared")
	}
	budgets := w.budgets()
	for m, budget := range budgets {
		if slice := w.equal(m) * min(1, budget*w.total/w.size(m)); r.throughput[m] < slice-(1e-6+200*w.grain)*w.top[m] {
			t.Fatalf("job %d has throughput %v, but %v on its slice", m, r.throughput[m], slice)
		}
		if best := w.bestAt(m, budget, a.Prices); r.throughput[m] < best-marketTolerance*w.top[m] ||
			len(w.Pairs) == 0 && r.throughput[m] > best+marketTolerance*w.top[m] {
			t.Fatalf("job %d has throughput %v, but could buy %v", m, r.throughput[m], best)
		}
	}
	// Where speeds count as equal, so do shares that differ in price.
	if len(w.Pairs) > 0 || w.grain > 0 {
		return
	}
	used := map[string]float64{}
	for _, entry := range a.Entries {
		m, spent := w.index[entry.Jobs[0]], 0.0
		for name, share := range entry.Shares {
			used[name], spent = used[name]+share*w.size(m), spent+share*w.size(m)*a.Prices[name]
		}
		if spent > budgets[m]*(1+marketTolerance) {
			t.Fatalf("job %d spends %v of %v", m, spent, budgets[m])
		}
		for other := range w.Jobs {
			if w.size(other) != w.size(m) || math.Abs(budgets[other]-budgets[m]) > 1e-12 {
				continue
			}
			var swapped float64
			for gpu, name := range w.types {
				swapped += entry.Shares[name] * w.speed(other, gpu)
			}
			if swapped > r.throughput[other]+marketTolerance*w.top[other] {
				t.Fatalf("job %d has throughput %v, but would have %v with the shares of job %d", other, r.throughput[other], swapped, m)
			}
		}
	}
	for gpu, name := range w.types {
		if a.Prices[name]*(w.capacity(gpu)-used[name]) > marketTolerance*slices.Min(budgets) {
			t.Fatalf("%s has a price of %v, but %v of %v are in use", name, a.Prices[name], used[name], w.capacity(gpu))
		}
	}
}
