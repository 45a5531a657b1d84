package policy

import (
	"testing"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

func TestWrongPricesStillGiveEachJobItsSlice(t *testing.T) {
	classes := []lp.Class{{Count: 1, GPUs: 1, Speed: []float64{1}}, {Count: 1, GPUs: 1, Speed: []float64{1}}, {Count: 1, GPUs: 1, Speed: []float64{1}}}
	onSlice := []float64{0.5, 0.25, 0.25}
	for name, bought := range map[string][]float64{"too much": {1, 1, 0.25}, "nothing more": onSlice} {
		gpus := lp.NewAllocator([]float64{1}, classes, nil, lp.Grains[0], new(lp.Memo))
		defer gpus.Close()
		if err := gpus.Fill(t.Context(), marketCourse(onSlice, bought)); err != nil {
			t.Fatal(err)
		}
		uses, cutBack, err := gpus.Uses()
		if err != nil || cutBack {
			t.Fatalf("%s: error %v, cut back %v", name, err, cutBack)
		}
		for c, use := range uses {
			if use.Time[0] < onSlice[c]-1e-9 {
				t.Errorf("%s: job %d has %v, want %v", name, c, use.Time[0], onSlice[c])
			}
		}
	}
}
