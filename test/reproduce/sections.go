package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// The figures to compare with come from stanford-futuredata/gavel at c4fa400:
// from runs of its simulator, and from the saved outputs of its notebooks.

var (
	fairness    = testbed{trace: "max_min_fairness", v100: 8, p100: 16, k80: 24}
	batch       = testbed{trace: "minimize_makespan", v100: 8, p100: 16, k80: 24}
	single      = testbed{trace: "single-400", v100: 12, p100: 12, k80: 12}
	multi       = testbed{trace: "multi-300", v100: 12, p100: 12, k80: 12}
	philly      = testbed{trace: "philly-11cb48-200", v100: 8, p100: 8, k80: 8}
	paperSingle = testbed{"paper-single-5.6", 36, 36, 36, simulator.Range{From: 4000, To: 5000}}
	paperMulti  = testbed{"paper-multi-2.6", 36, 36, 36, simulator.Range{From: 4000, To: 5000}}
)

// las is what the authors' code gets: average JCTs in hours, and the aware policy's restarts.
var las = []struct {
	testbed
	agnostic, aware, restarts float64
}{
	{fairness, 5.55, 4.06, 1759},
	{single, 21.30, 15.10, 22432},
	{multi, 18.85, 13.66, 13505},
	{philly, 35.68, 26.08, 14277},
}

func (l *lab) compareJCT(e experiment, theirs float64, b bound) {
	l.compare(fmt.Sprintf("%s, %s: average JCT (h)", e.trace, e.policy), l.run(e).AvgJCTHours, theirs, b)
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// speed has no bound, since their time was taken on another day and perhaps another machine.
func speed(l *lab) {
	for _, e := range []experiment{paperSingle.paper("las"), paperSingle.defaults("las")} {
		before := cpuSeconds()
		l.run(e)
		l.compare(fmt.Sprintf("%s, las, %s: CPU seconds", e.trace, e.mechanism), cpuSeconds()-before, 187, unbounded)
	}
}

func agreement(l *lab) {
	for _, t := range las {
		l.compareJCT(t.paper("las-agnostic"), t.agnostic, within(0.1))
		l.compareJCT(t.paper("las"), t.aware, within(0.1))
	}
	l.compareJCT(single.paper("allox"), 16.56, within(0.15))
	l.compare("minimize_makespan, makespan-agnostic: makespan (h)", l.run(batch.paper("makespan-agnostic")).MakespanHours, 21.29, within(0.1))
	l.compare("minimize_makespan, makespan: makespan (h)", l.run(batch.paper("makespan")).MakespanHours, 17.98, within(0.1))
}

func headline(l *lab) {
	l.compareJCT(paperSingle.paper("las"), 29.42, within(0.15))
	l.compareJCT(paperSingle.paper("allox"), 25.32, within(0.15))
	l.compareJCT(paperSingle.paper("gandiva"), 42.54, within(0.15))
	l.compareJCT(paperSingle.paper("las-pairs"), 19.64, unbounded)
	l.compareJCT(paperMulti.paper("las"), 36.44, within(0.15))
	l.compareJCT(paperMulti.paper("las-agnostic"), 70.28, within(0.15))
	l.compareJCT(paperMulti.paper("gandiva"), 60.43, within(0.15))
}

func otherPolicies(l *lab) {
	l.compareJCT(fairness.paper("ftf-agnostic"), 5.44, unbounded)
	l.compareJCT(fairness.paper("ftf"), 4.17, unbounded)
	l.compareJCT(fairness.paper("fifo"), 5.42, unbounded)
	l.compareJCT(batch.paper("fifo"), 11.18, unbounded)
	l.compareJCT(fairness.paper("las-pairs"), 3.91, unbounded)
	l.compareJCT(paperSingle.paper("ftf"), 30.47, unbounded)
	l.compare("paper-single-5.6, ftf: average finish-time fairness", l.run(paperSingle.paper("ftf")).AvgFTF, 0.36, unbounded)
}

func cost(l *lab) {
	bed := testbed{trace: "cost", v100: 36, p100: 36, k80: 36}
	l.traces[bed.trace] = costTrace(l.speeds)
	base := l.run(bed.paper("max-throughput"))
	for _, c := range []struct {
		policy  string
		cheaper float64
	}{{"min-cost", 1.4}, {"min-cost-slo", 1.2}} {
		r := l.run(bed.paper(c.policy))
		if l.err != nil {
			return
		}
		what := fmt.Sprintf("%s: times cheaper than max-throughput (%d of %d late)", c.policy, r.MissedDeadlines, r.JobsCompleted)
		l.compare(what, *base.Cost / *r.Cost, c.cheaper, unbounded)
	}
}

// costTrace mixes a model that is cheapest on a V100 with one that is cheapest
// on a K80. The jobs arrive slowly enough for every deadline to be attainable.
func costTrace(speeds throughput.Table) workload.Trace {
	const jobs, hoursApart = 500, 5
	models := []string{"ResNet-50 (batch size 64)", "A3C"}
	days, slos := []float64{0.5, 1, 2, 4, 8}, []float64{1.2, 2, 10}
	random := rand.New(rand.NewPCG(0, 0))
	var trace workload.Trace
	for i := range jobs {
		model := models[random.IntN(len(models))]
		trace.Jobs = append(trace.Jobs, workload.Job{
			ID:      strconv.Itoa(i),
			Model:   model,
			GPUs:    1,
			Arrival: time.Duration(i) * hoursApart * time.Hour,
			Steps:   days[random.IntN(len(days))] * 86400 * speeds.Alone[throughput.Key{Model: model, GPUs: 1}]["v100"],
			SLO:     slos[random.IntN(len(slos))],
		})
	}
	return trace
}

func roundLengths(l *lab) {
	for _, shortest := range []experiment{single.paper("las"), single.defaults("las")} {
		for e := shortest; e.round <= 48*time.Minute; e.round *= 2 {
			what := fmt.Sprintf("%s, %v a restart, %.0f min: average JCT (h) against 6 min", e.mechanism, e.restartCost, e.round.Minutes())
			l.compare(what, l.run(e).AvgJCTHours, l.run(shortest).AvgJCTHours, unbounded)
		}
	}
}

func restarts(l *lab) {
	for _, t := range las {
		for _, c := range []struct {
			cost                 time.Duration
			jct, restarts, short bound
		}{
			{30 * time.Second, atMost(1.03), atMost(0.2), atMost(1.5)},
			{cost: 120 * time.Second},
		} {
			ours, paper := l.run(t.defaults("las").charged(c.cost)), l.run(t.paper("las").charged(c.cost))
			name := fmt.Sprintf("%s, %.0f s: ", t.trace, c.cost.Seconds())
			l.compare(name+"average JCT (h)", ours.AvgJCTHours, t.aware, c.jct)
			l.compare(name+"restarts", float64(ours.Restarts), t.restarts, c.restarts)
			l.compare(name+"JCT of jobs under 2 h, against paper", shortJobs(ours), shortJobs(paper), c.short)
			l.compare(name+"average JCT (h) under paper", paper.AvgJCTHours, t.aware, unbounded)
		}
		l.compareJCT(t.defaults("slurm"), t.aware, unbounded)
		l.compareJCT(t.defaults("slurm-fastest"), t.aware, unbounded)
	}
	l.compare("single-400, free restarts: average JCT (h) against fluid",
		l.run(single.defaults("las").charged(0)).AvgJCTHours, l.run(single.defaults("fluid")).AvgJCTHours, atMost(1.05))
}

// shortJobs is the average JCT, in hours, of the jobs that need under two hours alone.
func shortJobs(r simulator.Result) float64 {
	var hours, jobs float64
	for _, job := range r.Jobs {
		if job.Alone < 2*time.Hour {
			hours += job.JCT().Hours()
			jobs++
		}
	}
	return hours / jobs
}

func estimates(l *lab) {
	crowded := testbed{trace: single.trace, v100: 4, p100: 4, k80: 4}
	for _, known := range []experiment{single.defaults("las"), multi.defaults("las"), crowded.defaults("las-pairs")} {
		learned := known
		learned.estimate = true
		l.compareJCT(learned, l.run(known).AvgJCTHours, atMost(1.05))
	}
}
