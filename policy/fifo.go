package policy

import (
	"context"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// First in, first out: the most total speed, as a fraction of each job's best
// and weighted by its place from the back of the queue.
func init() {
	register("fifo", definition{
		allocate: func(ctx context.Context, m *model, gpus *lp.Allocator) error {
			return gpus.Maximize(ctx, m.byClass(func(c *class) float64 { return m.placeFromBack(c) / c.fastest }), nil)
		},
		objective: func(m *model, o outcome) (sum float64) {
			for c, class := range m.classes {
				sum += m.placeFromBack(&class) * o.effectiveSpeed[c] / slices.Max(class.speed)
			}
			return sum
		},
	})
}

func (m *model) placeFromBack(c *class) float64 {
	return float64(len(m.jobs) - c.members[0])
}
