package scheduler

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// advisor tells the rounds what the estimator knows and what the policy allows.
type advisor struct {
	speeds  *speeds
	options Options
	// thrifty is set under the cost policies.
	thrifty bool
	// pairs remembers the speeds of two classes on a type.
	pairs map[classPair][2]float64
}

type classPair struct{ a, b, gpuType string }

// maxKnownPairs bounds advisor.pairs.
const maxKnownPairs = 1 << 17

func (a *advisor) setOptions(options Options, needs policy.Needs) {
	a.options, a.thrifty = options, needs.Prices
	a.forgetPairs()
}

func (a *advisor) forgetPairs() { a.pairs = map[classPair][2]float64{} }

// Traits implements rounds.Advisor.
func (a *advisor) Traits(job *cluster.Job, gpuTypes []string) rounds.Traits {
	traits := rounds.Traits{Speeds: make([]rounds.Speed, len(gpuTypes)), RestartCost: a.speeds.restartCost(job)}
	for i, gpuType := range gpuTypes {
		speed := a.speeds.of(job, gpuType)
		traits.Speeds[i] = rounds.Speed{Packed: speed.Packed, Spread: speed.Spread, Relative: speed.Relative}
		if speed.Packed > 0 {
			traits.Spare = append(traits.Spare, gpuType)
		}
	}
	if len(traits.Spare) == 0 {
		return traits
	}
	if a.options.Agnostic {
		// Blind to speed, jobs must not all flock to one type.
		first := int(job.ID) % len(traits.Spare)
		traits.Spare = slices.Concat(traits.Spare[first:], traits.Spare[:first])
	} else {
		traits.Trial = a.speeds.trial(job, gpuTypes)
	}
	worth := func(gpuType string) float64 {
		worth := 1.0
		if !a.options.Agnostic {
			worth = traits.Speeds[slices.Index(gpuTypes, gpuType)].Packed
		}
		if a.thrifty {
			worth /= a.options.price(gpuType)
		}
		return worth
	}
	slices.SortStableFunc(traits.Spare, func(t, u string) int { return cmp.Compare(worth(u), worth(t)) })
	if a.thrifty { // only where a step is cheapest
		best := worth(traits.Spare[0])
		traits.Spare = slices.DeleteFunc(traits.Spare, func(t string) bool { return worth(t) < best*(1-1e-9) })
	}
	return traits
}

// WorthSharing implements rounds.Advisor.
func (a *advisor) WorthSharing(x, y *cluster.Job, gpuType string) bool {
	return a.speeds.estimator.WorthKeeping(x, y, gpuType)
}

// A class is the jobs that are alike in a pair, and one of them.
type class struct {
	name   string
	sample *cluster.Job
	jobs   int
}

// pairsOf lists the speeds of all pairs of classes that fit together on one of the types.
func (a *advisor) pairsOf(classes []class, gpuTypes []string) (pairs []policy.Pair) {
	if len(a.pairs) > maxKnownPairs {
		a.forgetPairs()
	}
	for i, x := range classes {
		for _, y := range classes[i:] {
			if x.name == y.name && x.jobs < 2 {
				continue
			}
			var throughputs map[string][2]float64
			for _, gpuType := range gpuTypes {
				key := classPair{x.name, y.name, gpuType}
				speeds, known := a.pairs[key]
				if !known {
					speeds = a.speeds.pair(x.sample, y.sample, gpuType)
					a.pairs[key] = speeds
				}
				if speeds[0] > 0 && speeds[1] > 0 {
					if throughputs == nil {
						throughputs = make(map[string][2]float64, len(gpuTypes))
					}
					throughputs[gpuType] = speeds
				}
			}
			if throughputs != nil {
				pairs = append(pairs, policy.Pair{Models: []string{x.name, y.name}, Throughputs: throughputs})
			}
		}
	}
	return pairs
}
