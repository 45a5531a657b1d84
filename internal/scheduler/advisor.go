package scheduler

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// advisor tells the rounds what the estimator knows and what the policy allows.
type advisor struct {
	estimator     *estimator.Estimator
	options       Options
	minimizesCost bool
}

func (a *advisor) setOptions(options Options, needs policy.Needs) {
	a.options, a.minimizesCost = options, needs.Prices
}

// Traits implements rounds.Advisor. A trial that it names is booked for this
// job, and no other job with the same estimator.Key gets it too.
func (a *advisor) Traits(job *cluster.Job, gpuTypes []string) rounds.Traits {
	traits := rounds.Traits{Speeds: make([]rounds.Speed, len(gpuTypes)), RestartCost: a.estimator.RestartCost(job)}
	traits.Weight, traits.Largest = a.options.userWeight(job.User), a.estimator.Largest(job)
	for i, gpuType := range gpuTypes {
		speed := a.estimator.Speed(job, gpuType)
		traits.Speeds[i] = rounds.Speed{Packed: speed.Packed, Spread: speed.Spread, Relative: speed.Relative, Upside: speed.Upside}
	}
	traits.Spare = a.spareTypes(job.ID, gpuTypes, traits.Speeds)
	// A trial may be on slower GPUs, which cooperative mode has promised to avoid.
	if len(traits.Spare) > 0 && !a.options.Agnostic && a.options.Mode != cluster.Cooperative {
		traits.Trial = a.estimator.Trial(job, a.worthTrying(job, gpuTypes, traits.Spare))
	}
	return traits
}

// worthTrying leaves out, under the cost policies, the types on which the owner's own speeds make
// a step dearer. The estimator would try them as soon as one measurement was off.
func (a *advisor) worthTrying(job *cluster.Job, gpuTypes, cheapest []string) []string {
	if !a.minimizesCost {
		return gpuTypes
	}
	return slices.DeleteFunc(slices.Clone(gpuTypes), func(gpuType string) bool {
		return job.Profile.Throughputs[gpuType] > 0 && !slices.Contains(cheapest, gpuType)
	})
}

// spareTypes lists the types whose idle GPUs a job may take, best first. Under
// the cost policies those are only the ones on which a step is cheapest.
func (a *advisor) spareTypes(job cluster.JobID, gpuTypes []string, speeds []rounds.Speed) (spare []string) {
	for i, gpuType := range gpuTypes {
		if speeds[i].Packed > 0 {
			spare = append(spare, gpuType)
		}
	}
	if len(spare) == 0 {
		return nil
	}
	if a.options.Agnostic {
		// Blind to speed, jobs must not all prefer one type.
		first := int(job) % len(spare)
		spare = slices.Concat(spare[first:], spare[:first])
	}
	worth := func(gpuType string) float64 {
		worth := 1.0
		if !a.options.Agnostic {
			worth = speeds[slices.Index(gpuTypes, gpuType)].Packed
		}
		if a.minimizesCost {
			worth /= a.options.price(gpuType)
		}
		return worth
	}
	slices.SortStableFunc(spare, func(t, u string) int { return cmp.Compare(worth(u), worth(t)) })
	if a.minimizesCost {
		best := worth(spare[0])
		spare = slices.DeleteFunc(spare, func(t string) bool { return worth(t) < best*(1-1e-9) })
	}
	return spare
}

// WorthSharing implements rounds.Advisor.
func (a *advisor) WorthSharing(x, y *cluster.Job, gpuType string) bool {
	return a.estimator.WorthKeeping(x, y, gpuType)
}
