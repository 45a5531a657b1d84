package simulator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// Jobs in these tests do 3600 steps for each hour on a slow GPU.
const speedsCSV = `model,gpus,type,throughput,spread,partner,partner_steps_per_second
keen,1,fast,4
keen,1,slow,1
dull,1,fast,1.25
dull,1,slow,1
picky,1,fast,4
picky,1,slow,0
wide,2,fast,4
wide,2,slow,1
wide,2,slow,0.5,yes
dull,1,slow,0.8,,dull,0.8
`

// jobs reads rows of model,arrival_seconds,steps and then the given columns.
func jobs(tb testing.TB, columns string, rows ...string) workload.Trace {
	tb.Helper()
	trace, err := workload.ParseTrace("jobs", []byte("model,arrival_seconds,steps,"+columns+"\n"+strings.Join(rows, "\n")))
	if err != nil {
		tb.Fatal(err)
	}
	return trace
}

func clusterOf(tb testing.TB, fast, slow int) Config {
	tb.Helper()
	speeds, err := throughput.Parse("speeds", []byte(speedsCSV))
	if err != nil {
		tb.Fatal(err)
	}
	return Config{GPUs: map[string]int{"fast": fast, "slow": slow}, Throughputs: speeds, Mechanism: "credit", Round: 6 * time.Minute}
}

func try(ctx context.Context, trace workload.Trace, config Config, policy string) (Result, error) {
	p, err := ParsePolicy(policy)
	if err != nil {
		return Result{}, err
	}
	s, err := New(ctx, trace, config)
	if err != nil {
		return Result{}, err
	}
	return s.Run(ctx, p, func() {})
}

func simulate(tb testing.TB, trace workload.Trace, config Config, policy string) Result {
	tb.Helper()
	result, err := try(tb.Context(), trace, config, policy)
	if err != nil {
		tb.Fatal(err)
	}
	return result
}

var roughly = cmpopts.EquateApprox(1e-6, 1e-9)

func TestWhenJobsEnd(t *testing.T) {
	tests := map[string]struct {
		policy     string
		fast, slow int
		change     func(*Config)
		trace      workload.Trace
		hours      []float64
	}{
		"slurm-fastest gives the fast GPU to whoever comes first": {"slurm-fastest", 1, 1, nil,
			jobs(t, "", "dull,0,4500", "keen,0,14400"), []float64{1, 4}},
		"allox gives it to the job that gains most": {"allox", 1, 1, nil,
			jobs(t, "", "dull,0,3600", "keen,0,14400"), []float64{1, 1}},
		"allox runs the shortest first": {"allox", 0, 1, nil,
			jobs(t, "", "dull,0,7200", "dull,0,3600"), []float64{3, 1}},
		"allox pays a restart to take an idle faster GPU": {"allox", 1, 1, func(c *Config) { c.RestartCost = 30 * time.Minute },
			jobs(t, "", "picky,0,14400", "keen,0,18000"), []float64{1, 2.5}},
		"backfill lets a short job pass": {"slurm", 0, 2, nil,
			jobs(t, "gpus", "dull,0,7200", "wide,0,3600,2", "dull,0,3600"), []float64{2, 3, 1}},
		"backfill holds back a job that would delay the first": {"slurm", 0, 2, nil,
			jobs(t, "gpus", "dull,0,7200", "wide,0,3600,2", "dull,0,10800"), []float64{2, 3, 6}},
		"backfill goes by time limits": {"slurm", 0, 2, nil,
			jobs(t, "gpus,time_limit_seconds", "dull,0,7200", "wide,0,3600,2", "dull,0,3600,1,9000"), []float64{2, 3, 4}},
		"backfill gives a long job GPUs that the first will not need": {"slurm-fastest", 1, 2, nil,
			jobs(t, "gpus,types", "dull,0,7200,1,slow", "wide,0,3600,2", "keen,0,72000"), []float64{2, 3, 5}},
		"the fluid ideal shares a GPU evenly": {"fluid", 0, 1, nil,
			jobs(t, "", "dull,0,3600", "dull,0,7200"), []float64{2, 3}},
		"the fluid ideal honours weights": {"fluid", 0, 1, nil,
			jobs(t, "weight", "dull,0,10800,3", "dull,0,10800"), []float64{4, 6}},
		"the fluid ideal with pairs": {"las-pairs-fluid", 0, 1, nil,
			jobs(t, "", "dull,0,2880", "dull,0,2880"), []float64{1, 1}},
		"gandiva packs two jobs that fit": {"gandiva", 0, 1, nil,
			jobs(t, "", "dull,0,2880", "dull,0,6480"), []float64{1, 2}},
		"gandiva slices time between two that do not": {"gandiva", 0, 1, nil,
			jobs(t, "", "keen,0,3600", "keen,0,3600"), []float64{1.9, 2}},
		"gavel pairs jobs": {"las-pairs", 0, 1, nil,
			jobs(t, "", "dull,0,2880", "dull,0,2880"), []float64{1, 1}},
		"gavel does not stop a fixed job": {"las", 0, 1, nil,
			jobs(t, "fixed", "dull,0,36000,yes", "dull,60,3600"), []float64{10, 11}},
		"slurm starts a job that is left to it as soon as there is room": {"las", 0, 1, nil,
			jobs(t, "left_to_slurm", "dull,0,3600,yes", "dull,0,3600"), []float64{1, 2}},
		"gavel clears nodes for such a job after three rounds": {"las", 0, 2, nil,
			jobs(t, "gpus,left_to_slurm", "dull,0,36000", "dull,0,36000", "wide,360,3600,2,yes"), []float64{11, 11, 1.4}},
		"gavel honours a named type": {"las", 1, 1, nil,
			jobs(t, "types", "keen,0,3600,slow"), []float64{1}},
		"a job over two nodes runs at its spread speed": {"las", 0, 2, func(c *Config) { c.GPUsPerNode = 1 },
			jobs(t, "gpus", "wide,0,3600,2"), []float64{2}},
		"a recorded run time holds on its own type, and scales on another": {"slurm", 2, 0, nil,
			jobs(t, "run_seconds,ran_on", "keen,0,,3600,fast", "keen,0,,3600,slow"), []float64{1, 0.25}},
		"an idle year is skipped": {"las", 0, 1, nil,
			jobs(t, "", "dull,0,3600", "dull,31536000,3600"), []float64{1, 8761}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			config := clusterOf(t, tt.fast, tt.slow)
			if tt.change != nil {
				tt.change(&config)
			}
			var got []float64
			for _, job := range simulate(t, tt.trace, config, tt.policy).Jobs {
				got = append(got, job.End.Hours())
			}
			if diff := cmp.Diff(tt.hours, got, roughly); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestFiguresDescribeTheMeasuredJobs(t *testing.T) {
	config := clusterOf(t, 0, 2)
	config.Prices, config.Measure = map[string]float64{"slow": 3}, Range{1, 3}
	// The first job holds one GPU throughout, and the other two take turns from hour 1 to hour 4.
	trace := jobs(t, "slo", "dull,0,360000", "dull,3600,7200,1.2", "dull,3600,3600,1.2", "dull,36000,3600")
	want := Result{
		Policy: "slurm", JobsCompleted: 2, AvgJCTHours: 2.5, P99JCTHours: 3, MakespanHours: 3, AvgWaitHours: 1, P95WaitHours: 2, AvgQueuedHours: 1,
		// On a third of the cluster, then a half, they would take 2.5 h and 1.5 h.
		AvgFTF: 1.4, MaxFTF: 2,
		Utilization: 1, GPUHours: 3, Cost: new(9.0), MissedDeadlines: 1,
	}
	if diff := cmp.Diff(want, simulate(t, trace, config, "slurm"), roughly, cmpopts.IgnoreFields(Result{}, "Jobs")); diff != "" {
		t.Error(diff)
	}
}

func TestEachRestartIsChargedOnce(t *testing.T) {
	config := clusterOf(t, 0, 1)
	config.Mechanism, config.RestartCost = "paper", time.Minute
	got := simulate(t, jobs(t, "", "dull,0,3600", "dull,0,3600"), config, "las")
	if want := 2 + float64(got.Restarts)/60; got.Restarts < 10 || !cmp.Equal(got.MakespanHours, want, roughly) {
		t.Errorf("%d restarts and a makespan of %v h, want at least 10 and %v h", got.Restarts, got.MakespanHours, want)
	}
}

func TestJobsThatCannotRunAreNamed(t *testing.T) {
	trace := jobs(t, "gpus,types,id",
		"ＤULL,0,1,1,,fine", "other,0,1,1,,a", "dull,0,1,2,,b", "wide,0,1,2,,c", "picky,0,1,1,,d",
		"dull,0,1,1,h100,e", "dull,0,0,1,,f", "dull,0,1e12,1,,g", "dull,0,1,0,,h")
	s, err := New(t.Context(), trace, clusterOf(t, 0, 1))
	if err != nil {
		t.Fatal(err)
	}
	want := []workload.Skipped{
		{Job: "a", Reason: `no speed is known for "other" on 1 GPU`},
		{Job: "b", Reason: `no speed is known for "dull" on 2 GPUs`},
		{Job: "c", Reason: "no type that it can use has room for 2 GPUs"},
		{Job: "d", Reason: `"picky" on 1 GPU has no speed above 0 on a type that it may use`},
		{Job: "e", Reason: "it asks for h100, which the cluster lacks"},
		{Job: "f", Reason: "it has no work to do"},
		{Job: "g", Reason: "it would run for more than ten years"},
		{Job: "h", Reason: "it uses no GPU"},
	}
	if diff := cmp.Diff(want, s.Skipped()); diff != "" || s.Measured() != 1 {
		t.Errorf("%d measured, want 1\n%s", s.Measured(), diff)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	two := jobs(t, "", "keen,0,3600", "keen,0,3600")
	tests := map[string]struct {
		policy string
		change func(*Config)
		trace  workload.Trace
		want   string
	}{
		"unknown policy":       {"slurm-pairs", nil, two, `policy "slurm-pairs" is unknown`},
		"no prices":            {"min-cost", nil, two, "give them with --prices"},
		"allox with large job": {"allox", func(c *Config) { c.GPUs["slow"] = 2 }, jobs(t, "gpus", "wide,0,1,2"), `but job "line 2" has 2`},
		"nothing can run":      {"las", nil, jobs(t, "", "picky,0,1"), "none of the jobs can be simulated"},
		"range past the end":   {"las", func(c *Config) { c.Measure = Range{2, 5} }, two, "the trace has only 2"},
		"no time for any step": {"gandiva", func(c *Config) { c.RestartCost = c.Round }, two, "a restart takes a whole round"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			config := clusterOf(t, 0, 1)
			if tt.change != nil {
				tt.change(&config)
			}
			if _, err := try(t.Context(), tt.trace, config, tt.policy); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %s", err, tt.want)
			}
		})
	}
}

func TestCancellingEndsARun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := try(ctx, jobs(t, "", "dull,0,1"), clusterOf(t, 0, 1), "las"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
}

func TestEstimateHidesTheTruthAndReportsNoisySpeeds(t *testing.T) {
	config := clusterOf(t, 0, 1)
	config.Estimate, config.Noise = true, 0.05
	s, err := New(t.Context(), jobs(t, "", "keen,0,3600000"), config)
	if err != nil {
		t.Fatal(err)
	}
	g, err := newGavel(s, Policy{Name: "las"})
	if err != nil {
		t.Fatal(err)
	}
	e := s.newEngine(func() {})
	e.active = []*job{e.job(1)}
	var squares, steps float64
	const rounds = 1000
	for round := range rounds + 1 {
		e.now = time.Duration(round) * config.Round
		if _, err := g.schedule(t.Context(), e); err != nil {
			t.Fatal(err)
		}
		if reported := g.snapshot.Jobs[0].Progress.RunSteps; round > 0 {
			squares += math.Pow((reported-steps)/config.Round.Seconds()-1, 2)
			steps = reported
		}
	}
	if noise := math.Sqrt(squares / rounds); noise < 0.045 || noise > 0.055 {
		t.Errorf("reports have a noise of %v, want 0.05", noise)
	}
	if profile := g.snapshot.Jobs[0].Profile; profile.Throughputs != nil || strings.Contains(profile.Model, "keen") {
		t.Errorf("the scheduler was told %+v", profile)
	}
}

func TestAJobThatCrashesOnATypeFinishesOnAnother(t *testing.T) {
	config := clusterOf(t, 1, 3)
	config.Estimate = true
	got := simulate(t, jobs(t, "", slices.Repeat([]string{"picky,0,14400"}, 4)...), config, "las")
	if !cmp.Equal(got.MakespanHours, 4.0, roughly) || got.Restarts < 3 {
		t.Errorf("a makespan of %v h with %d restarts, want 4 h with at least 3", got.MakespanHours, got.Restarts)
	}
}

func TestAPairThatDoesNotFitCrashesOnce(t *testing.T) {
	s, err := New(t.Context(), jobs(t, "", "keen,0,3600", "keen,0,3600"), clusterOf(t, 0, 1))
	if err != nil {
		t.Fatal(err)
	}
	e := s.newEngine(func() {})
	a, b := e.job(1), e.job(2)
	e.active = []*job{a, b}
	plan := []cluster.Decision{{Placement: e.pool.find(a.task, 0)}, {Placement: e.pool.find(b.task, 0)}}
	plan[0].Placement.Partner, plan[1].Placement.Partner = b.id, a.id
	for range 3 { // A scheduler that insists must not stop the clock.
		e.enact(plan)
		e.retire()
	}
	if a.pairFailures+b.pairFailures != 1 || a.running() == b.running() {
		t.Errorf("%d and %d crashes, and running is %v and %v", a.pairFailures, b.pairFailures, a.running(), b.running())
	}
	e.now += time.Minute
	if e.stop(a); a.wantsWholeGPU {
		t.Error("the job does not share again after a good run")
	}
}

func TestTheSchedulerLearnsFromACrashBetweenRounds(t *testing.T) {
	config := clusterOf(t, 0, 1)
	config.Estimate, config.RestartCost = true, 30*time.Second
	s, err := New(t.Context(), jobs(t, "", "keen,0,36000", "keen,0,36000"), config)
	if err != nil {
		t.Fatal(err)
	}
	g, err := newGavel(s, Policy{Name: "las", Pairs: true})
	if err != nil {
		t.Fatal(err)
	}
	e := s.newEngine(func() {})
	a, b := e.job(1), e.job(2)
	if err := e.run(t.Context(), g); err != nil {
		t.Fatal(err)
	}
	if crashes := a.pairFailures + b.pairFailures; crashes != 1 {
		t.Errorf("the pair crashed %d times, want once", crashes)
	}
}

func TestPolicyNames(t *testing.T) {
	for text, want := range map[string]string{
		"LAS": "las", "min-cost-slo": "min-cost-slo", "min-cost-agnostic": "min-cost-agnostic",
		"ftf-fluid-pairs": "ftf-pairs-fluid", "fluid": "las-fluid", "ideal": "las-fluid", "slurm-fastest": "slurm-fastest",
	} {
		if got, err := ParsePolicy(text); err != nil || got.String() != want {
			t.Errorf("%q gives %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-", "agnostic", "-agnostic", "las-", "allox-fluid"} {
		if got, err := ParsePolicy(text); err == nil {
			t.Errorf("%q gives %v, want an error", text, got)
		}
	}
}

func TestAgreesWithTheAuthorsCode(t *testing.T) {
	trace, speeds := authorsData(t, "single-400")
	config := Config{GPUs: map[string]int{"v100": 12, "p100": 12, "k80": 12}, Throughputs: speeds, Mechanism: "paper", Round: 6 * time.Minute}
	for policy, theirs := range map[string]float64{"las": 15.10, "las-agnostic": 21.30, "allox": 16.56} {
		t.Run(fmt.Sprint(policy, " near ", theirs), func(t *testing.T) {
			if ours := simulate(t, trace, config, policy).AvgJCTHours; math.Abs(ours/theirs-1) > 0.1 {
				t.Errorf("the average JCT is %.2f h", ours)
			}
		})
	}
}
