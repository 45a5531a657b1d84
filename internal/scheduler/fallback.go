package scheduler

import (
	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// fallbackShares gives each job that is not covered a share by its
// weight, blind to the speeds of GPU types.
func fallbackShares(q *queue, options *Options, needs policy.Needs, covered map[cluster.JobID]bool) (shares []rounds.Share) {
	partOf := partByWeight
	if needs.Accounts && !needs.Sizes {
		partOf = partByAccount
	}
	part := partOf(q, options, needs)
	// Counting at least one GPU of each type keeps a share where fixed jobs hold them all.
	count := func(gpuType string) float64 { return float64(max(q.capacity.GPUs[gpuType], 1)) }
	for i := range q.snapshot.Jobs {
		job, standing := &q.snapshot.Jobs[i], q.standing(i)
		if !takesShare(&standing) || covered[job.ID] {
			continue
		}
		usable := 0.0
		for gpuType := range standing.Throughputs {
			usable += count(gpuType)
		}
		fraction := min(1, part(job, standing.GPUs))
		for gpuType := range standing.Throughputs {
			shares = append(shares, rounds.Share{Job: job.ID, GPUType: gpuType, Fraction: fraction * (count(gpuType) / usable)})
		}
	}
	return shares
}

// A partFunc returns the part of the time that a job of so many GPUs should run.
type partFunc func(job *cluster.Job, gpus int) float64

func partByWeight(q *queue, options *Options, needs policy.Needs) partFunc {
	f := factorsOf(q, options, needs)
	var capacity, totalWeight float64
	for _, count := range q.capacity.GPUs {
		capacity += float64(count)
	}
	for i := range q.snapshot.Jobs {
		if standing := q.standing(i); takesShare(&standing) {
			totalWeight += flatWeight(&q.snapshot.Jobs[i], options, f)
		}
	}
	return func(job *cluster.Job, gpus int) float64 {
		return max(capacity, 1) * flatWeight(job, options, f) / totalWeight / float64(gpus)
	}
}

// partByAccount divides what the tree gives an owner among its jobs, so that more jobs bring no more GPUs.
func partByAccount(q *queue, options *Options, needs policy.Needs) partFunc {
	w, _ := weigh(q, options, needs) // the problem has had the warnings
	return func(job *cluster.Job, _ int) float64 {
		leaf := w.leafOf(job)
		return max(leaf.due-leaf.fixed, leastScale*leaf.due, leastWeight) / (leaf.demand - leaf.fixed)
	}
}
