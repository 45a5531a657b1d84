// Package simulator replays a trace on a model of a cluster. Gavel's policies
// run through the controller's own scheduler; the baselines are written here.
package simulator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// Config describes the cluster, and what all policies have in common.
type Config struct {
	// GPUs counts devices by type.
	GPUs map[string]int
	// GPUsPerNode is 0 if there are no node boundaries.
	GPUsPerNode int
	// Throughputs are the true speeds.
	Throughputs throughput.Table
	// Prices are per GPU and hour, by type; nil if unknown.
	Prices map[string]float64
	// AccountPolicy is that of every account under hierarchical; empty for fairness.
	AccountPolicy string

	// MaxSlowdown bounds the moves of Cooperative.
	MaxSlowdown float64
	Mechanism   string
	Round       time.Duration
	// RestartCost is how long a job holds its GPUs without progress in every run but its first.
	RestartCost time.Duration

	// Estimate hides speeds and model names from the scheduler.
	Estimate bool
	// Noise is the relative standard deviation of the speeds that jobs report.
	Noise float64
	Seed  uint64

	// Measure picks the jobs that the figures describe; the zero Range picks all.
	Measure Range
	// Timeline keeps where and when each measured job ran.
	Timeline bool
	// NoFTF spares the run that finish-time fairness is measured against, and leaves those figures 0.
	NoFTF bool
}

// Range is a half-open range of positions in a trace, counted from 0.
type Range struct {
	From, To int
}

func (r Range) holds(i int) bool { return r == Range{} || r.From <= i && i < r.To }

// Simulation is a trace bound to a cluster. Its methods may run at the same time.
type Simulation struct {
	config   Config
	site     *workload.Site
	machines *machines
	tasks    []task
	measured int
	skipped  []workload.Skipped
	// isolated gives each measured job's completion time on its own equal
	// slice of the cluster, which is the yardstick of finish-time fairness.
	isolated func() ([]time.Duration, error)
}

// New binds a trace to a cluster. It fails if no measured job can run there.
func New(ctx context.Context, trace workload.Trace, config Config) (*Simulation, error) {
	s := &Simulation{config: config, site: trace.Site, machines: newMachines(config, trace.Site)}
	s.tasks = make([]task, 0, len(trace.Jobs))
	s.skipped = slices.Clip(trace.Skipped) // There may be millions, so they are copied only to add more.
	binder := newBinder(config, s.machines, s.site)
	for i, job := range trace.Jobs {
		t, err := binder.bind(job)
		if err != nil && job.Unfinished { // The reader has named it.
			continue
		}
		if err != nil {
			s.skipped = append(s.skipped, workload.Skipped{Job: job.ID, Reason: err.Error()})
			continue
		}
		if t.measured = config.Measure.holds(i) && !job.Unfinished; t.measured {
			s.measured++
		}
		s.tasks = append(s.tasks, t)
	}
	if s.measured == 0 {
		return nil, s.whyEmpty(len(trace.Jobs))
	}
	s.isolated = sync.OnceValues(func() ([]time.Duration, error) {
		if config.NoFTF {
			return nil, nil
		}
		return s.isolate(ctx)
	})
	return s, nil
}

func (s *Simulation) whyEmpty(jobs int) error {
	switch measure := s.config.Measure; {
	case measure != Range{} && measure.From >= jobs:
		return fmt.Errorf("jobs %d to %d are to be measured, but the trace has only %d, counted from 0", measure.From, measure.To-1, jobs)
	case len(s.skipped) == 0:
		return errors.New("the trace has no jobs")
	}
	last := s.skipped[len(s.skipped)-1]
	return fmt.Errorf("none of the jobs can be simulated; of the %d left out, the last is %q: %s", len(s.skipped), last.Job, last.Reason)
}

// Measured counts the jobs that the figures describe.
func (s *Simulation) Measured() int { return s.measured }

// Skipped lists the jobs that are left out, by the trace's reader or here.
func (s *Simulation) Skipped() []workload.Skipped { return s.skipped }

// Check says why a policy cannot be run, without running it.
func (s *Simulation) Check(p Policy) error {
	if p == Recorded {
		return s.checkRecorded()
	}
	_, err := s.newDriver(p)
	return err
}

// Run simulates one policy until the measured jobs have finished, and calls
// finished for each of them.
func (s *Simulation) Run(ctx context.Context, p Policy, finished func()) (Result, error) {
	isolated, err := s.isolated()
	if err != nil {
		return Result{}, err
	}
	if p == Recorded {
		if err := s.checkRecorded(); err != nil {
			return Result{}, err
		}
		outcomes, busySeconds := s.recorded()
		for range outcomes {
			finished()
		}
		return s.result(p, outcomes, isolated, busySeconds), nil
	}
	d, err := s.newDriver(p)
	if err != nil {
		return Result{}, err
	}
	e := s.newEngine(finished)
	if err := e.run(ctx, d); err != nil {
		return Result{}, fmt.Errorf("%s: %w", p, err)
	}
	r := s.result(p, e.outcomes(), isolated, e.busySeconds)
	r.Warnings = e.warnings
	return r, nil
}
