package workload

import (
	"fmt"
	"math"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// archetype is one model of the synthetic catalogue.
type archetype struct {
	name string
	// k80 is in steps per second; p100 and v100 are speed-ups over it.
	k80, p100, v100 float64
	// scaling is the efficiency kept at each doubling of GPUs, and spread the
	// share of its speed that the job keeps over several nodes.
	scaling, spread float64
	// busy and memory are the parts of one V100 that the job uses.
	busy, memory float64
}

// Every figure is made up, except for the speed-ups that the Gavel paper gives:
// ResNet-50's and A3C's on a V100, and both of the Transformer's.
var archetypes = []archetype{
	{"resnet-50", 0.6, 4.4, 9.6, 0.96, 0.80, 0.90, 0.60},
	{"a3c", 3.2, 1.7, 2.2, 0.85, 0.95, 0.25, 0.10},
	{"transformer", 1.5, 3.3, 3.3, 0.93, 0.60, 0.65, 0.45},
	{"small-cnn", 6.0, 3.6, 4.8, 0.90, 0.70, 0.40, 0.20},
	{"gan", 0.5, 4.0, 8.4, 0.92, 0.65, 0.85, 0.55},
	{"lstm", 14, 2.6, 4.0, 0.88, 0.50, 0.45, 0.25},
	{"recommender", 11, 1.6, 1.8, 0.80, 0.55, 0.20, 0.30},
	{"graph-network", 4.5, 2.1, 2.8, 0.82, 0.60, 0.30, 0.35},
	{"speech", 0.9, 3.4, 6.2, 0.94, 0.75, 0.70, 0.40},
	{"diffusion", 0.3, 3.8, 9.0, 0.97, 0.85, 0.95, 0.80},
}

// generations place other GPUs on a scale where a K80 is 0 and a V100 is 1.
// A model's speed-up there is its speed-up on a V100 to that power, so models
// that gain from one generation also gain from the next. The first name found
// in a type's name counts.
var generations = []struct {
	name  string
	power float64
}{
	{"b200", 1.95}, {"h200", 1.7}, {"h100", 1.65}, {"mi300", 1.65}, {"l40", 1.4}, {"4090", 1.4},
	{"a100", 1.35}, {"mi250", 1.35}, {"mi210", 1.2}, {"a6000", 1.2}, {"a40", 1.15}, {"3090", 1.15},
	{"a30", 1.1}, {"a10", 1.05}, {"v100", 1}, {"l4", 0.9}, {"2080", 0.85}, {"t4", 0.65},
	{"p100", 0.7}, {"p40", 0.6}, {"1080", 0.6}, {"k80", 0},
}

// Catalogue returns synthetic speeds for the given GPU types and job sizes,
// and notes that say so.
func Catalogue(gpuTypes []string, sizes []int) (throughput.Table, []string) {
	var t throughput.Table
	notes := []string{"Speeds come from the built-in catalogue, which is synthetic. Give measured ones with --throughputs."}
	for _, gpuType := range gpuTypes {
		generation, power := generationOf(gpuType)
		if generation == "" {
			notes = append(notes, fmt.Sprintf("The catalogue does not know GPU type %q, and takes it to be as fast as a V100.", gpuType))
		}
		speed := func(a archetype) float64 {
			if generation == "p100" {
				return a.k80 * a.p100
			}
			return a.k80 * math.Pow(a.v100, power)
		}
		for i, a := range archetypes {
			for _, size := range sizes {
				key := throughput.Key{Model: a.name, GPUs: size}
				whole := speed(a) * float64(size) * math.Pow(a.scaling, math.Log2(float64(size)))
				t.SetAlone(key, gpuType, whole)
				t.SetSpread(key, gpuType, whole*a.spread)
			}
			for _, b := range archetypes[i:] {
				kept := a.keptBeside(b, power)
				t.SetPair(throughput.Key{Model: a.name, GPUs: 1}, throughput.Key{Model: b.name, GPUs: 1},
					gpuType, [2]float64{speed(a) * kept, speed(b) * kept})
			}
		}
	}
	return t, notes
}

// generationOf returns "" and a V100's power for a type that it does not know.
// That includes MIG slices, such as a100_1g.5gb, which are far slower than their card.
func generationOf(gpuType string) (name string, power float64) {
	for _, g := range generations {
		if strings.Contains(gpuType, g.name) && !strings.Contains(gpuType, "g.") {
			return g.name, g.power
		}
	}
	return "", 1
}

// keptBeside is the share of their speeds that two models keep on one GPU.
// A model fills more of an older GPU, which leaves less to gain.
func (a archetype) keptBeside(b archetype, power float64) float64 {
	const interference = 0.92
	if a.memory+b.memory > 1 {
		return 0
	}
	fullness := (1 + power) / 2
	return interference / max(1, math.Pow(a.busy, fullness)+math.Pow(b.busy, fullness))
}
