package workload

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// Generator makes the workloads of the Gavel paper: Poisson arrivals, models
// drawn evenly, and run times from half an hour to a week.
type Generator struct {
	Jobs int
	// Rate is in jobs per hour.
	Rate float64
	// MultiGPU gives 70, 10, 15 and 5% of the jobs 1, 2, 4 and 8 GPUs.
	MultiGPU bool
	Seed     uint64
}

var sizeMix = []int{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 4, 4, 4, 8}

// Sizes lists the GPU counts that the jobs can have.
func (g Generator) Sizes() []int {
	if g.MultiGPU {
		return slices.Compact(slices.Clone(sizeMix))
	}
	return []int{1}
}

// Generate draws jobs from the models of a table. One seed gives the same jobs
// at every rate, and a longer trace begins with the shorter one.
func (g Generator) Generate(speeds throughput.Table) (Trace, error) {
	if err := checkRate(g.Jobs, g.Rate); err != nil {
		return Trace{}, err
	}
	models := modelsBySize(speeds)
	for _, size := range g.Sizes() {
		if len(models[size]) == 0 {
			return Trace{}, fmt.Errorf("the throughputs have no model that runs on %d GPUs, so such jobs cannot be generated", size)
		}
	}
	random := rand.New(rand.NewPCG(g.Seed, 0))
	var trace Trace
	var hours float64
	for i := range g.Jobs {
		size := 1
		if g.MultiGPU {
			size = sizeMix[random.IntN(len(sizeMix))]
		}
		key := models[size][random.IntN(len(models[size]))]
		speed := cmp.Or(speeds.Alone[key]["v100"], fastest(speeds.Alone[key]))
		trace.Jobs = append(trace.Jobs, Job{
			ID:      strconv.Itoa(i),
			Model:   key.Model,
			User:    key.User,
			Arrival: seconds(hours * time.Hour.Seconds()),
			GPUs:    size,
			Steps:   math.Ceil(runTime(random).Seconds() * speed),
		})
		hours += random.ExpFloat64() / g.Rate
	}
	return trace, nil
}

// runTime is 10^u minutes, with u in [1.5, 3] for 80% of jobs and in [3, 4] for the rest.
func runTime(random *rand.Rand) time.Duration {
	low, high := 1.5, 3.0
	if random.Float64() >= 0.8 {
		low, high = 3, 4
	}
	return seconds(60 * math.Pow(10, low+(high-low)*random.Float64()))
}

// modelsBySize lists, in a fixed order, the models that run somewhere.
func modelsBySize(speeds throughput.Table) map[int][]throughput.Key {
	models := map[int][]throughput.Key{}
	for _, key := range slices.SortedFunc(maps.Keys(speeds.Alone), throughput.Key.Compare) {
		if fastest(speeds.Alone[key]) > 0 {
			models[key.GPUs] = append(models[key.GPUs], key)
		}
	}
	return models
}

func fastest(speeds map[string]float64) float64 {
	var best float64
	for _, speed := range speeds {
		best = max(best, speed)
	}
	return best
}
