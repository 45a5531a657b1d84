package accounting

import (
	"math"
	"slices"
	"time"
)

// Totals sum up some runs.
type Totals struct {
	GPUHours      float64 `json:"gpu_hours"`
	GPUHoursSaved float64 `json:"gpu_hours_saved"`
	Moves         int     `json:"moves"`
	// Adoption is the part of the GPU hours that movable jobs had.
	Adoption float64 `json:"adoption"`
	// JobsStarted counts first starts. The waits are theirs, from the first submission.
	JobsStarted      int     `json:"jobs_started"`
	AverageWaitHours float64 `json:"avg_wait_hours"`
	MedianWaitHours  float64 `json:"median_wait_hours"`
	P95WaitHours     float64 `json:"p95_wait_hours"`
	LongestWaitHours float64 `json:"max_wait_hours"`
}

type tally struct {
	Totals
	movableHours float64
	waits        []float64
}

// add counts a part of a run's time, and its start if that lies in the period.
func (t *tally) add(run *Run, part float64, began bool) {
	t.GPUHours, t.GPUHoursSaved = t.GPUHours+run.gpuHours()*part, t.GPUHoursSaved+run.Saved/3600*part
	if run.Movable {
		t.movableHours += run.gpuHours() * part
	}
	if began && run.Moved {
		t.Moves++
	}
	if wait, first := run.Wait(); began && first {
		t.waits = append(t.waits, wait.Hours())
	}
}

func (t *tally) totals() Totals {
	totals := t.Totals
	totals.Adoption, totals.JobsStarted = fraction(t.movableHours, t.GPUHours), len(t.waits)
	if len(t.waits) == 0 {
		return totals
	}
	slices.Sort(t.waits)
	for _, wait := range t.waits {
		totals.AverageWaitHours += wait / float64(len(t.waits))
	}
	quantile := func(q float64) float64 { return t.waits[int(math.Ceil(q*float64(len(t.waits))))-1] }
	totals.MedianWaitHours, totals.P95WaitHours, totals.LongestWaitHours = quantile(0.5), quantile(0.95), quantile(1)
	return totals
}

// Wait returns the time from the job's submission to this run, and whether this is its first.
func (r *Run) Wait() (_ time.Duration, first bool) {
	return max(r.From.Sub(r.Submitted), 0), r.Number == 0
}

func (r *Run) gpuHours() float64 { return r.GPUs * r.seconds() / 3600 }

// partSince is the part of the run that lies after a time.
func (r *Run) partSince(since time.Time) float64 {
	if !r.From.Before(since) {
		return 1
	}
	return max(fraction(r.To.Sub(since).Seconds(), r.seconds()), 0)
}

func fraction(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}

// maxSteps bounds the length of a Usage.
const maxSteps = 240

// Usage is the GPUs that Gavel's jobs held, over time.
type Usage struct {
	Start       time.Time `json:"start"`
	StepSeconds float64   `json:"step_seconds"`
	// GPUs has, by type, the average during each step.
	GPUs map[string][]float64 `json:"gpus"`

	steps int
}

func newUsage(from, to time.Time) Usage {
	length := to.Sub(from).Seconds()
	steps := int(min(max(math.Ceil(length), 1), maxSteps))
	return Usage{Start: from, StepSeconds: max(length/float64(steps), 1), GPUs: map[string][]float64{}, steps: steps}
}

func (u *Usage) add(run *Run) {
	if u.GPUs[run.GPUType] == nil {
		u.GPUs[run.GPUType] = make([]float64, u.steps)
	}
	from, to := max(run.From.Sub(u.Start).Seconds()/u.StepSeconds, 0), run.To.Sub(u.Start).Seconds()/u.StepSeconds
	for step := int(from); step < u.steps && float64(step) < to; step++ {
		u.GPUs[run.GPUType][step] += run.GPUs * (min(to, float64(step+1)) - max(from, float64(step)))
	}
}
