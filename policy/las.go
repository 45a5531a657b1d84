package policy

import (
	"context"
	"math"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// Least attained service: weighted max-min fairness among jobs.
func init() {
	register("las", definition{
		needs:    Needs{Fair: true},
		likeness: func(_ *model, j *job) likeness { return likeness{values: [4]float64{j.weight}} },
		allocate: func(ctx context.Context, m *model, gpus *lp.Allocator) error {
			return gpus.Fill(ctx, inProportion(m.byClass(func(c *class) float64 { return c.weight / c.service(1) })))
		},
		objective: func(m *model, o outcome) float64 {
			least := math.Inf(1)
			for c, class := range m.classes {
				least = min(least, class.service(o.effectiveSpeed[c])/class.weight)
			}
			return least
		},
	})
}

// service is a speed in units of the cluster's average GPU.
func (j *job) service(effectiveSpeed float64) float64 {
	return float64(j.gpus) * effectiveSpeed / j.equal
}
