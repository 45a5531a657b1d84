package policy

import (
	"context"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// Shortest remaining processing time, for unlike GPUs: the most total speed, where
// a GPU at a job's top speed is worth more the less work the job has left.
//
// Like jobs are not merged. They end sooner on average one after another than side by side.
func init() {
	register("srpt", definition{
		needs: Needs{Steps: true},
		allocate: func(ctx context.Context, m *model, gpus *lp.Allocator) error {
			return gpus.Maximize(ctx, m.byClass(func(c *class) float64 { return c.urgency(c.fastest) }), nil)
		},
		objective: func(m *model, o outcome) (sum float64) {
			for c, class := range m.classes {
				sum += class.urgency(slices.Max(class.speed)) * o.effectiveSpeed[c]
			}
			return sum
		},
	})
}

// urgency is what a step per second of the job is worth.
func (j *job) urgency(fastest float64) float64 {
	// Jobs with less left than this many GPU seconds count much alike, so none is stopped for a few seconds' gain.
	const short = 600
	gpuSeconds := float64(j.gpus) * j.RemainingSteps / fastest
	// The fourth root leaves a fast type to the job that gains from it, unless another is far shorter.
	return float64(j.gpus) / fastest / math.Sqrt(math.Sqrt(gpuSeconds+short))
}
