package scheduler

import (
	"maps"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// withChoice adds to a job's entry what a policy that resizes reads, and reports whether the capacity
// has room for any of its sizes. If not, the entry has the smallest alone, to compete for the next GPUs.
func withChoice(entry policy.Job, job *cluster.Job, standing *rounds.Standing, choice rounds.Choice, capacity rounds.Capacity) (_ policy.Job, fits bool) {
	if len(choice.Sizes) == 0 {
		return entry, false
	}
	if choice.Boost > 1 {
		entry.Boost = choice.Boost
	}
	entry.AllowanceSeconds = choice.Allowance.Seconds()
	if job.Run > 0 || choice.GPUs > 0 {
		entry.RestartSeconds = standing.RestartCost.Seconds()
	}
	smallest := choice.Sizes[0]
	entry.GPUs, entry.Throughputs = smallest.GPUs, smallest.Throughputs
	for _, size := range choice.Sizes[1:] {
		if entry.Sizes = append(entry.Sizes, policy.Size(size)); size.GPUs < smallest.GPUs {
			smallest = size
		}
	}
	usable := entry
	if choice.GPUs > 0 {
		usable.Present = &policy.Present{GPUType: choice.GPUType, GPUs: choice.GPUs, Kept: choice.Kept}
	}
	if smallest.GPUs > capacity.Scarcest {
		usable = within(usable, capacity.GPUs)
	}
	if len(usable.Throughputs) > 0 && (!standing.Fixed || standing.GPUs <= capacity.FixedRoom) {
		return usable, true
	}
	entry.GPUs, entry.Throughputs, entry.Sizes = smallest.GPUs, smallest.Throughputs, nil
	return entry, false
}

// within returns a job without the speeds that need more GPUs of a type than there are.
// Its own size is the first that has any left; if none has, it has no Throughputs.
func within(job policy.Job, gpus map[string]int) policy.Job {
	sizes := append([]policy.Size{{GPUs: job.GPUs, Throughputs: job.Throughputs}}, job.Sizes...)
	job.Throughputs, job.Sizes = nil, nil
	for _, size := range sizes {
		size.Throughputs = maps.Clone(size.Throughputs)
		maps.DeleteFunc(size.Throughputs, func(gpuType string, _ float64) bool { return gpus[gpuType] < size.GPUs })
		switch {
		case len(size.Throughputs) == 0:
		case job.Throughputs == nil:
			job.GPUs, job.Throughputs = size.GPUs, size.Throughputs
		default:
			job.Sizes = append(job.Sizes, size)
		}
	}
	return job
}
