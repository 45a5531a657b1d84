package lp

import (
	"context"
	"slices"
)

// trade ends water filling with any exchange of GPUs by which a job gains and none loses. With
// pairs, who freezes is read from duals that nearly equal speeds can drown in rounding.
// So the answer is checked by its definition: the most speed in all, with none below what it has.
func (al *Allocator) trade(ctx context.Context, p *paired) error {
	top := p.ceilings()
	if slices.Equal(al.floor, top) {
		return nil
	}
	worth, noFee := make([]float64, len(top)), make([]float64, len(al.capacity))
	for c := range worth {
		worth[c] = 1 / top[c]
	}
	// Cutting a solution back to the limits frees hairs of time, which may allow another trade.
	for range 3 {
		before := p.shared
		al.mend(before)
		have := al.speedsKept(before)
		for c, speed := range have {
			al.floor[c] = min(al.floor[c], speed)
		}
		if p.eased = leastEase; p.maximize(ctx, have, worth, noFee) != nil {
			p.shared = before
			break
		}
		var gain, loss float64
		traded := al.speedsKept(p.shared)
		for c, speed := range traded {
			gain, loss = gain+float64(al.classes[c].Count)*(speed-have[c])/top[c], max(loss, (have[c]-speed)/top[c])
		}
		if gain < slight/2 || loss > slight/20 {
			p.shared = before
			break
		}
		for c, speed := range traded {
			// To win back a hair would cut the others again.
			al.floor[c] = max(min(al.floor[c], speed), al.floor[c]*(1-slight/10))
		}
	}
	return ctx.Err()
}

// speedsKept cuts the uses back to what is feasible, and returns the speed of a job of each class.
func (al *Allocator) speedsKept(uses []Use) []float64 {
	al.scaleBack(uses)
	speeds := al.effectiveSpeeds(uses)
	for c, class := range al.classes {
		speeds[c] /= float64(class.Count)
	}
	return speeds
}
