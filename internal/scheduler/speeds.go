package scheduler

import (
	"encoding/json"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// Speed is what is assumed of one job on one GPU type.
type Speed struct {
	// Packed is the steps per second of the whole job on the fewest nodes that
	// its request allows; 0 if it cannot run on the type.
	Packed float64
	// Spread is the same over more nodes than that; 0 if it is not known.
	Spread float64
	// Relative is set if the figures only compare types, and say nothing of
	// how long a step takes.
	Relative bool
	// Source says where the figures came from, such as "declared".
	Source string
}

// speeds supplies every throughput that the scheduler uses. It is called from
// one goroutine at a time.
type speeds struct {
	options Options
}

func newSpeeds(options Options) *speeds { return &speeds{options: options} }

func (s *speeds) setOptions(options Options) { s.options = options }

// observe sees every snapshot, so it must be cheap. It reports whether the
// answers below have changed enough to solve again: they are asked for only
// then, and when a job arrives or its request or profile changes. Each warning
// is returned once.
func (s *speeds) observe(cluster.Snapshot) (changed bool, warnings []string) {
	return false, nil
}

// of returns the job's speed on one GPU type.
func (s *speeds) of(job *cluster.Job, gpuType string) Speed {
	if len(job.Profile.Throughputs) > 0 {
		return Speed{Packed: job.Profile.Throughputs[gpuType], Source: "declared"}
	}
	factor, ok := s.options.SpeedFactors[gpuType]
	if !ok {
		factor = 1
	}
	return Speed{Packed: factor, Relative: true, Source: "site default"}
}

// restartCost returns the GPU time that the job loses to one stop and start.
func (s *speeds) restartCost(*cluster.Job) time.Duration { return s.options.RestartCost }

// trial returns a type on which the job should get one short run, to be
// measured there; "" if there is none. The types are those that it fits on.
func (s *speeds) trial(*cluster.Job, []string) string { return "" }

// pairClass names the jobs that are alike when they share a GPU: all jobs of
// one class get the same answers from pair. A job of class "" never shares.
func (s *speeds) pairClass(*cluster.Job) string { return "" }

// pair returns the steps per second of a and of b while they share one GPU, in
// the units of their own speeds; zeros if they do not fit together.
func (s *speeds) pair(_, _ *cluster.Job, _ string) [2]float64 { return [2]float64{} }

// save returns what has been learned, for restore.
func (s *speeds) save() (json.RawMessage, error) { return nil, nil }

func (s *speeds) restore(json.RawMessage) error { return nil }

// Estimates returns the speeds that the site gave and those measured since, in
// the form of a throughput file.
func (s *Scheduler) Estimates() throughput.Table { return s.speeds.options.Throughputs }
