package simulator

import (
	"flag"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

func TestMain(m *testing.M) {
	// The same cases in every run; -rapid.seed picks others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func drawCase(t *rapid.T) (workload.Trace, Config, string) {
	names := slices.Concat(baselines, policy.Names(), []string{"las-agnostic", "las-pairs", "elastic", "elastic", "elastic-agnostic"})
	name := rapid.SampledFrom(names).Draw(t, "policy")
	config := Config{
		GPUs:        map[string]int{"v100": rapid.IntRange(4, 6).Draw(t, "v100"), "k80": rapid.IntRange(0, 5).Draw(t, "k80")},
		GPUsPerNode: rapid.SampledFrom([]int{0, 1, 2, 4}).Draw(t, "per node"),
		Prices:      map[string]float64{"v100": 3, "k80": 1},
		Mechanism:   rapid.SampledFrom([]string{"credit", "paper"}).Draw(t, "mechanism"),
		Round:       6 * time.Minute,
		RestartCost: rapid.SampledFrom([]time.Duration{0, 30 * time.Second}).Draw(t, "restart cost"),
		Estimate:    rapid.Bool().Draw(t, "estimate"),
		Seed:        rapid.Uint64().Draw(t, "seed"),
		Timeline:    true,
	}
	sizes := []int{1, 1, 2, 4}
	if name == "allox" {
		sizes = []int{1}
	}
	config.Throughputs, _ = workload.Catalogue([]string{"v100", "k80"}, sizes, nil)
	var trace workload.Trace
	var arrival time.Duration
	for i := range rapid.IntRange(1, 25).Draw(t, "jobs") {
		trace.Jobs = append(trace.Jobs, workload.Job{
			ID:      strconv.Itoa(i),
			Model:   rapid.SampledFrom([]string{"resnet-50", "a3c", "lstm"}).Draw(t, "model"),
			GPUs:    rapid.SampledFrom(sizes).Draw(t, "GPUs"),
			Arrival: arrival,
			Steps:   float64(rapid.IntRange(1, 30).Draw(t, "thousands of steps") * 1000),
			Weight:  float64(rapid.IntRange(1, 2).Draw(t, "weight")),
			SLO:     float64(rapid.IntRange(0, 3).Draw(t, "slo")),
			Types:   rapid.SampledFrom([][]string{nil, nil, {"v100"}}).Draw(t, "types"),
			Fixed:   rapid.IntRange(0, 5).Draw(t, "fixed") == 5,
		})
		trace.Jobs[i].LeftToSlurm = trace.Jobs[i].Fixed && rapid.Bool().Draw(t, "left to Slurm")
		trace.Jobs[i].Sizes = rapid.SampledFrom([][]int{nil, {1, 2, 4}}).Draw(t, "sizes")
		arrival += time.Duration(rapid.IntRange(0, 600).Draw(t, "gap")) * time.Second
	}
	return trace, config, name
}

func TestEveryPolicyFinishesEveryJobWithinTheHardware(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trace, config, name := drawCase(t)
		result, err := try(t.Context(), trace, config, name)
		if err != nil {
			t.Fatal(err)
		}
		if len(result.Jobs) != len(trace.Jobs) {
			t.Fatalf("%d of %d jobs finished", len(result.Jobs), len(trace.Jobs))
		}
		for i, job := range result.Jobs {
			resized := slices.ContainsFunc(job.Spans, func(s report.Span) bool { return s.GPUs != 0 })
			if resized && (!strings.HasPrefix(name, "elastic") || trace.Jobs[i].Sizes == nil || trace.Jobs[i].Fixed) {
				t.Fatalf("job %d was resized: %+v", i, job.Spans)
			}
			if job.JCT() < job.Alone-time.Microsecond && !resized || job.Spans[0].From < job.Submitted || job.Spans[len(job.Spans)-1].To != job.End {
				t.Fatalf("job %d has an impossible history: %+v", i, job)
			}
			for k, span := range job.Spans {
				if used := inUse(result, span.GPUType, span.From); used > float64(config.GPUs[span.GPUType]) {
					t.Fatalf("%v %s are in use at %v", used, span.GPUType, span.From)
				}
				if trace.Jobs[i].Fixed && k > 0 && (job.Spans[k-1].To != span.From || job.Spans[k-1].GPUType != span.GPUType) {
					t.Fatalf("fixed job %d was stopped: %+v", i, job.Spans)
				}
			}
		}
		again, err := try(t.Context(), trace, config, name)
		if diff := cmp.Diff(result, again); err != nil || diff != "" {
			t.Fatalf("the same seed gave another result: %v\n%s", err, diff)
		}
	})
}

func TestCooperativeModePutsNoJobBeyondTheSlowdown(t *testing.T) {
	moves := 0
	rapid.Check(t, func(t *rapid.T) {
		trace, config, _ := drawCase(t)
		config.Mechanism, config.Estimate = "credit", false
		config.MaxSlowdown = rapid.SampledFrom([]float64{1, 1.5, 3}).Draw(t, "slowdown")
		result, err := try(t.Context(), trace, config, "cooperative")
		if err != nil {
			t.Fatal(err)
		}
		moves += result.Restarts
		for i, job := range result.Jobs {
			given := trace.Jobs[i]
			speeds := config.Throughputs.Alone[throughput.Key{Model: given.Model, GPUs: given.GPUs}]
			for k, span := range job.Spans[1:] {
				if speeds[span.GPUType]*config.MaxSlowdown < speeds[job.Spans[0].GPUType] || given.Fixed || job.Spans[k].To != span.From {
					t.Fatalf("job %d, with the speeds %v, ran as %+v", i, speeds, job.Spans)
				}
				if used := inUse(result, span.GPUType, span.From); used > float64(config.GPUs[span.GPUType]) {
					t.Fatalf("%v %s are in use at %v", used, span.GPUType, span.From)
				}
			}
		}
	})
	if moves < 50 {
		t.Errorf("only %d moves were made, which shows little", moves)
	}
}

func TestCooperativeModeIsSlurmIfNoJobCanMove(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trace, config, _ := drawCase(t)
		config.Mechanism = "credit"
		for i := range trace.Jobs {
			trace.Jobs[i].Fixed = true
		}
		plain, plainErr := try(t.Context(), trace, config, "slurm")
		got, err := try(t.Context(), trace, config, "cooperative")
		if diff := cmp.Diff(plain.Jobs, got.Jobs); err != nil || plainErr != nil || diff != "" {
			t.Fatalf("%v, %v; the jobs differ (-slurm +cooperative):\n%s", plainErr, err, diff)
		}
	})
}

func inUse(result Result, gpuType string, at time.Duration) float64 {
	var gpus float64
	for _, job := range result.Jobs {
		for _, span := range job.Spans {
			switch {
			case span.GPUType != gpuType || at < span.From || at >= span.To:
			case span.Shared:
				gpus += float64(job.GPUs) / 2
			case span.GPUs != 0:
				gpus += float64(span.GPUs)
			default:
				gpus += float64(job.GPUs)
			}
		}
	}
	return gpus
}

func TestMatchFindsTheCheapest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.IntRange(1, 4).Draw(t, "rows")
		columns := rapid.IntRange(rows, 6).Draw(t, "columns")
		costs := rapid.SliceOfN(rapid.SampledFrom([]float64{0, 1, 2, 3, 5, 8, 13, math.Inf(1)}), rows*columns, rows*columns).Draw(t, "costs")
		cost := func(row, column int) float64 { return costs[row*columns+column] }
		var cheapest func(row int, taken uint) float64
		cheapest = func(row int, taken uint) float64 {
			if row == rows {
				return 0
			}
			best := math.Inf(1)
			for c := range columns {
				if taken&(1<<c) == 0 {
					best = min(best, cost(row, c)+cheapest(row+1, taken|1<<c))
				}
			}
			return best
		}
		want := cheapest(0, 0)
		if math.IsInf(want, 1) {
			t.Skip("there is no matching")
		}
		chosen := match(rows, columns, cost)
		var got float64
		for row, column := range chosen {
			got += cost(row, column)
		}
		if got != want || len(slices.Compact(slices.Sorted(slices.Values(chosen)))) != rows {
			t.Fatalf("%v costs %v, want %v", chosen, got, want)
		}
	})
}
