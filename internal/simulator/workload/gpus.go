package workload

import (
	"regexp"
	"slices"
	"strings"
)

// A basis is what a GPU's relative speed rests on. docs/what-if.md has the sources in full.
type basis string

const (
	// lambda is the geometric mean over the models of Lambda's deeplearning-benchmark, in half precision.
	lambda basis = "Lambda's benchmarks"
	// milabench is the geometric mean over its workloads of the speed relative to an H100, times the H100's.
	milabench basis = "Mila's milabench"
	// njit marks MIG slices: see sliceSpeeds.
	njit basis = "NJIT's MIG tests"
	// likeness is our own estimate, from a GPU of the same design or from the data sheet.
	likeness basis = "an estimate"
	// paper marks the types whose speeds are the archetypes' own.
	paper basis = "the Gavel paper"
	given basis = "--relative-speed"
)

// v100Speed is in A100s, and ties the archetypes to the table below.
const v100Speed = 0.34

// gpu is a kind of device. Its speed is that of a typical training job, in A100s (80 GB, SXM).
type gpu struct {
	// words must all be in a type's name, the first of them without a digit after it.
	words []string
	speed float64
	basis basis
}

// gpuKinds are tried in order.
var gpuKinds = []gpu{
	{[]string{"b200"}, 2.96, lambda}, // Also the GB200.
	{[]string{"gh200"}, 1.90, lambda},
	{[]string{"h200"}, 2.16, lambda},
	{[]string{"h100", "pcie"}, 1.24, lambda},
	{[]string{"h100"}, 1.84, lambda},
	{[]string{"h800"}, 1.84, likeness},
	{[]string{"mi325"}, 1.31, milabench},
	{[]string{"mi300"}, 1.31, likeness},
	{[]string{"mi250"}, 0.55, likeness}, // Slurm counts each of its two dies as a GPU.
	{[]string{"mi210"}, 0.55, likeness},
	{[]string{"l40s"}, 0.82, milabench},
	{[]string{"l40"}, 0.64, likeness},
	{[]string{"a100", "40"}, 0.79, lambda},
	{[]string{"a100", "pcie"}, 0.95, lambda},
	{[]string{"a100"}, 1, lambda},
	{[]string{"a800"}, 1, likeness},
	{[]string{"6000", "ada"}, 0.64, lambda},
	{[]string{"a6000"}, 0.49, lambda},
	{[]string{"a5000"}, 0.41, lambda},
	{[]string{"a4500"}, 0.34, lambda},
	{[]string{"a40"}, 0.46, lambda},
	{[]string{"a30"}, 0.45, likeness},
	{[]string{"a10"}, 0.32, lambda},
	{[]string{"l4"}, 0.25, likeness},
	{[]string{"4090"}, 0.68, lambda},
	{[]string{"3090"}, 0.42, lambda},
	{[]string{"3080"}, 0.32, lambda},
	{[]string{"rtx8000"}, 0.32, lambda},
	{[]string{"rtx6000"}, 0.34, lambda},
	{[]string{"titan", "rtx"}, 0.34, lambda},
	{[]string{"2080"}, 0.24, lambda},
	{[]string{"1080"}, 0.12, lambda},
	{[]string{"v100"}, v100Speed, lambda},
	{[]string{"t4"}, 0.18, likeness},
	{[]string{"p40"}, 0.15, likeness},
	{[]string{"p100"}, 0, paper},
	{[]string{"k80"}, 0, paper},
}

// sliceSpeeds has, by a MIG slice's sevenths of its card, its part of the card's
// speed: the geometric mean of its part of the multiprocessors, which binds a job
// that fills the card, and of what NJIT measured for GROMACS, which does not.
var sliceSpeeds = map[byte]float64{'1': 0.22, '2': 0.42, '3': 0.62, '4': 0.71, '7': 0.95}

// sliceName matches 1g.10gb, a100_3g.20gb, nvidia_h100_80gb_hbm3_1g.10gb and a100-2g-10gb.
var sliceName = regexp.MustCompile(`(?:^|[^0-9])([1-47])g[._-]?\d+gb?`)

// IsSlice reports whether a GPU type is a MIG slice.
func IsSlice(gpuType string) bool {
	// The test of the letter spares most names the search.
	return strings.Contains(gpuType, "g") && sliceName.MatchString(gpuType)
}

// kindOf finds a device in a site's name for it, such as nvidia_a100-sxm4-80gb.
// A slice whose name has no card is taken to be of an A100.
func kindOf(gpuType string) (gpu, bool) {
	if m := sliceName.FindStringSubmatchIndex(gpuType); m != nil {
		card, known := kindOf(gpuType[:m[2]])
		if !known || card.speed == 0 {
			card.speed = 1
		}
		return gpu{words: []string{"mig"}, speed: card.speed * sliceSpeeds[gpuType[m[2]]], basis: njit}, true
	}
	name := strings.NewReplacer("rtx_", "rtx", "rtx-", "rtx").Replace(gpuType)
	for _, kind := range gpuKinds {
		lacks := func(word string) bool { return !strings.Contains(name, word) }
		if namesCard(name, kind.words[0]) && !slices.ContainsFunc(kind.words[1:], lacks) {
			return kind, true
		}
	}
	return gpu{}, false
}

// namesCard tells an a10 from an a100, and an a40 from an a4000. A memory size may follow at once, as in a10080gb.
func namesCard(name, card string) bool {
	_, rest, found := strings.Cut(name, card)
	return found && cardEnd.MatchString(rest)
}

var cardEnd = regexp.MustCompile(`^(\D|$|[1-9]\d{1,2}g)`)
