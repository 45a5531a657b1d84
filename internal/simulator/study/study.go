// Package study is one call of "gavel-slurmctl simulate": it gathers the
// inputs, runs each policy, and presents the comparison.
package study

import (
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
)

// mostJobsForLoads bounds the traces that a report also runs at other loads, all of which it holds at once.
const mostJobsForLoads = 50_000

// Options are the user's choices.
type Options struct {
	// Config is completed by Load: its Throughputs always, and its GPUs and Prices if they are nil.
	simulator.Config
	// TraceFile and SacctFile are both empty for a generated workload.
	TraceFile, SacctFile string
	// ThroughputsFile is empty for the built-in catalogue.
	ThroughputsFile string
	// ControllerFiles may have speeds too, and are tried for a SacctFile if none is named.
	ControllerFiles []string
	// RelativeSpeeds tell the catalogue how fast some GPU types are, in A100s.
	RelativeSpeeds map[string]float64
	// Movable is the share of the jobs that could checkpoint that do.
	Movable float64
	// Draws is how often each policy runs on a SacctFile; 0 means several times if speeds are guessed.
	Draws int
	// WhatIf tries each of the Policies at several shares of movable jobs, beside Slurm and the record.
	WhatIf bool
	// Rate is in jobs per hour. With 0 a file keeps its own, and generated jobs load the cluster well.
	Rate float64
	// Jobs and MultiGPU shape a generated workload; 0 jobs means enough.
	Jobs     int
	MultiGPU bool
	Policies []simulator.Policy
	// Report also records timelines, and repeats each run at other loads.
	Report bool
}

// Study is a workload, and what each policy made of it.
type Study struct {
	options Options
	source  string
	trace   workload.Trace
	// measured counts the jobs that the figures describe.
	measured int
	skipped  []workload.Skipped
	// levels[0] is the workload as given; the others are for the report.
	levels   []level
	loadUnit string

	// guesser is nil unless the jobs come from sacct, and guessed counts those whose speeds it guesses.
	guesser *workload.Guesser
	guessed int
	// redrawn has, by policy, the results of a comparison's later draws.
	redrawn [][]simulator.Result
	whatIf  *WhatIf
}

// level is the workload at one load.
type level struct {
	load       float64
	simulation *simulator.Simulation
	// results are in the order of the policies.
	results []simulator.Result
}

// Load reads the inputs, and checks that every policy can be run on them.
func Load(ctx context.Context, options Options) (*Study, error) {
	s := &Study{options: options}
	if err := s.gather(); err != nil {
		return nil, err
	}
	trace, config := s.drawn(0, options.Movable)
	config.Timeline = options.Report
	simulation, err := simulator.New(ctx, trace, config)
	if err != nil {
		return nil, s.explain(err)
	}
	for _, p := range options.Policies {
		if err := simulation.Check(p); err != nil {
			return nil, err
		}
	}
	// The later simulations need no list of the jobs left out.
	s.measured, s.skipped, s.trace.Skipped = simulation.Measured(), simulation.Skipped(), nil
	s.levels = []level{{load: s.trace.Rate()}}
	if options.WhatIf {
		return s, nil
	}
	s.levels[0].simulation = simulation
	// What was recorded had one load.
	if options.Report && len(trace.Jobs) <= mostJobsForLoads && !slices.Contains(options.Policies, simulator.Recorded) {
		config.Timeline = false
		s.addLoads(ctx, trace, config)
	}
	return s, nil
}

// addLoads scales the rate of arrivals or, where all jobs come at once, their number.
func (s *Study) addLoads(ctx context.Context, trace workload.Trace, config simulator.Config) {
	add := func(load float64, trace workload.Trace) {
		// A load at which no measured job is left is not drawn.
		if simulation, err := simulator.New(ctx, trace, config); err == nil {
			s.levels = append(s.levels, level{load: load, simulation: simulation})
		}
	}
	if rate := trace.Rate(); rate > 0 {
		s.loadUnit = "jobs submitted per hour"
		for _, factor := range []float64{0.6, 0.8, 1.2} {
			if scaled, err := trace.AtRate(rate * factor); err == nil {
				add(rate*factor, scaled)
			}
		}
		return
	}
	n := len(trace.Jobs)
	s.loadUnit, s.levels[0].load = "jobs submitted at once", float64(n)
	for _, jobs := range slices.Compact([]int{n / 4, n / 2, n * 3 / 4}) {
		add(float64(jobs), workload.Trace{Jobs: trace.Jobs[:jobs], Site: trace.Site})
	}
}

// Work is the number of times that Run will call back.
func (s *Study) Work() int {
	if s.options.WhatIf {
		return s.measured * s.options.Draws * (1 + len(s.planWhatIf()))
	}
	jobs := s.measured * max(0, s.options.Draws-1)
	for _, l := range s.levels {
		jobs += l.simulation.Measured()
	}
	return jobs * len(s.options.Policies)
}

// Run simulates the policies side by side. It calls finished, from any
// goroutine, whenever a measured job ends.
func (s *Study) Run(ctx context.Context, finished func()) error {
	if s.options.WhatIf {
		return s.runWhatIf(ctx, finished)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.runsAtOnce())
	for i := range s.levels {
		l := &s.levels[i]
		l.results = make([]simulator.Result, len(s.options.Policies))
		for k, p := range s.options.Policies {
			group.Go(func() (err error) {
				l.results[k], err = l.simulation.Run(ctx, p, finished)
				return err
			})
		}
	}
	s.redraw(ctx, group, finished)
	return group.Wait()
}

// runsAtOnce keeps the jobs in memory to those of the largest file.
func (s *Study) runsAtOnce() int {
	return min(runtime.GOMAXPROCS(0), max(1, workload.MaxJobs/len(s.trace.Jobs)))
}

// results has an entry for each policy, or for a what-if's last one, once Run has succeeded.
func (s *Study) results() []simulator.Result { return s.levels[0].results }

// Skipped counts the jobs that are left out.
func (s *Study) Skipped() int { return len(s.skipped) }
