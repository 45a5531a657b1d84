package policy

import "github.com/gavel-slurm/gavel-slurm/policy/internal/lp"

// inProportion raises each class's speed at its own slope.
func inProportion(slope []float64) lp.Course {
	return func(reached, ceiling []float64) lp.Path {
		var end float64
		for c := range slope {
			end = max(end, (ceiling[c]-reached[c])/slope[c])
		}
		return lp.Path{End: end, At: func(level float64, demand []float64) {
			for c := range demand {
				demand[c] = min(reached[c]+level*slope[c], ceiling[c])
			}
		}}
	}
}

// inOrder raises one class at a time, each as far as it goes.
func inOrder(order []int) lp.Course {
	return func(reached, ceiling []float64) lp.Path {
		return lp.Path{End: float64(len(order)), At: func(point float64, demand []float64) {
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
