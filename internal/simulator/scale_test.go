package simulator

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// A site is a cluster of three types in nodes of 8, and the work that it gets.
type site struct {
	gpus, jobs int
	// Jobs arrive at random over span, or together if that is 0. At average speeds they come to gpuHours.
	span     time.Duration
	gpuHours float64
	movable  float64
	// fewUsers has four, the first with over half of the jobs. Otherwise there are a hundred alike.
	fewUsers bool
}

// month is 100,000 jobs on 640 GPUs, or the first part of them.
func month(load, movable, part float64) site {
	const span = 30 * 24 * time.Hour
	return site{gpus: 640, jobs: int(100_000 * part), span: time.Duration(float64(span) * part), gpuHours: load * 640 * span.Hours() * part, movable: movable}
}

// together is jobs that arrive at once on 64 GPUs.
func together(jobs int, movable float64) site {
	return site{gpus: 64, jobs: jobs, gpuHours: 4 * float64(jobs), movable: movable, fewUsers: true}
}

// generate draws sizes from 1 to 16 GPUs, log-normal run times that are mostly short, and limits of up to 5 times as long.
func (s site) generate() (workload.Trace, Config) {
	const models, users = 25, 100
	random := rand.New(rand.NewPCG(1, 2))
	config := Config{
		GPUs: map[string]int{"fast": s.gpus / 4, "medium": s.gpus / 4, "slow": s.gpus / 2}, GPUsPerNode: 8,
		Mechanism: "credit", Round: 6 * time.Minute, RestartCost: 30 * time.Second, MaxSlowdown: 1,
	}
	sizes := []int{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 4, 4, 4, 4, 8, 8, 16}
	for model := range models {
		fast, medium := 1.5+2.5*random.Float64(), 1+1.5*random.Float64()
		mean := (fast + medium + 2) / 4
		for gpuType, speed := range map[string]float64{"fast": fast, "medium": medium, "slow": 1} {
			for gpus := 1; gpus <= 16; gpus *= 2 {
				config.Throughputs.SetAlone(throughput.Key{Model: fmt.Sprint("m", model), GPUs: gpus}, gpuType, speed/mean)
			}
		}
	}
	jobs, arrival, gpuHours := make([]workload.Job, s.jobs), time.Duration(0), 0.0
	for i := range jobs {
		jobs[i] = workload.Job{
			ID: fmt.Sprint(i), Model: fmt.Sprint("m", random.IntN(models)), User: fmt.Sprint("u", random.IntN(users)), Arrival: arrival,
			GPUs: sizes[random.IntN(len(sizes))], Steps: min(math.Exp(1.6*random.NormFloat64()), 80), Fixed: random.Float64() >= s.movable,
		}
		if s.fewUsers {
			jobs[i].User = fmt.Sprint("u", min(3, int(random.ExpFloat64())))
		}
		arrival += time.Duration(random.ExpFloat64() * float64(s.span) / float64(s.jobs))
		gpuHours += jobs[i].Steps * float64(jobs[i].GPUs) / time.Hour.Seconds()
	}
	for i := range jobs {
		jobs[i].Steps *= s.gpuHours / gpuHours
		jobs[i].TimeLimit = duration(jobs[i].Steps*(2+3*random.Float64())).Truncate(time.Hour) + time.Hour
	}
	return workload.Trace{Jobs: jobs}, config
}

// cpuSeconds is the time of one simulation, garbage collection included. A short one is repeated for a second.
func (s site) cpuSeconds(b *testing.B, policy string) float64 {
	b.Helper()
	trace, config := s.generate()
	runtime.GC()
	before, runs := clustertest.CPUTime(), 0.0
	for ; clustertest.CPUTime()-before < time.Second; runs++ {
		simulate(b, trace, config, policy)
	}
	return (clustertest.CPUTime() - before).Seconds() / runs
}

func reportRatio(b *testing.B, base, seconds, most float64) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(base, "base-cpu-s")
	b.ReportMetric(seconds, "cpu-s")
	b.ReportMetric(seconds/base, "times")
	if seconds > most*base {
		b.Errorf("%.3f CPU seconds are %.1f times %.3f; the target is at most %v times", seconds, seconds/base, base, most)
	}
}

func BenchmarkTenTimesTheJobs(b *testing.B) {
	for _, policy := range []string{"slurm", "cooperative", "las", "ftf", "hierarchical", "fifo", "srpt"} {
		for _, movable := range []float64{1, 0.2} {
			for _, jobs := range []int{300, 3000} {
				b.Run(fmt.Sprintf("%s/movable=%v/jobs=%d", policy, movable, jobs), func(b *testing.B) {
					reportRatio(b, together(jobs, movable).cpuSeconds(b, policy), together(10*jobs, movable).cpuSeconds(b, policy), 15)
				})
			}
		}
	}
}

// BenchmarkMonth compares las with slurm. With -short it takes the first three days.
func BenchmarkMonth(b *testing.B) {
	part := 1.0
	if testing.Short() {
		part = 0.1
	}
	for _, load := range []float64{0.85, 1.5} {
		for _, movable := range []float64{1, 0.2} {
			b.Run(fmt.Sprintf("load=%v/movable=%v", load, movable), func(b *testing.B) {
				s := month(load, movable, part)
				reportRatio(b, s.cpuSeconds(b, "slurm"), s.cpuSeconds(b, "las"), 10)
			})
		}
	}
}
