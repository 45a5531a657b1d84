package scheduler

import (
	"cmp"
	"context"
	"math"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// addByTier solves the problem now for one tier after another, each on the GPUs that the higher ones leave.
func (s *solution) addByTier(ctx context.Context, solve solveFunc, in solveInput) error {
	if in.tiers == nil {
		return s.add(ctx, solve, in.now)
	}
	used := map[string]float64{}
	for _, tier := range in.tiers {
		problem, first := in.now, len(s.shares)
		problem.GPUs, problem.Jobs = map[string]int{}, nil
		for gpuType, count := range in.now.GPUs {
			// A GPU that a higher tier has for less than half the time is still worth taking turns on.
			if left := min(count-int(math.Round(used[gpuType])), tier.GPUs[gpuType]); left > 0 {
				problem.GPUs[gpuType] = left
			}
		}
		var leftNothing []policy.Job
		for i, job := range in.now.Jobs {
			if in.tierOf[i] != tier.Tier {
				continue
			}
			if job = within(job, problem.GPUs); len(job.Throughputs) > 0 {
				problem.Jobs = append(problem.Jobs, job)
			} else {
				leftNothing = append(leftNothing, job)
			}
		}
		s.solved = append(s.solved, leftNothing)
		if err := s.add(ctx, solve, problem); err != nil {
			return err
		}
		addUse(used, problem.Jobs, s.shares[first:])
	}
	return nil
}

// addUse adds, by type, the GPUs that some jobs' shares come to.
func addUse(used map[string]float64, jobs []policy.Job, shares []rounds.Share) {
	gpus := make(map[cluster.JobID]int, len(jobs))
	for i := range jobs {
		gpus[parseID(jobs[i].ID)] = jobs[i].GPUs
	}
	for _, share := range shares {
		used[share.GPUType] += share.Fraction * float64(cmp.Or(share.GPUs, gpus[share.Job]))
	}
}
