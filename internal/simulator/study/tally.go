package study

import (
	"cmp"
	"math"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
)

// noticeable is the share by which a completion time must change to count as a gain or a loss.
const noticeable = 0.05

// fate is how one job fared, or the mean of several. Times are in hours.
type fate struct {
	wait, queued, jct, gpuHours, restarts float64
}

// groupKey names some of the jobs. The zero key names all.
type groupKey struct{ kind, who string }

const accountKind = "account"

var (
	interactiveJobs = groupKey{"jobs", "interactive jobs"}
	fixedJobs       = groupKey{"jobs", "batch jobs that cannot checkpoint"}
	movableJobs     = groupKey{"jobs", "jobs that can checkpoint"}
	multiGPUJobs    = groupKey{"jobs", "jobs of several GPUs"}
	longJobs        = groupKey{"jobs", "jobs that ran for a day or more"}
)

// figures describe a group in one run.
type figures struct {
	jobs int
	// fate has the means of the times, and the sums of the rest. slurm has the same for the baseline.
	fate
	slurm           fate
	p95Wait, p95JCT float64
	sooner, later   float64
}

// tally is all that is kept of a run.
type tally map[groupKey]figures

// sortOut returns the fate of each job, and the positions of each group's jobs.
func sortOut(outcomes []simulator.Outcome) ([]fate, map[groupKey][]int) {
	fates, groups := make([]fate, len(outcomes)), map[groupKey][]int{}
	for i, o := range outcomes {
		fates[i] = fate{o.Wait.Hours(), o.Queued.Hours(), o.JCT().Hours(), o.GPUHours, float64(o.Restarts)}
		add := func(key groupKey, belongs bool) {
			if belongs {
				groups[key] = append(groups[key], i)
			}
		}
		job := o.Of
		var ran time.Duration
		for _, run := range job.Runs {
			ran += run.Time
		}
		add(groupKey{}, true)
		add(groupKey{accountKind, cmp.Or(job.Account, "(none)")}, true)
		add(groupKey{"user", job.User}, job.User != "")
		if p := job.Partition; p != nil {
			add(groupKey{"partition", p.Name}, p.Name != "")
		}
		add(interactiveJobs, job.Interactive)
		add(fixedJobs, job.Fixed && !job.Interactive)
		add(movableJobs, !job.Fixed)
		add(multiGPUJobs, job.GPUs > 1)
		add(longJobs, ran >= 24*time.Hour)
	}
	return fates, groups
}

// newTally compares each group with the same jobs in the baseline, unless that is nil.
func newTally(fates, baseline []fate, groups map[groupKey][]int) tally {
	t := tally{}
	for key, members := range groups {
		f := figures{jobs: len(members), fate: total(fates, members)}
		waits, jcts := make([]float64, len(members)), make([]float64, len(members))
		for k, i := range members {
			waits[k], jcts[k] = fates[i].wait, fates[i].jct
		}
		_, f.p95Wait = simulator.MeanAndQuantile(waits, 0.95)
		_, f.p95JCT = simulator.MeanAndQuantile(jcts, 0.95)
		if baseline != nil {
			f.slurm = total(baseline, members)
			f.sooner, f.later = changed(fates, baseline, members)
		}
		t[key] = f
	}
	return t
}

func total(fates []fate, members []int) (sum fate) {
	for _, i := range members {
		f := fates[i]
		sum = fate{sum.wait + f.wait, sum.queued + f.queued, sum.jct + f.jct, sum.gpuHours + f.gpuHours, sum.restarts + f.restarts}
	}
	n := float64(len(members))
	sum.wait, sum.queued, sum.jct = sum.wait/n, sum.queued/n, sum.jct/n
	return sum
}

// changed returns the shares of a group's jobs that end noticeably sooner, and later.
func changed(fates, baseline []fate, members []int) (sooner, later float64) {
	for _, i := range members {
		switch change := fates[i].jct - baseline[i].jct; {
		case math.Abs(change) <= max(noticeable*baseline[i].jct, time.Minute.Hours()):
		case change < 0:
			sooner++
		default:
			later++
		}
	}
	return sooner / float64(len(members)), later / float64(len(members))
}
