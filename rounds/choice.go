package rounds

import (
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A Choice is what a policy that resizes may give one job at the next end of a round.
type Choice struct {
	// Sizes has the one that was asked for first, or else the smallest.
	Sizes []Size
	// GPUType and GPUs are what the job has or was promised, if anything. Kept is set if it will keep them.
	GPUType string
	GPUs    int
	Kept    bool
	// Boost is above 1 while the job is behind its Slice.
	Boost float64
	// Allowance is what its lag makes up for of a restart's cost, so that like jobs take equal turns.
	Allowance time.Duration
}

// A Size is the GPUs that a job takes, or keeps from others, and its speeds with them by type.
type Size struct {
	GPUs        int
	Throughputs map[string]float64
}

// trialLead is how much faster than the present one a type that is to be tried is made to look.
const trialLead = 1.25

// promise returns the speed that the policy is told of, beside the job's present option, which may be nil.
func (o *option) promise(present *option) float64 {
	switch {
	case o.tried || o == present:
		return o.best
	case o.trial && present != nil:
		return max(trialLead*max(o.best, present.best), o.best*(1+o.speed.Upside))
	}
	return o.best * (1 + o.speed.Upside)
}

func (j *job) choice(types placement.Types, now *clock) Choice {
	choice := Choice{Boost: math.Pow(levelBoost, float64(j.lag.level)), Allowance: j.allowance()}
	var present *option
	if c := j.claim; c != nil && c.known() && j.option(c.offer).best > 0 {
		present = j.option(c.offer)
		next := now.ends
		if now.atRoundEnd {
			next = now.now
		}
		choice.GPUType, choice.GPUs = c.placement.GPUType, present.bestFit().Footprint
		if choice.Kept = c.stoppableAt(now).Sub(next) > slack; !choice.Kept && j.mustResize(c) {
			present = nil
		}
	}
	refusing := j.sizing.refusals.hold(now) && slices.ContainsFunc(j.options, func(o option) bool { return o.spare && !o.refused })
	for i := range j.options {
		o := &j.options[i]
		if o != present && (!o.spare || o.refused && refusing) {
			continue
		}
		speed, gpus, name := o.promise(present), o.bestFit().Footprint, types[o.offer.gpuType]
		s := slices.IndexFunc(choice.Sizes, func(s Size) bool { return s.GPUs == gpus })
		if s < 0 {
			s, choice.Sizes = len(choice.Sizes), append(choice.Sizes, Size{GPUs: gpus, Throughputs: make(map[string]float64, len(types))})
		}
		choice.Sizes[s].Throughputs[name] = max(choice.Sizes[s].Throughputs[name], speed)
	}
	slices.SortFunc(choice.Sizes, func(a, b Size) int { return a.GPUs - b.GPUs })
	if s := slices.IndexFunc(choice.Sizes, func(s Size) bool { return s.GPUs == askedGPUs(j.seen) }); s > 0 {
		asked := choice.Sizes[s]
		copy(choice.Sizes[1:], choice.Sizes[:s])
		choice.Sizes[0] = asked
	}
	return choice
}

// fastestWithin returns the job's best option of a type that takes that many GPUs, or nil.
// There can be several, since a job that has its nodes to itself takes all of their GPUs.
func (j *job) fastestWithin(gpuType, gpus int) (best *option) {
	for i := gpuType; i < len(j.options); i += j.sizing.types {
		o := &j.options[i]
		if (o.spare || j.runsAloneOn(o) && !j.mustResize(j.claim)) && o.bestFit().Footprint == gpus &&
			(best == nil || o.best > best.best || o.best == best.best && j.runsAloneOn(o)) {
			best = o
		}
	}
	return best
}

// refusals keep from the policy the offers that it chose and that no nodes could be found for.
// It counts only GPUs, and knows nothing of nodes, CPUs or outside jobs.
type refusals struct {
	// until is the round in which they lapse, all together, and count how often they have begun in a row.
	until, count int
}

func (r *refusals) hold(now *clock) bool { return now.number < r.until }

// refuse also covers the larger sizes of the offer's type. They last twice as long each time, from 2 rounds to 16.
func (j *job) refuse(of offer, now *clock) {
	r := &j.sizing.refusals
	held := r.hold(now)
	for i := range j.options {
		o := &j.options[i]
		o.refused = o.refused && held || o.offer.gpuType == of.gpuType && o.offer.gpus >= of.gpus
	}
	if !held {
		r.count = min(r.count+1, 4)
	}
	r.until = now.number + 1 + 1<<r.count
}
