package scheduler

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// shares returns the last answer, and for the jobs that it does not cover a
// share by weight that is blind to GPU types. Under the cost policies those
// jobs get spare GPUs only.
func (s *Scheduler) shares() []rounds.Share {
	upToDate := !s.unasked && !s.solver.busy() && s.solves.Err == "" && len(s.answer.refusals) == 0
	if upToDate || s.needs.Prices {
		return s.answer.shares
	}
	covered := s.answer.covered()
	capacity := s.planner.Capacity()
	var gpus, totalWeight float64
	for _, count := range capacity.GPUs {
		gpus += float64(count)
	}
	for i := range s.snapshot.Jobs {
		if standing := s.planner.Standing(i); standing.LeftOut == "" && !standing.Holding {
			totalWeight += s.options.userWeight(s.snapshot.Jobs[i].User)
		}
	}
	shares := slices.Clip(s.answer.shares)
	for i := range s.snapshot.Jobs {
		job, standing := &s.snapshot.Jobs[i], s.planner.Standing(i)
		if standing.LeftOut != "" || standing.Holding || covered[job.ID] {
			continue
		}
		// Counting at least one GPU of each type keeps a share where fixed jobs hold them all.
		reach := 0.0
		for gpuType := range standing.Throughputs {
			reach += float64(max(capacity.GPUs[gpuType], 1))
		}
		fraction := min(1, max(gpus, 1)*s.options.userWeight(job.User)/totalWeight/float64(standing.GPUs))
		for gpuType := range standing.Throughputs {
			part := float64(max(capacity.GPUs[gpuType], 1)) / reach
			shares = append(shares, rounds.Share{Job: job.ID, GPUType: gpuType, Fraction: fraction * part})
		}
	}
	return shares
}
