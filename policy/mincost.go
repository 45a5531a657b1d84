package policy

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// The most total speed per unit of cost, and among such allocations the fastest.
func init() {
	register("min-cost", definition{
		needs:     Needs{Prices: true},
		likeness:  allAlike,
		allocate:  maximizeValue,
		objective: speedPerCost,
	})
}

func speedPerCost(m *model, o outcome) float64 {
	return totalSpeed(m, o) / floats.Dot(m.prices, o.busy)
}

// maximizeValue is Dinkelbach's method: at the best ratio r, the most of
// speed − r·cost is zero. Charging a hair less than r breaks ties in
// favour of speed, and so also rules out running nothing.
func maximizeValue(ctx context.Context, m *model, gpus *lp.Allocator) error {
	const hair = 1e-8
	prices, worth := m.asSeen(m.prices), m.byClass(unitWorth)
	var ratio float64
	for _, class := range m.classes {
		for t, speed := range m.asSeen(class.speed) {
			ratio = max(ratio, speed/(prices[t]*float64(class.gpus)))
		}
	}
	try := func(ratio float64) (reached float64, err error) {
		if err := gpus.Maximize(ctx, worth, floats.ScaleTo(make([]float64, len(prices)), ratio*(1-hair), prices)); err != nil {
			return 0, err
		}
		steps, busy := gpus.Totals()
		return steps / max(floats.Dot(prices, busy), math.SmallestNonzeroFloat64), nil
	}

	// The best ratio of any job is the answer, unless deadlines or pairs move it.
	reached, err := try(ratio)
	if err != nil || math.Abs(reached-ratio) <= hair*ratio {
		return err
	}
	for {
		last := ratio
		ratio = reached
		switch reached, err = try(ratio); {
		case err == nil && reached == 0:
			// The gain was too small for the solver to see.
			_, err = try(last)
			return err
		case err != nil || reached <= ratio*(1+hair):
			return err
		}
	}
}
