package simulator

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// A resizingCase is a workload of jobs with sizes, and the most that elastic's average JCT may be of las's.
type resizingCase struct {
	name   string
	trace  workload.Trace
	config Config
	most   float64
}

func resizingCases(t testing.TB) (cases []resizingCase) {
	for _, c := range []struct {
		name string
		gpus int
		most float64
	}{{"1.0", 36, 0.8}, {"2.6", 36, 0.8}, {"3.4", 36, 0.8}, {"overload", 8, 0.55}} {
		trace, speeds := sharedData(t, "modern-data/elastic-"+c.name+".csv", "modern-data/elastic-speeds.csv")
		cases = append(cases, resizingCase{c.name, trace, Config{
			GPUs: map[string]int{"v100": c.gpus, "p100": c.gpus, "k80": c.gpus}, Throughputs: speeds,
			Mechanism: "credit", Round: 6 * time.Minute, RestartCost: 30 * time.Second, Seed: 1,
		}, c.most})
	}
	return cases
}

// redrawn returns the case with the same mix of jobs, but other run times and arrivals at the same rate.
func (c resizingCase) redrawn(t testing.TB, seed uint64) resizingCase {
	var unit throughput.Table
	unit.SetAlone(throughput.Key{Model: "a step a second", GPUs: 1}, "v100", 1)
	trace, err := workload.Generator{Jobs: len(c.trace.Jobs), Rate: c.trace.Rate(), Seed: seed}.Generate(unit)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(seed, 2))
	for i := range trace.Jobs {
		job, like := &trace.Jobs[i], c.trace.Jobs[random.IntN(len(c.trace.Jobs))]
		job.Model, job.GPUs, job.Sizes = like.Model, like.GPUs, like.Sizes
		job.Steps *= c.config.Throughputs.Alone[throughput.Key{Model: like.Model, GPUs: like.GPUs}]["v100"]
	}
	c.name, c.trace = fmt.Sprintf("%s-seed-%d", c.name, seed), trace
	return c
}

// figures collects those of a case, each with its limit.
type figures struct {
	testing.TB
	text string
}

func (f *figures) atMost(what string, got, most float64) {
	f.Helper()
	if f.text += fmt.Sprintf("%s %.3f; ", what, got); !(got <= most) {
		f.Errorf("%s is %.3f, want at most %v", what, got, most)
	}
}

func restartsPerJob(r Result) float64 { return float64(r.Restarts) / float64(len(r.Jobs)) }

// checkTrueSpeeds returns elastic's result with all jobs resizable.
func (c resizingCase) checkTrueSpeeds(f *figures) Result {
	las, all := simulate(f, c.trace, c.config, "las"), simulate(f, c.trace, c.config, "elastic")
	f.text += fmt.Sprintf("las %.2f h, p99 %.0f h; elastic %.2f h, p99 %.0f h; ", las.AvgJCTHours, las.P99JCTHours, all.AvgJCTHours, all.P99JCTHours)
	f.atMost("JCT over las's", all.AvgJCTHours/las.AvgJCTHours, c.most)
	f.atMost("p99 over las's", all.P99JCTHours/las.P99JCTHours, 0.999)
	f.atMost("restarts a job", restartsPerJob(all), 7)

	c.trace.Jobs = slices.Clone(c.trace.Jobs)
	for i := 1; i < len(c.trace.Jobs); i += 2 {
		c.trace.Jobs[i].Sizes = nil
	}
	half := simulate(f, c.trace, c.config, "elastic")
	var rigid, underLAS float64
	for i := 1; i < len(c.trace.Jobs); i += 2 {
		rigid, underLAS = rigid+half.Jobs[i].JCT().Hours(), underLAS+las.Jobs[i].JCT().Hours()
	}
	f.atMost("half rigid: JCT over las's", half.AvgJCTHours/las.AvgJCTHours, 0.92)
	f.atMost("that of the rigid ones", rigid/underLAS, 1.1)
	f.text += fmt.Sprintf("restarts a job %.1f; ", restartsPerJob(half))
	return all
}

// checkHandicaps holds the runs with learned speeds and with nodes to the one with neither.
func (c resizingCase) checkHandicaps(f *figures, plain Result) {
	learning, onNodes := c.config, c.config
	learning.Estimate, learning.Noise, onNodes.GPUsPerNode = true, 0.05, 8
	for _, variant := range []struct {
		name   string
		config Config
	}{{"learned speeds", learning}, {"8-GPU nodes", onNodes}} {
		got := simulate(f, c.trace, variant.config, "elastic")
		f.atMost(variant.name+": JCT over that without", got.AvgJCTHours/plain.AvgJCTHours, 1.15)
		f.text += fmt.Sprintf("%.2f h, restarts a job %.1f; ", got.AvgJCTHours, restartsPerJob(got))
	}
}

func TestResizingEndsJobsSooner(t *testing.T) {
	for _, c := range resizingCases(t) {
		t.Run(c.name, func(t *testing.T) {
			f := &figures{TB: t}
			// The others take too long to learn their speeds, and are left to the benchmark.
			if plain := c.checkTrueSpeeds(f); c.name == "overload" {
				c.checkHandicaps(f, plain)
			}
			t.Log(f.text)
		})
	}
}

// BenchmarkResizing checks and prints all the figures of docs/resizing.md.
func BenchmarkResizing(b *testing.B) {
	for _, given := range resizingCases(b) {
		for _, c := range []resizingCase{given, given.redrawn(b, 1), given.redrawn(b, 2), given.redrawn(b, 3)} {
			b.Run(c.name, func(b *testing.B) {
				f := &figures{TB: b}
				c.checkHandicaps(f, c.checkTrueSpeeds(f))
				b.Log(f.text)
			})
		}
	}
}
