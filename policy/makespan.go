package policy

import (
	"context"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// The earliest end of the last job, then of the last of the rest, and so on.
func init() {
	register("makespan", definition{
		needs:    Needs{Steps: true},
		likeness: func(_ *model, j *job) likeness { return likeness{values: [4]float64{j.RemainingSteps}} },
		allocate: func(ctx context.Context, m *model, gpus *lp.Allocator) error {
			return gpus.Fill(ctx, inProportion(m.byClass(func(c *class) float64 { return c.RemainingSteps })))
		},
		objective: func(m *model, o outcome) (longest float64) {
			for c, class := range m.classes {
				longest = max(longest, class.RemainingSteps/o.effectiveSpeed[c])
			}
			return longest
		},
	})
}
