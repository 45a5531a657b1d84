package policy

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// Shortest job first: in order of their durations at top speed, each job gets all that it can.
func init() {
	register("sjf", definition{
		needs: Needs{Steps: true},
		allocate: func(ctx context.Context, m *model, gpus *lp.Allocator) error {
			duration := gpus.Ceilings()
			order := make([]int, len(m.classes))
			for c, class := range m.classes {
				order[c], duration[c] = c, class.RemainingSteps/duration[c]
			}
			slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(duration[a], duration[b]), a-b) })
			return gpus.Fill(ctx, inOrder(order))
		},
		objective: func(m *model, o outcome) float64 {
			shortest := math.Inf(1)
			for c, class := range m.classes {
				shortest = min(shortest, class.RemainingSteps/o.effectiveSpeed[c])
			}
			return shortest
		},
	})
}
