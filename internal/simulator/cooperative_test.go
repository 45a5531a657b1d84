package simulator

import "testing"

func TestWhatCooperativeModeGainsOnTodaysGPUs(t *testing.T) {
	for name, most := range map[string]float64{"L50-M100": 0.70, "L80-M100": 0.70, "L110-M100": 0.70, "L80-M50": 0.88, "L80-M20": 0.96} {
		t.Run(name, func(t *testing.T) {
			trace, config := todaysGPUs(t, name)
			movable := 0
			for _, job := range trace.Jobs {
				if !job.Fixed {
					movable++
				}
			}
			plain, got := simulate(t, trace, config, "slurm"), simulate(t, trace, config, "cooperative")
			if ratio := got.AvgJCTHours / plain.AvgJCTHours; ratio > most || got.Restarts > 3*movable {
				t.Errorf("the average JCT is %.2f of Slurm's, after %d moves of %d jobs; want at most %.2f, and 3 each", ratio, got.Restarts, movable, most)
			}
		})
	}
}
