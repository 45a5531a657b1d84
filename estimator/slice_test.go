package estimator

import (
	"math"
	"testing"
)

func TestASliceIsGuessedToBeSlowerThanAnyWholeGPU(t *testing.T) {
	l := newLab(t, Options{SpeedFactors: map[string]float64{"k80": 0.5, "a100": 8, "3g.20gb": 3}})
	job := l.submit("alice", "new")
	for gpuType, want := range map[string]float64{
		"k80": 0.5, "a100_80gb": 1, "3g.20gb": 3, "1g.10gb": 0.0625, "nvidia_a100_2g.20gb": 0.125, "7G.80GB": 0.4375,
	} {
		if got := l.Speed(job, gpuType).Packed; math.Abs(got-want) > 1e-9 {
			t.Errorf("the guess for %s is %v, want %v", gpuType, got, want)
		}
	}
}
