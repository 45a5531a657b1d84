package scheduler

import (
	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// fallbackShares gives each job that is not covered a share by its
// weight, blind to the speeds of GPU types.
func fallbackShares(q *queue, options *Options, f *factors, covered map[cluster.JobID]bool) (shares []rounds.Share) {
	var gpus, totalWeight float64
	for _, count := range q.capacity.GPUs {
		gpus += float64(count)
	}
	for i := range q.snapshot.Jobs {
		if standing := q.standing(i); takesShare(&standing) {
			totalWeight += flatWeight(&q.snapshot.Jobs[i], options, f)
		}
	}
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
		part := min(1, max(gpus, 1)*flatWeight(job, options, f)/totalWeight/float64(standing.GPUs))
		for gpuType := range standing.Throughputs {
			shares = append(shares, rounds.Share{Job: job.ID, GPUType: gpuType, Fraction: part * (count(gpuType) / usable)})
		}
	}
	return shares
}
