package policy_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/highs"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// overloaded has three types, all jobs distinct, mixed sizes and weights, and
// four times as many GPUs asked for as there are.
func overloaded(jobs int) recipe {
	return recipe{Seed: 1, Jobs: jobs, Types: 3, Load: 4, Accounts: 10, Depth: 1}
}

// cpuTime is that of the whole process, so it counts the garbage collector.
func cpuTime(b *testing.B, f func()) time.Duration {
	now := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	start := now()
	f()
	return now() - start
}

// solveTime is the median of three turns, each of which solves at least 50,000 jobs from scratch.
func solveTime(b *testing.B, p policy.Problem) time.Duration {
	repeats := 1 + 50_000/len(p.Jobs)
	if len(p.Pairs) > 0 {
		repeats = 1
	}
	turns := make([]time.Duration, 3)
	for i := range turns {
		turns[i] = cpuTime(b, func() {
			for range repeats {
				solve(b, p)
			}
		})
	}
	slices.Sort(turns)
	return turns[len(turns)/2] / time.Duration(repeats)
}

// wholeTime is what HiGHS needs, by its faster method and with its default
// settings, for the first level of las alone. It also returns that level.
func wholeTime(b *testing.B, p policy.Problem) (fastest time.Duration, level float64) {
	w, limit := newWhole(p), time.Hour
	for _, method := range []string{"ipm", "simplex"} {
		w.options = highs.Options{"solver": method}
		ctx, cancel := context.WithTimeout(b.Context(), limit)
		var a answer
		var err error
		start := time.Now()
		took := cpuTime(b, func() { a, err = w.try(ctx, question{slope: w.each(w.lasSlope)}) })
		switch {
		case err == nil && (fastest == 0 || took < fastest):
			fastest, level, limit = took, a.objective, time.Since(start)*5/4
		case err != nil && ctx.Err() == nil:
			b.Fatal(err)
		}
		cancel()
	}
	return fastest, level
}

// report prints a time in place of the benchmark's own.
func report(b *testing.B, took time.Duration) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds()*1000, "cpu-ms")
}

// ratio reports how many times one time is another, and fails outside the target.
func ratio(b *testing.B, unit string, of, to time.Duration, least, most float64) {
	value := of.Seconds() / to.Seconds()
	b.ReportMetric(value, unit)
	if value < least || value > most {
		b.Errorf("%.3g %s (%v and %v) misses the target of %g to %g", value, unit, of, to, least, most)
	}
}

func BenchmarkAgainstWholeLP(b *testing.B) {
	for _, target := range []struct{ jobs, speedup int }{{2048, 20}, {16384, 100}} {
		b.Run(fmt.Sprint("las/", target.jobs), func(b *testing.B) {
			p := overloaded(target.jobs).problem("las")
			baseline, level := wholeTime(b, p)
			near(b, "the objective", solve(b, p).Objective, level)
			took := solveTime(b, p)
			report(b, took)
			b.ReportMetric(baseline.Seconds()*1000, "whole-LP-ms")
			ratio(b, "x-faster", baseline, took, float64(target.speedup), inf)
		})
	}
	b.Run("las-pairs/2048", func(b *testing.B) {
		r := overloaded(2048)
		r.Models = 26
		baseline, _ := wholeTime(b, r.problem("las"))
		r.Pairs = "models"
		took := solveTime(b, r.problem("las"))
		report(b, took)
		b.ReportMetric(baseline.Seconds()*1000, "whole-LP-ms")
		ratio(b, "x-faster", baseline, took, 1, inf)
	})
}

// variant is a policy, or hierarchical on a three-level tree of 100 leaves, half of them FIFO.
func variant(name string, jobs int) policy.Problem {
	r := overloaded(jobs)
	if name == "tree" {
		name, r.Accounts, r.Depth, r.Queues = "hierarchical", 100, 3, true
	}
	return r.problem(name)
}

func BenchmarkAgainstLAS(b *testing.B) {
	for _, jobs := range []int{2048, 16384} {
		las := solveTime(b, variant("las", jobs))
		for _, name := range append(policy.Names(), "tree") {
			if name == "las" {
				continue
			}
			b.Run(fmt.Sprint(name, "/", jobs), func(b *testing.B) {
				took := solveTime(b, variant(name, jobs))
				report(b, took)
				ratio(b, "x-las", took, las, 0, 10)
			})
		}
	}
}

func BenchmarkGrowth(b *testing.B) {
	for _, name := range []string{"las", "ftf", "makespan", "fifo", "hierarchical", "tree", "srpt", "market"} {
		b.Run(name+"/100000", func(b *testing.B) {
			small := solveTime(b, variant(name, 10_000))
			// Everything allocated, the problem included, is more than is ever in use.
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			p := variant(name, 100_000)
			solve(b, p)
			runtime.ReadMemStats(&after)
			megabytes := float64(after.TotalAlloc-before.TotalAlloc) / 1e6
			if b.ReportMetric(megabytes, "MB"); megabytes > 500 {
				b.Errorf("%.0f MB misses the target of 500", megabytes)
			}
			large := solveTime(b, p)
			report(b, large)
			ratio(b, "x-10000-jobs", large, small, 0, 15)
			if most, ok := map[string]float64{"srpt": 2, "market": 20}[name]; ok {
				ratio(b, "x-las", large, solveTime(b, variant("las", 100_000)), 0, most)
			}
		})
	}
}

// BenchmarkSeries is the simulator's use: 200 jobs of 26 models, one leaving and one arriving each time.
func BenchmarkSeries(b *testing.B) {
	for _, c := range []struct{ name, policy, pairs string }{{"las", "las", ""}, {"ftf", "ftf", ""}, {"las-pairs", "las", "models"}} {
		b.Run(c.name+"/200", func(b *testing.B) {
			const solves = 200
			p := recipe{Seed: 1, Jobs: 200 + solves, Types: 3, Models: 26, Load: 4, Uniform: true, Pairs: c.pairs}.problem(c.policy)
			jobs := p.Jobs
			var solver policy.Solver
			report(b, cpuTime(b, func() {
				for i := range solves {
					p.Jobs = jobs[i : i+200]
					if _, err := solver.Solve(b.Context(), p); err != nil {
						b.Fatal(err)
					}
				}
			})/solves)
		})
	}
}
