package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// testbed is a trace and its cluster.
type testbed struct {
	trace           string
	v100, p100, k80 int
	measure         simulator.Range
}

// experiment is one simulation.
type experiment struct {
	testbed
	policy, mechanism  string
	round, restartCost time.Duration
	estimate           bool
}

// defaults runs a policy as a site that has chosen nothing would.
func (t testbed) defaults(policy string) experiment {
	o := scheduler.DefaultOptions()
	return experiment{testbed: t, policy: policy, mechanism: o.Mechanism, round: o.Round, restartCost: o.RestartCost}
}

// paper runs a policy as the authors did.
func (t testbed) paper(policy string) experiment {
	return experiment{testbed: t, policy: policy, mechanism: "paper", round: 6 * time.Minute}
}

func (e experiment) charged(restartCost time.Duration) experiment {
	e.restartCost = restartCost
	return e
}

// lab runs each experiment once, and keeps score. After an error it does nothing.
type lab struct {
	ctx     context.Context
	data    string
	speeds  throughput.Table
	traces  map[string]workload.Trace
	results map[experiment]simulator.Result

	checked, missed int
	err             error
}

func newLab(ctx context.Context, data string) (*lab, error) {
	speeds, err := throughput.Read(filepath.Join(data, "simulation_throughputs.json"))
	return &lab{ctx: ctx, data: data, speeds: speeds, traces: map[string]workload.Trace{}, results: map[experiment]simulator.Result{}}, err
}

func (l *lab) run(e experiment) simulator.Result {
	if _, done := l.results[e]; !done && l.err == nil {
		l.results[e], l.err = l.simulate(e)
	}
	return l.results[e]
}

func (l *lab) simulate(e experiment) (simulator.Result, error) {
	trace, err := l.trace(e.trace)
	if err != nil {
		return simulator.Result{}, err
	}
	policy, err := simulator.ParsePolicy(e.policy)
	if err != nil {
		return simulator.Result{}, err
	}
	config := simulator.Config{
		GPUs:        map[string]int{"v100": e.v100, "p100": e.p100, "k80": e.k80},
		Prices:      map[string]float64{"v100": 2.48, "p100": 1.46, "k80": 0.45},
		Throughputs: l.speeds,
		Mechanism:   e.mechanism,
		Round:       e.round,
		RestartCost: e.restartCost,
		Measure:     e.measure,
	}
	if e.estimate {
		config.Estimate, config.Noise = true, 0.05
	}
	simulation, err := simulator.New(l.ctx, trace, config)
	if err != nil {
		return simulator.Result{}, err
	}
	if skipped := simulation.Skipped(); len(skipped) > 0 {
		return simulator.Result{}, fmt.Errorf("%s: %s cannot be simulated: %s", e.trace, skipped[0].Job, skipped[0].Reason)
	}
	return simulation.Run(l.ctx, policy, func() {})
}

func (l *lab) trace(name string) (workload.Trace, error) {
	if trace, ok := l.traces[name]; ok {
		return trace, nil
	}
	path := filepath.Join(l.data, "traces", name+".trace")
	data, err := os.ReadFile(path)
	if err != nil {
		return workload.Trace{}, err
	}
	return workload.ParseTrace(path, data)
}

// bound is the range allowed for ours over theirs. The zero bound allows all.
type bound struct {
	low, high float64
}

var unbounded bound

func within(share float64) bound { return bound{1 - share, 1 + share} }
func atMost(ratio float64) bound { return bound{0, ratio} }

const rowFormat = "  %-66s %9s %9s %6s  %s\n"

func (l *lab) compare(what string, ours, theirs float64, b bound) {
	if l.err != nil {
		return
	}
	ratio, verdict := ours/theirs, ""
	if b != unbounded {
		l.checked++
		verdict = fmt.Sprintf("%.2f to %.2f  ok", b.low, b.high)
		if !(b.low <= ratio && ratio <= b.high) {
			l.missed++
			verdict = fmt.Sprintf("%.2f to %.2f  MISSED", b.low, b.high)
		}
	}
	fmt.Printf(rowFormat, what, figure(ours), figure(theirs), fmt.Sprintf("%.3f", ratio), verdict)
}

func figure(v float64) string {
	if v == float64(int(v)) {
		return fmt.Sprint(int(v))
	}
	return fmt.Sprintf("%.2f", v)
}
