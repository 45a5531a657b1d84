package workload

import (
	"math"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

func TestATypicalJobHasTheMeasuredSpeed(t *testing.T) {
	// The names are as sites spell them. Those with 0 are unknown.
	for gpuType, want := range map[string]float64{
		"a100": 1, "nvidia_a100-sxm4-80gb": 1, "a100_40gb": 0.79, "a10080gb": 1, "a100-pcie-80gb": 0.95, "a10": 0.32, "a10g": 0.32,
		"nvidia_h100_80gb_hbm3": 1.84, "h100_pcie": 1.24, "h200": 2.16, "gh200": 1.9, "gb200": 2.96,
		"l40s": 0.82, "l40": 0.64, "l4": 0.25, "a40": 0.46, "amd_instinct_mi300x": 1.31, "mi325x": 1.31,
		"rtx_6000_ada": 0.64, "rtx_a6000": 0.49, "quadro_rtx_6000": 0.34, "tesla_v100s-pcie-32gb": 0.34, "rtx2080ti": 0.24,
		"1g.5gb": 0.22, "a100_3g.40gb": 0.62, "nvidia_h100_80gb_hbm3_2g.20gb": 1.84 * 0.42, "a100-1g-10gb": 0.22,
		"a4000": 0, "gaudi3": 0, "gpu": 0,
	} {
		if _, known := kindOf(gpuType); known != (want > 0) {
			t.Errorf("%s: known is %v", gpuType, known)
		}
		if got := typicalSpeed(gpuType, nil); want > 0 && math.Abs(got-want) > 1e-9 {
			t.Errorf("%s: got %v, want %v", gpuType, got, want)
		}
	}
	if got := typicalSpeed("gaudi3", map[string]float64{"gaudi3": 1.5}); math.Abs(got-1.5) > 1e-9 {
		t.Errorf("a type that was given 1.5 has %v", got)
	}
}

// typicalSpeed is the geometric mean over the catalogue's models, in A100s.
func typicalSpeed(gpuType string, relative map[string]float64) float64 {
	table, _ := Catalogue([]string{"a100", gpuType}, []int{1}, relative)
	var sum float64
	for _, a := range archetypes {
		speeds := table.Alone[throughput.Key{Model: a.name, GPUs: 1}]
		sum += math.Log(speeds[gpuType] / speeds["a100"])
	}
	return math.Exp(sum / float64(len(archetypes)))
}
