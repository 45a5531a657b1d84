package simulator

import (
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// Result describes the measured jobs under one policy. A job's completion time
// (JCT) runs from its arrival to its end.
type Result struct {
	Policy        string  `json:"policy"`
	JobsCompleted int     `json:"jobs_completed"`
	AvgJCTHours   float64 `json:"avg_jct_hours"`
	P99JCTHours   float64 `json:"p99_jct_hours"`
	// MakespanHours runs from the first arrival to the last end.
	MakespanHours float64 `json:"makespan_hours"`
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
}

// JCT is the job's completion time.
func (o Outcome) JCT() time.Duration { return o.End - o.Submitted }

func (e *engine) measuredJobs() []*job {
	jobs := make([]*job, 0, e.measured)
	for i := range e.jobs {
		if e.jobs[i].measured {
			jobs = append(jobs, &e.jobs[i])
		}
	}
	return jobs
}

func (e *engine) outcomes() []Outcome {
	var outcomes []Outcome
	for _, j := range e.measuredJobs() {
		outcomes = append(outcomes, Outcome{
			Job:   report.Job{Label: j.ID, Name: j.Model, GPUs: j.GPUs, Submitted: j.Arrival, End: j.ends, Finished: j.finished, Spans: j.spans},
			Alone: duration(j.Steps / slices.Max(j.speeds)),
		})
	}
	return outcomes
}

func (e *engine) result(p Policy, isolated []Outcome) Result {
	makespan := max(e.now-e.began, 1)
	r := Result{
		Policy:        p.String(),
		JobsCompleted: e.measured,
		MakespanHours: makespan.Hours(),
		Utilization:   min(1, e.busySeconds/makespan.Seconds()/float64(e.machines.total)),
		Warnings:      e.warnings,
		Jobs:          e.outcomes(),
	}
	var hours, fairness []float64
	var cost float64
	for i, j := range e.measuredJobs() {
		jct := r.Jobs[i].JCT()
		hours = append(hours, jct.Hours())
		fairness = append(fairness, float64(jct)/float64(max(isolated[i].JCT(), 1)))
		cost += j.cost
		r.GPUHours += j.held / time.Hour.Seconds()
		r.Restarts += max(0, j.runs-1)
		// The margin forgives the rounding of a job that was paced to end just in time.
		if j.Deadline > 0 && jct > j.Deadline+time.Second {
			r.MissedDeadlines++
		}
	}
	slices.Sort(hours)
	r.AvgJCTHours, r.P99JCTHours = stat.Mean(hours, nil), stat.Quantile(0.99, stat.Empirical, hours, nil)
	r.AvgFTF, r.MaxFTF = stat.Mean(fairness, nil), slices.Max(fairness)
	if e.config.Prices != nil {
		r.Cost = &cost
	}
	return r
}
