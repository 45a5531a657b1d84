package policy_test

import (
	"cmp"
	"context"
	"flag"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// TestMain makes the properties quick and repeatable. For a longer search, pass
// -rapid.seed=0 and a larger -rapid.checks. The benchmarks repeat by themselves.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true", "test.benchtime": "1x"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func drawRecipe(t *rapid.T, jobs int) recipe {
	r := recipe{
		Seed:     rapid.Uint64().Draw(t, "seed"),
		Jobs:     rapid.IntRange(1, jobs).Draw(t, "jobs"),
		Types:    rapid.SampledFrom([]int{1, 2, 3, 3, 4, 6, 12}).Draw(t, "types"),
		Models:   rapid.SampledFrom([]int{0, 0, 1, 3, 10}).Draw(t, "models"),
		Load:     rapid.SampledFrom([]float64{0.5, 1, 1.3, 2, 5}).Draw(t, "load"),
		Unusable: rapid.SampledFrom([]float64{0, 0.2, 0.7}).Draw(t, "unusable"),
		Round:    rapid.Bool().Draw(t, "round"),
		Uniform:  rapid.Bool().Draw(t, "uniform"),
		Pairs:    rapid.SampledFrom([]string{"", "", "", "jobs", "models"}).Draw(t, "pairs"),
		Noisy:    rapid.Bool().Draw(t, "noisy"),
		Accounts: rapid.IntRange(0, 12).Draw(t, "accounts"),
		Depth:    rapid.IntRange(1, 5).Draw(t, "depth"),
		Queues:   rapid.Bool().Draw(t, "queues"),
	}
	// rapid favours small numbers.
	if rapid.Bool().Draw(t, "large") {
		r.Jobs = max(r.Jobs, jobs-r.Jobs)
	}
	if most, ok := map[string]int{"jobs": 80, "models": 30}[r.Pairs]; ok {
		// The whole LP would be slow. The known optima have pairs among more jobs.
		r.Jobs, r.Types = min(r.Jobs, most), min(r.Types, 4)
	}
	return r
}

func solve(t failer, p policy.Problem) policy.Allocation {
	// The limit only turns a solve that never ends into a failure with its seed.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	a, err := policy.Solve(ctx, p)
	if err != nil {
		t.Fatalf("Solve: %v", err)
	}
	return a
}

func near(t failer, what string, got, want float64) {
	if !(math.Abs(got-want) <= 1e-6*math.Abs(want)) {
		t.Fatalf("%s is %.12g, want %.12g", what, got, want)
	}
}

func forEachPolicy(t *testing.T, property func(t *rapid.T, name string)) {
	for _, name := range sharePolicies() {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) { property(t, name) }))
	}
}

func isCostPolicy(name string) bool {
	return strings.HasPrefix(name, "min-cost")
}

// objective is the policy's formula.
func (w *whole) objective(r result) float64 {
	service := w.each(func(m int) float64 { return w.size(m) * r.throughput[m] / w.equal(m) })
	duration := w.each(func(m int) float64 { return w.Jobs[m].RemainingSteps / r.throughput[m] })
	switch w.Policy {
	case "las":
		return slices.Min(w.each(func(m int) float64 { return service[m] / w.weight(m) }))
	case "hierarchical", "market":
		return floats.Sum(service)
	case "ftf":
		return slices.Max(w.each(func(m int) float64 { return (w.Jobs[m].ElapsedSeconds + duration[m]) / w.isolatedDuration(m) }))
	case "makespan":
		return slices.Max(duration)
	case "sjf":
		return slices.Min(duration)
	case "fifo":
		return floats.Dot(w.each(w.queueWorth), r.throughput)
	case "srpt":
		return floats.Dot(w.each(w.urgency), r.throughput)
	case "max-throughput":
		return r.total
	default:
		return r.total / r.cost
	}
}

func (w *whole) isolatedDuration(m int) float64 {
	return w.Jobs[m].ElapsedSeconds + w.Jobs[m].RemainingSteps/w.isolated(m)
}

func (w *whole) queueWorth(m int) float64 { return float64(len(w.Jobs)-m) / w.fastest(m) }
func (w *whole) lasSlope(m int) float64   { return w.weight(m) * w.equal(m) / w.size(m) }

func (w *whole) urgency(m int) float64 {
	return w.size(m) / w.fastest(m) * math.Pow(w.size(m)*w.Jobs[m].RemainingSteps/w.fastest(m)+600, -0.25)
}

// firstLevel is what hierarchical maximizes first, since its objective is only a checksum.
func (w *whole) firstLevel(r result) float64 {
	level := inf
	for m, slope := range w.slopes(make([]bool, len(w.Jobs))) {
		if slope > 0 {
			level = min(level, r.throughput[m]/slope)
		}
	}
	return level
}

func one(int) float64 { return 1 }

// checkOptimal fails unless the whole LP can do no better than the allocation.
func (w *whole) checkOptimal(t failer, a policy.Allocation, r result) {
	// If the throughputs that an objective needs cannot all be exceeded, it is the best.
	tight := func(need func(m int) float64) {
		near(t, "the room above the objective", w.ask(t, question{slope: w.each(need)}).objective, 1)
	}
	switch w.Policy {
	case "las":
		tight(func(m int) float64 { return a.Objective * w.lasSlope(m) })
	case "hierarchical":
		level, slope := w.firstLevel(r), w.slopes(make([]bool, len(w.Jobs)))
		tight(func(m int) float64 { return level * slope[m] })
	case "makespan":
		tight(func(m int) float64 { return w.Jobs[m].RemainingSteps / a.Objective })
	case "ftf":
		tight(func(m int) float64 {
			return w.Jobs[m].RemainingSteps / (a.Objective*w.isolatedDuration(m) - w.Jobs[m].ElapsedSeconds)
		})
	case "sjf":
		near(t, "the objective", a.Objective, slices.Min(w.each(func(m int) float64 { return w.Jobs[m].RemainingSteps / w.top[m] })))
	case "fifo":
		near(t, "the objective", a.Objective, w.ask(t, question{worth: w.each(w.queueWorth)}).objective)
	case "market":
		w.checkMarket(t, a, r)
	case "srpt":
		near(t, "the objective", a.Objective, w.ask(t, question{worth: w.each(w.urgency)}).objective)
	case "max-throughput":
		near(t, "the objective", a.Objective, w.ask(t, question{worth: w.each(one)}).objective)
	case "min-cost", "min-cost-slo":
		w.checkCheapest(t, a, r)
	}
}

func (w *whole) checkCheapest(t failer, a policy.Allocation, r result) {
	floor := w.each(func(m int) float64 {
		if job := w.Jobs[m]; w.Policy == "min-cost-slo" && job.DeadlineSeconds > 0 && !slices.Contains(a.MissedDeadlines, job.ID) {
			return job.RemainingSteps / job.DeadlineSeconds
		}
		return 0
	})
	for m := range floor {
		if r.throughput[m] < floor[m]-1e-7*w.top[m] {
			t.Fatalf("job %d has throughput %v, but its deadline needs %v", m, r.throughput[m], floor[m])
		}
	}
	// At a fee just under the best ratio, only the best ratio pays, and more of it pays more.
	best := w.ask(t, question{floor: floor, worth: w.each(one), fee: a.Objective * (1 - 1e-8)})
	if best.objective > 1e-6*r.total {
		t.Fatalf("at ratio %v the whole LP gains %v more throughput", a.Objective, best.objective)
	}
	// Which ratios are the same depends on digits that a grain rounds away.
	if most := floats.Sum(best.throughput); w.grain == 0 && r.total < most*(1-1e-6) {
		t.Fatalf("the throughput is %v, but %v has the same ratio", r.total, most)
	}
}

func (w *whole) checkPareto(t failer, r result) {
	worth := w.each(func(m int) float64 { return 1 / w.top[m] })
	best := w.ask(t, question{floor: r.throughput, worth: worth})
	// Near-ties can magnify the least rounding a billion times.
	allowed := 1e-6 + 1e-8*best.sensitivity
	for m := range w.Jobs {
		if w.grain > 0 {
			// Within its tolerance, the whole LP takes from one job what is worth far more to another.
			allowed += w.grain + max(0, r.throughput[m]-best.throughput[m])/w.top[m]/w.grain
		}
	}
	if gain := best.objective - floats.Dot(worth, r.throughput); gain > allowed+w.grain*best.sensitivity {
		t.Fatalf("jobs can gain %v of their top speed with none losing, at a sensitivity of %.3g", gain, best.sensitivity)
	}
}

// checkAnswer fails unless an allocation is feasible, optimal and, where promised, efficient.
func (w *whole) checkAnswer(t failer, a policy.Allocation) {
	r := w.evaluate(t, a)
	near(t, "the objective reported", a.Objective, w.objective(r))
	w.checkOptimal(t, a, r)
	if !isCostPolicy(w.Policy) {
		w.checkPareto(t, r)
	}
}

func TestFeasibleOptimalAndEfficient(t *testing.T) {
	forEachPolicy(t, func(t *rapid.T, name string) {
		w := newWhole(drawRecipe(t, 200).problem(name))
		w.checkAnswer(t, solve(t, w.Problem))
	})
}

// slopes says how water filling raises the jobs that are not frozen.
func (w *whole) slopes(frozen []bool) []float64 {
	slope, next := make([]float64, len(w.Jobs)), -1
	switch w.Policy {
	case "hierarchical":
		w.handDown(policy.Account{}, 1, frozen, slope)
		return w.each(func(m int) float64 { return slope[m] * w.equal(m) / w.size(m) })
	case "sjf":
		for m, job := range w.Jobs {
			if !frozen[m] && (next < 0 || job.RemainingSteps/w.top[m] < w.Jobs[next].RemainingSteps/w.top[next]) {
				next = m
			}
		}
		slope[next] = w.top[next]
	}
	for m, job := range w.Jobs {
		switch {
		case frozen[m]:
		case w.Policy == "las":
			slope[m] = w.lasSlope(m)
		case w.Policy == "makespan":
			slope[m] = job.RemainingSteps / 36000
		}
	}
	return slope
}

func TestWaterFilling(t *testing.T) {
	for _, name := range []string{"las", "hierarchical", "makespan", "sjf"} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			w := newWhole(drawRecipe(t, 30).problem(name))
			got := w.evaluate(t, solve(t, w.Problem)).throughput
			for m, want := range w.waterFill(t, w.slopes) {
				if math.Abs(got[m]-want) > 1e-5*w.top[m] {
					t.Fatalf("job %d has throughput %v, want %v", m, got[m], want)
				}
			}
		}))
	}
}

func TestDeadlinesAreAdmittedEarliestFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWhole(drawRecipe(t, 60).problem("min-cost-slo"))
		byDeadline := slices.Clone(w.Jobs)
		slices.SortStableFunc(byDeadline, func(a, b policy.Job) int { return cmp.Compare(a.DeadlineSeconds, b.DeadlineSeconds) })
		need := make([]float64, len(w.Jobs))
		var want []string
		for _, job := range byDeadline {
			if m := w.index[job.ID]; job.DeadlineSeconds > 0 {
				need[m] = job.RemainingSteps / job.DeadlineSeconds
				if w.ask(t, question{slope: need}).objective < 1-1e-9 {
					need[m], want = 0, append(want, job.ID)
				}
			}
		}
		if diff := gocmp.Diff(want, solve(t, w.Problem).MissedDeadlines); diff != "" {
			t.Fatalf("missed deadlines (-want +got):\n%s", diff)
		}
	})
}

func TestSharingIncentive(t *testing.T) {
	for _, name := range []string{"las", "ftf"} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			r := drawRecipe(t, 200)
			r.Uniform = r.Uniform || name == "las"
			w := newWhole(r.problem(name))
			for m, got := range w.evaluate(t, solve(t, w.Problem)).throughput {
				if got < w.isolated(m)*(1-1e-6) {
					t.Fatalf("job %d has throughput %v, but %v in isolation", m, got, w.isolated(m))
				}
			}
		}))
	}
}

func TestPairsNeverHurt(t *testing.T) {
	forEachPolicy(t, func(t *rapid.T, name string) {
		r := drawRecipe(t, 60)
		r.Pairs = cmp.Or(r.Pairs, "jobs")
		p := r.problem(name)
		with := solve(t, p)
		p.Pairs = nil
		without := solve(t, p)
		better, worse := with.Objective, without.Objective
		switch {
		case name == "hierarchical":
			alone, paired := newWhole(p), newWhole(r.problem(name))
			better, worse = paired.firstLevel(paired.evaluate(t, with)), alone.firstLevel(alone.evaluate(t, without))
		case !slices.Equal(with.MissedDeadlines, without.MissedDeadlines):
			// Deadlines come before cost, and pairs may let more in.
			return
		case name == "ftf" || name == "makespan" || name == "sjf":
			better, worse = worse, better
		}
		if better < worse*(1-1e-6) {
			t.Fatalf("pairs make the objective worse by a factor of %v", worse/better)
		}
	})
}

func TestAgnostic(t *testing.T) {
	forEachPolicy(t, func(t *rapid.T, name string) {
		r := drawRecipe(t, 60)
		p := r.problem(name)
		p.Agnostic = true
		w := newWhole(p)
		a := solve(t, p)
		near(t, "the objective reported", a.Objective, w.objective(w.evaluate(t, a)))
		for _, entry := range a.Entries {
			for gpu, name := range w.types {
				if r.Unusable == 0 {
					near(t, "the share per GPU of "+name, entry.Shares[name]/w.capacity(gpu), entry.Shares[w.types[0]]/w.capacity(0))
				}
			}
		}

		r.Types = 1
		p = r.problem(name)
		aware := solve(t, p)
		p.Agnostic = true
		near(t, "the agnostic objective on one type", solve(t, p).Objective, aware.Objective)
	})
}
