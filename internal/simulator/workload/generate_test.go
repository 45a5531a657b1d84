package workload

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

func generate(t *testing.T, g Generator) (Trace, throughput.Table) {
	t.Helper()
	speeds, _ := Catalogue([]string{"v100", "k80"}, g.Sizes(), nil)
	trace, err := g.Generate(speeds)
	if err != nil {
		t.Fatal(err)
	}
	return trace, speeds
}

func TestGeneratorFollowsThePapersDistributions(t *testing.T) {
	const n = 20000
	trace, speeds := generate(t, Generator{Jobs: n, Rate: 2.6, MultiGPU: true})
	sizes, long := map[int]float64{}, 0.0
	for _, job := range trace.Jobs {
		sizes[job.GPUs] += 1.0 / n
		u := math.Log10(job.Steps / speeds.Alone[throughput.Key{Model: job.Model, GPUs: job.GPUs}]["v100"] / 60)
		if u < 1.5 || u > 4.001 {
			t.Fatalf("job %s runs for 10^%v minutes", job.ID, u)
		}
		if u > 3 {
			long += 1.0 / n
		}
	}
	near := cmpopts.EquateApprox(0.02, 0.01)
	if diff := cmp.Diff(map[int]float64{1: 0.7, 2: 0.1, 4: 0.15, 8: 0.05}, sizes, near) +
		cmp.Diff([]float64{0.2, 2.6}, []float64{long, trace.Rate()}, near); diff != "" {
		t.Error(diff)
	}
}

func TestTheSeedAloneChoosesTheJobs(t *testing.T) {
	first, _ := generate(t, Generator{Jobs: 20, Rate: 1, Seed: 7})
	denser, _ := generate(t, Generator{Jobs: 30, Rate: 5, Seed: 7})
	other, _ := generate(t, Generator{Jobs: 20, Rate: 1, Seed: 8})
	if diff := cmp.Diff(first.Jobs, denser.Jobs[:20], cmpopts.IgnoreFields(Job{}, "Arrival")); diff != "" {
		t.Error(diff)
	}
	if cmp.Equal(first, other) {
		t.Error("two seeds gave the same jobs")
	}
}

func TestAtRateScalesACopy(t *testing.T) {
	trace := Trace{Jobs: []Job{{}, {Arrival: time.Hour}, {Arrival: 4 * time.Hour}}}
	got, err := trace.AtRate(2)
	want := Trace{Jobs: []Job{{}, {Arrival: 15 * time.Minute}, {Arrival: time.Hour}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" || trace.Rate() != 0.5 {
		t.Errorf("%v; the original's rate is now %v\n%s", err, trace.Rate(), diff)
	}
}

func TestCatalogueHasThePapersSpeedUps(t *testing.T) {
	speeds, notes := Catalogue([]string{"k80", "p100", "tesla_v100-sxm3", "gaudi3"}, []int{1}, nil)
	over := func(model, gpuType string) float64 {
		alone := speeds.Alone[throughput.Key{Model: model, GPUs: 1}]
		return alone[gpuType] / alone["k80"]
	}
	const v100 = "tesla_v100-sxm3"
	got := []float64{over("resnet-50", v100), over("a3c", v100), over("transformer", "p100"), over("transformer", v100)}
	if diff := cmp.Diff([]float64{9.6, 2.2, 3.3, 3.3}, got, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
		t.Error(diff)
	}
	if len(notes) != 2 || !strings.Contains(notes[0], "synthetic") || !strings.Contains(notes[1], "--relative-speed gaudi3=") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestStandInsCanRunWhereTheJobRan(t *testing.T) {
	speeds, err := throughput.Parse("f", []byte("model,type,throughput\nbig,k80,0\nbig,v100,5\nsmall,k80,1\n"))
	if err != nil {
		t.Fatal(err)
	}
	ran := []Run{{GPUType: "k80", Time: time.Hour}}
	trace := Trace{Jobs: []Job{
		{Model: "a", GPUs: 1, Runs: ran}, {Model: "d", GPUs: 1, Runs: ran}, {Model: "BIG", GPUs: 1, Runs: ran},
		{Model: "counted in steps", GPUs: 1, Steps: 5}, {Model: "too large", GPUs: 8, Runs: ran},
	}}
	trace.ChooseStandIns(speeds)
	var got []string
	for _, job := range trace.Jobs {
		got = append(got, job.StandIn)
	}
	if diff := cmp.Diff([]string{"small", "small", "", "", ""}, got); diff != "" || !strings.Contains(trace.Notes[0], "2 of the 5") {
		t.Errorf("%q\n%s", trace.Notes, diff)
	}
}
