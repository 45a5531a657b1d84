package policy

import "github.com/gavel-slurm/gavel-slurm/policy/internal/market"

// inProportion raises each class's throughput at its own rate.
func inProportion(rate []float64) market.Course {
	return func(reached, ceiling []float64) market.Path {
		var end float64
		for c := range rate {
			end = max(end, (ceiling[c]-reached[c])/rate[c])
		}
		return market.Path{End: end, At: func(level float64, demand []float64) {
			for c := range demand {
				demand[c] = min(reached[c]+level*rate[c], ceiling[c])
			}
		}}
	}
}

// inTurn raises one class at a time, each as far as it goes.
func inTurn(order []int) market.Course {
	return func(reached, ceiling []float64) market.Path {
		return market.Path{End: float64(len(order)), At: func(point float64, demand []float64) {
			copy(demand, reached)
			done := int(point)
			for _, c := range order[:done] {
				demand[c] = ceiling[c]
			}
			c := order[done]
			demand[c] = min(reached[c]+(point-float64(done))*(ceiling[c]-reached[c]), ceiling[c])
		}}
	}
}
