package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// The speeds are made up, in the range that the Gavel paper measured.
var models = []sandbox.Model{
	{Name: "resnet", V100: 38, P100: 16, K80: 4},
	{Name: "transformer", V100: 13, P100: 13, K80: 4},
	{Name: "a3c", V100: 9, P100: 7, K80: 4},
}

type job struct {
	sandbox.Training
	arrival time.Duration
	// limit is in minutes, and is enough for the slowest type.
	limit int
}

// workload draws jobs as the paper does, on a shorter clock: Poisson arrivals, and
// lengths on a V100 that are log-uniform, here from 20 to 100 seconds.
func workload(n int, seed uint64) []job {
	random := rand.New(rand.NewPCG(seed, 0))
	jobs := make([]job, n)
	var clock time.Duration
	for i := range jobs {
		model := models[random.IntN(len(models))]
		steps := int(model.V100 * 20 * math.Pow(5, random.Float64()))
		limit := int(float64(steps)/model.K80/60) + 2
		jobs[i] = job{arrival: clock, limit: limit, Training: sandbox.Training{
			User:   []string{"alice", "bob"}[i%2],
			Model:  model,
			GPUs:   []int{1, 1, 1, 1, 1, 1, 1, 2, 2, 4}[random.IntN(10)],
			Steps:  steps,
			Sbatch: fmt.Sprint("--nodes 1 --time ", limit),
		}}
		clock += time.Duration(random.ExpFloat64() * float64(2*time.Second))
	}
	return jobs
}

func traceCSV(jobs []job) string {
	text := "model,arrival_seconds,steps,gpus,user,time_limit_seconds\n"
	for _, j := range jobs {
		text += fmt.Sprintf("%s,%.3f,%d,%d,%s,%d\n", j.Model.Name, j.arrival.Seconds(), j.Steps, j.GPUs, j.User, 60*j.limit)
	}
	return text
}

// throughputsCSV lists every size, since the trainer's speed is that of the whole job.
func throughputsCSV() string {
	text := "model,gpus,gpu_type,steps_per_second\n"
	for _, m := range models {
		for _, gpus := range []int{1, 2, 4} {
			text += fmt.Sprintf("%[1]s,%[2]d,v100,%[3]g\n%[1]s,%[2]d,p100,%[4]g\n%[1]s,%[2]d,k80,%[5]g\n", m.Name, gpus, m.V100, m.P100, m.K80)
		}
	}
	return text
}
