// Package workload reads and makes the lists of jobs that the simulator runs.
package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Trace is a list of jobs, and an account of what was left out or assumed.
type Trace struct {
	// Jobs are in order of arrival, and the first is submitted at 0.
	Jobs    []Job
	Skipped []Skipped
	Notes   []string
	// Site is nil unless the jobs come from accounting.
	Site *Site
}

// Job is one submission.
type Job struct {
	// ID names the job to the user: its id in the file, or its line.
	ID    string
	Model string
	// StandIn, if set, is the model whose speeds the job borrows.
	StandIn       string
	User, Account string
	// Arrival is when the job may start. That is Held after its submission, for a dependency, a hold or a begin time.
	Arrival, Held time.Duration
	// Took is its recorded time from submission to end.
	Took time.Duration
	GPUs int
	// Partition is nil if the job may use the whole cluster.
	Partition *Partition
	// Sizes lists, in rising order, the numbers of GPUs that it can run on; nil if only GPUs.
	Sizes []int
	// Nodes is the number of nodes asked for; 0 means as few as hold the job.
	Nodes int
	// Scatters lets it take more than its Nodes, and split unevenly under Slurm.
	Scatters bool
	// Types lists the GPU types allowed; empty allows all.
	Types []string
	// The work is given as Steps, or as the Runs that it took.
	Steps float64
	Runs  []Run
	// Weight scales the job's fair share; 0 means 1.
	Weight float64
	// SLO is the deadline as a multiple of the shortest possible run time, and
	// Deadline the same as a time after arrival; 0 if there is none.
	SLO      float64
	Deadline time.Duration
	// TimeLimit is what backfill plans with; 0 if unknown.
	TimeLimit time.Duration
	// Fixed jobs cannot be stopped.
	Fixed bool
	// LeftToSlurm marks a fixed job that Gavel cannot place either, such as a heterogeneous one.
	LeftToSlurm bool
	// Interactive jobs have someone at a terminal, and are Fixed.
	Interactive bool
	// SameTime is set if the job would take as long on any GPU.
	SameTime bool
	// Unfinished jobs take their GPUs, but count in no figure.
	Unfinished bool
}

// Run is time that a job spent on one GPU type, which is empty if it is unknown or a mix.
type Run struct {
	GPUType string
	Time    time.Duration
	// Accounting also gives the run's size, and how long After the job's submission it began.
	GPUs  int
	After time.Duration
}

// Skipped is a job that cannot be simulated.
type Skipped struct {
	Job    string `json:"job"`
	Reason string `json:"reason"`
}

// MaxJobs bounds the GPU jobs of a file, and so the memory of a simulation.
const MaxJobs = 200_000

// Longest bounds every time in a trace, well inside what a time.Duration holds.
const Longest = 100 * 365 * 24 * time.Hour

// Rate returns the mean number of arrivals per hour; 0 if all come at once.
func (t Trace) Rate() float64 {
	if len(t.Jobs) == 0 || t.Jobs[len(t.Jobs)-1].Arrival == 0 {
		return 0
	}
	return float64(len(t.Jobs)-1) / t.Jobs[len(t.Jobs)-1].Arrival.Hours()
}

// AtRate returns the same jobs with the gaps between them scaled to the given
// number of arrivals per hour.
func (t Trace) AtRate(rate float64) (Trace, error) {
	if t.Rate() == 0 {
		return Trace{}, fmt.Errorf("all %d jobs arrive at once, so their rate cannot be changed", len(t.Jobs))
	}
	if err := checkRate(len(t.Jobs), rate); err != nil {
		return Trace{}, err
	}
	scale := t.Rate() / rate
	t.Jobs = slices.Clone(t.Jobs)
	if t.Site != nil {
		site := *t.Site
		site.Timed, t.Site = false, &site
	}
	for i := range t.Jobs {
		t.Jobs[i].Arrival = time.Duration(float64(t.Jobs[i].Arrival) * scale)
	}
	return t, nil
}

func checkRate(jobs int, rate float64) error {
	if float64(jobs)/rate > Longest.Hours() {
		return fmt.Errorf("%d jobs at %v an hour would take more than a century to arrive", jobs, rate)
	}
	return nil
}

// order sorts the jobs by arrival and starts the clock at the first.
func (t *Trace) order() {
	slices.SortStableFunc(t.Jobs, func(a, b Job) int { return cmp.Compare(a.Arrival, b.Arrival) })
	for i := len(t.Jobs) - 1; i >= 0; i-- {
		t.Jobs[i].Arrival -= t.Jobs[0].Arrival
	}
}

func seconds(s float64) time.Duration { return time.Duration(s*float64(time.Second) + 0.5) }
