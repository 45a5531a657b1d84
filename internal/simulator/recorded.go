package simulator

import (
	"errors"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// Recorded is no simulation, but what a site's accounting says became of the jobs.
var Recorded = Policy{Name: "recorded"}

func (s *Simulation) checkRecorded() error {
	switch {
	case s.site == nil:
		return errors.New("recorded is what really happened, so it needs --sacct")
	case !s.site.Timed:
		return errors.New("recorded needs the column Start or End of every job that ran, and cannot be had at another --rate")
	}
	return nil
}

// recorded returns the measured jobs' outcomes, and the GPU time that any job held while they were present.
func (s *Simulation) recorded() (outcomes []Outcome, busySeconds float64) {
	for i := range s.tasks {
		if t := &s.tasks[i]; t.measured {
			outcomes = append(outcomes, s.recordedOutcome(t))
		}
	}
	from, to := span(outcomes)
	for i := range s.tasks {
		t := &s.tasks[i]
		for _, run := range t.Runs {
			began := t.submitted() + run.After
			busySeconds += float64(run.GPUs) * max(0, min(began+run.Time, to)-max(began, from)).Seconds()
		}
	}
	return outcomes, busySeconds
}

func (s *Simulation) recordedOutcome(t *task) Outcome {
	o := t.outcome(t.submitted() + t.Took)
	o.Wait, o.Queued, o.Restarts = t.Runs[0].After, t.Took, len(t.Runs)-1
	for _, run := range t.Runs {
		hours := float64(run.GPUs) * run.Time.Hours()
		o.GPUHours += hours
		o.Cost += hours * s.config.Prices[run.GPUType]
		o.Queued = max(0, o.Queued-run.Time)
		if s.config.Timeline {
			o.Spans = append(o.Spans, recordedSpan(t, run.GPUType, run.GPUs, o.Submitted+run.After, run.Time))
		}
	}
	return o
}

func recordedSpan(t *task, gpuType string, gpus int, from, length time.Duration) report.Span {
	span := report.Span{GPUType: gpuType, From: from, To: from + length}
	if gpuType == "" {
		span.GPUType = "mixed"
	}
	if gpus != t.GPUs {
		span.GPUs = gpus
	}
	return span
}
