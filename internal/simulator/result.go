package simulator

import (
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
)

// Result describes the measured jobs under one policy. A job's completion time
// (JCT) runs from its submission to its end.
type Result struct {
	Policy        string  `json:"policy"`
	JobsCompleted int     `json:"jobs_completed"`
	AvgJCTHours   float64 `json:"avg_jct_hours"`
	P99JCTHours   float64 `json:"p99_jct_hours"`
	// MakespanHours runs from the first submission to the last end.
	MakespanHours float64 `json:"makespan_hours"`
	// AvgWaitHours and P95WaitHours run from submission to the first start.
	// AvgQueuedHours adds the time between a job's runs.
	AvgWaitHours   float64 `json:"avg_wait_hours"`
	P95WaitHours   float64 `json:"p95_wait_hours"`
	AvgQueuedHours float64 `json:"avg_queued_hours"`
	// AvgFTF and MaxFTF are of finish-time fairness: a job's JCT over what it
	// would be on an equal slice of the cluster.
	AvgFTF float64 `json:"avg_ftf"`
	MaxFTF float64 `json:"max_ftf"`
	// Utilization is the share of GPU time that any job held during the makespan.
	Utilization float64 `json:"utilization"`
	GPUHours    float64 `json:"gpu_hours"`
	// Cost is nil without prices.
	Cost            *float64 `json:"cost"`
	MissedDeadlines int      `json:"missed_deadlines"`
	Restarts        int      `json:"restarts"`
	// Warnings are the scheduler's.
	Warnings []string  `json:"warnings,omitempty"`
	Jobs     []Outcome `json:"-"`
}

// Outcome is what became of one job. Its Spans are kept only for a Timeline.
type Outcome struct {
	report.Job
	// Alone is the job's run time on its fastest type, at the size that it asked for.
	Alone time.Duration
	// Wait ends at its first start, and Queued is all its time without GPUs.
	Wait, Queued   time.Duration
	GPUHours, Cost float64
	Restarts       int
	// Of is the job of the trace.
	Of *workload.Job
}

// JCT is the job's completion time.
func (o Outcome) JCT() time.Duration { return o.End - o.Submitted }

func (t *task) outcome(end time.Duration) Outcome {
	return Outcome{
		Job:   report.Job{Label: t.ID, Name: t.Model, GPUs: t.GPUs, Submitted: t.submitted(), End: end, Finished: true},
		Alone: duration(t.Steps / slices.Max(t.speeds)),
		Of:    &t.Job,
	}
}

// result is the outcome of a job that has finished.
func (j *job) result() Outcome {
	o := j.outcome(j.ends)
	o.Wait, o.Queued, o.Spans = j.first-o.Submitted, o.JCT()-j.active, j.spans
	o.GPUHours, o.Cost, o.Restarts = j.held/time.Hour.Seconds(), j.cost, max(0, j.runs-1)
	return o
}

// outcomes returns those of the measured jobs, once they have all finished.
func (e *engine) outcomes() []Outcome {
	e.results = slices.DeleteFunc(e.results, func(o Outcome) bool { return !o.Finished })
	return e.results
}

// span returns the first submission and the last end.
func span(outcomes []Outcome) (from, to time.Duration) {
	from = never
	for i := range outcomes {
		from, to = min(from, outcomes[i].Submitted), max(to, outcomes[i].End)
	}
	return from, to
}

func (s *Simulation) result(p Policy, outcomes []Outcome, isolated []time.Duration, busySeconds float64) Result {
	from, to := span(outcomes)
	makespan := max(to-from, 1)
	r := Result{
		Policy:        p.String(),
		JobsCompleted: len(outcomes),
		MakespanHours: makespan.Hours(),
		Utilization:   min(1, busySeconds/makespan.Seconds()/float64(s.machines.total)),
		Jobs:          outcomes,
	}
	var hours, waits, fairness []float64
	var cost, queued float64
	for i, o := range outcomes {
		hours, waits = append(hours, o.JCT().Hours()), append(waits, o.Wait.Hours())
		if isolated != nil {
			fairness = append(fairness, float64(o.JCT())/float64(max(isolated[i], 1)))
		}
		cost += o.Cost
		queued += o.Queued.Hours()
		r.GPUHours += o.GPUHours
		r.Restarts += o.Restarts
		// The margin forgives the rounding of a job that was paced to end just in time.
		if o.Of.Deadline > 0 && o.JCT() > o.Of.Deadline+time.Second {
			r.MissedDeadlines++
		}
	}
	r.AvgJCTHours, r.P99JCTHours = MeanAndQuantile(hours, 0.99)
	r.AvgWaitHours, r.P95WaitHours = MeanAndQuantile(waits, 0.95)
	r.AvgQueuedHours = queued / float64(len(outcomes))
	if isolated != nil {
		r.AvgFTF, r.MaxFTF = stat.Mean(fairness, nil), slices.Max(fairness)
	}
	if s.config.Prices != nil {
		r.Cost = &cost
	}
	return r
}

// MeanAndQuantile sorts the values, of which there must be some.
func MeanAndQuantile(values []float64, p float64) (mean, quantile float64) {
	slices.Sort(values)
	return stat.Mean(values, nil), stat.Quantile(p, stat.Empirical, values, nil)
}
