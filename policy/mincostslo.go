package policy

import (
	"cmp"
	"context"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// As min-cost, while meeting every deadline that can be admitted.
func init() {
	register("min-cost-slo", definition{
		needs:    Needs{Prices: true, Deadlines: true},
		likeness: func(_ *model, j *job) likeness { return likeness{unique: j.DeadlineSeconds > 0} },
		allocate: func(ctx context.Context, m *model, gpus *lp.Allocator) error {
			if err := admitDeadlines(ctx, m, gpus); err != nil {
				return err
			}
			return maximizeValue(ctx, m, gpus)
		},
		objective: speedPerCost,
	})
}

// admitDeadlines takes the earliest first, and of equal ones the earlier arrival.
func admitDeadlines(ctx context.Context, m *model, gpus *lp.Allocator) error {
	var requests []lp.Request
	for c, class := range m.classes {
		if class.DeadlineSeconds > 0 {
			requests = append(requests, lp.Request{Class: c, Speed: class.RemainingSteps / class.DeadlineSeconds})
		}
	}
	slices.SortFunc(requests, func(a, b lp.Request) int {
		return cmp.Or(cmp.Compare(m.classes[a.Class].DeadlineSeconds, m.classes[b.Class].DeadlineSeconds), a.Class-b.Class)
	})
	refused, err := gpus.Admit(ctx, requests)
	for _, c := range refused {
		m.missed = append(m.missed, m.classes[c].ID)
	}
	return err
}
