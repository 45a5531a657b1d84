package journal

import (
	"slices"
	"time"
)

// HandOvers returns, sorted, the time from the end of a checkpoint to the start of
// the next job on those GPUs. A run that takes GPUs from several counts from the last.
func HandOvers(journals []Journal) []time.Duration {
	runs := slices.Concat(journals...)
	var gaps []time.Duration
	for _, next := range runs {
		var last Run
		for _, run := range runs {
			if run.sharesGPU(next.Place) && run.Start.Before(next.Start) && run.End.After(last.End) {
				last = run
			}
		}
		if last.Last == Saved {
			gaps = append(gaps, next.Start.Sub(last.End))
		}
	}
	slices.Sort(gaps)
	return gaps
}

func (p Place) sharesGPU(other Place) bool {
	return p.Node == other.Node && slices.ContainsFunc(p.Devices, func(device string) bool {
		return slices.Contains(other.Devices, device)
	})
}
