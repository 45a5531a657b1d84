package policy

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/market"
)

// The most throughput per unit of cost, and among such allocations the most throughput.
func init() {
	register("min-cost", definition{
		needs:     Needs{Prices: true},
		likeness:  allAlike,
		allocate:  maximizeValue,
		objective: throughputPerCost,
	})
}

func throughputPerCost(m *model, o outcome) float64 {
	return totalThroughput(m, o) / floats.Dot(m.prices, o.busy)
}

// maximizeValue is Dinkelbach's method: at the best ratio r, the most of
// throughput − r·cost is zero. Charging a hair less than r breaks ties in
// favour of throughput, and so also rules out running nothing.
func maximizeValue(ctx context.Context, m *model, gpus *market.Market) error {
	const hair = 1e-8
	prices, worth := m.asSeen(m.prices), m.byClass(unitWorth)
	var ratio float64
	for _, class := range m.classes {
		for t, speed := range m.asSeen(class.speed) {
			ratio = max(ratio, speed/(prices[t]*float64(class.gpus)))
		}
	}
	fee := make([]float64, len(prices))
	for first := true; ; first = false {
		if err := gpus.Maximize(ctx, worth, floats.ScaleTo(fee, ratio*(1-hair), prices)); err != nil {
			return err
		}
		last := ratio
		steps, busy := gpus.Totals()
		ratio = steps / floats.Dot(prices, busy)
		// Only the first guess can be too high.
		if gain := ratio/last - 1; !(math.Abs(gain) > hair) || (gain < 0 && !first) {
			return nil
		}
	}
}
