package workload

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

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

// meanGain is the mean logarithm of the archetypes' speed-ups from a K80 to a V100.
var meanGain = func() (mean float64) {
	for _, a := range archetypes {
		mean += math.Log(a.v100) / float64(len(archetypes))
	}
	return mean
}()

// generation places a GPU on a scale where a K80 is 0 and a V100 is 1. A model's speed-up
// there is its speed-up on a V100 to that power. So models that gain from one generation
// also gain from the next, and their geometric mean is the GPU's measured speed.
func (g gpu) generation() float64 {
	const p100 = 0.7
	switch {
	case g.basis != paper:
		return 1 + math.Log(g.speed/v100Speed)/meanGain
	case g.words[0] == "p100":
		return p100
	}
	return 0
}

func (a archetype) speedOn(g gpu) float64 {
	if g.basis == paper && g.words[0] == "p100" {
		return a.k80 * a.p100
	}
	return a.k80 * math.Pow(a.v100, g.generation())
}

// Catalogue returns synthetic models' speeds for the given GPU types and job sizes, and notes
// on what they rest on. relative gives the speeds of types in A100s, and outranks what is built in.
func Catalogue(gpuTypes []string, sizes []int, relative map[string]float64) (throughput.Table, []string) {
	var t throughput.Table
	kinds, notes := kindsOf(gpuTypes, relative)
	for k, gpuType := range gpuTypes {
		for i, a := range archetypes {
			for _, size := range sizes {
				key := throughput.Key{Model: a.name, GPUs: size}
				whole := a.speedOn(kinds[k]) * float64(size) * math.Pow(a.scaling, math.Log2(float64(size)))
				t.SetAlone(key, gpuType, whole)
				t.SetSpread(key, gpuType, whole*a.spread)
			}
			for _, b := range archetypes[i:] {
				kept := a.keptBeside(b, max(0, kinds[k].generation()))
				t.SetPair(throughput.Key{Model: a.name, GPUs: 1}, throughput.Key{Model: b.name, GPUs: 1},
					gpuType, [2]float64{a.speedOn(kinds[k]) * kept, b.speedOn(kinds[k]) * kept})
			}
		}
	}
	return t, notes
}

// kindsOf takes a type that it does not know to be as fast as the others on average, or else as a V100.
func kindsOf(gpuTypes []string, relative map[string]float64) (kinds []gpu, notes []string) {
	var generations []float64
	var sources []string
	for _, gpuType := range gpuTypes {
		kind, known := kindOf(gpuType)
		if speed, ok := relative[gpuType]; ok {
			kind, known = gpu{speed: speed, basis: given}, true
		}
		if kinds = append(kinds, kind); known {
			generations = append(generations, kind.generation())
			sources = append(sources, fmt.Sprintf("%s %.2g (%s)", gpuType, speedAt(kind.generation()), kind.basis))
		}
	}
	notes = []string{"Speeds come from the built-in catalogue, which is synthetic. Give measured ones with --throughputs."}
	mean := v100Speed
	if len(generations) > 0 {
		mean = speedAt(stat.Mean(generations, nil))
	}
	if slices.ContainsFunc(kinds, func(g gpu) bool { return g.basis != "" && g.basis != paper && g.speed != v100Speed }) {
		notes[0] += " A typical job's speed, where an A100's is 1, is: " + strings.Join(sources, ", ") + "."
	}
	for i, gpuType := range gpuTypes {
		if kinds[i].basis == "" {
			kinds[i] = gpu{speed: mean, basis: likeness}
			notes = append(notes, fmt.Sprintf("The speed of GPU type %q is unknown, and is taken to be %.2g of an A100's. "+
				"Give it with --relative-speed %s=%.2g, or give each model's with --throughputs.", gpuType, mean, gpuType, mean))
		}
	}
	return kinds, notes
}

// speedAt is the inverse of generation.
func speedAt(generation float64) float64 { return v100Speed * math.Exp((generation-1)*meanGain) }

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
