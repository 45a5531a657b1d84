package policy

import (
	"context"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// The most steps per second over all jobs.
func init() {
	register("max-throughput", definition{
		likeness: allAlike,
		allocate: func(ctx context.Context, m *model, gpus *lp.Allocator) error {
			return gpus.Maximize(ctx, m.byClass(unitWorth), nil)
		},
		objective: totalSpeed,
	})
}

func allAlike(*model, *job) likeness { return likeness{} }

func unitWorth(*class) float64 { return 1 }

func totalSpeed(m *model, o outcome) (sum float64) {
	for c, class := range m.classes {
		sum += float64(len(class.members)) * o.effectiveSpeed[c]
	}
	return sum
}
