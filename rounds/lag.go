package rounds

import (
	"math"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A Slice is the fraction of time that a job would run, at the first Size of its Choice, if it had its own part of every type.
type Slice struct {
	Job      cluster.JobID
	Fraction float64
}

// A lag is how far a job is behind its slice. It takes the place of credit under a policy that resizes.
type lag struct {
	// slice is the Slice's fraction, and usual the speed that the job has while it runs there.
	slice, usual float64
	// seconds are those at the usual speed. They are negative for a lead.
	seconds float64
	// excess is the lead that has been cut from those since the job last waited.
	excess float64
	// level is the most strides that the job has been behind since it last led by one.
	level int
}

const (
	// levelBoost is what each level multiplies a job's worth by. As levels have no near end, no weight or size starves a job.
	levelBoost   = 8
	highestLevel = 24
	// restartsPerStride is the allowance for a stride of lag. Like jobs then take turns as often as they do by credit.
	restartsPerStride = 1.5
	// excessStrides is the most that an excess counts for.
	excessStrides = 2
)

// usualSpeed returns the job's speed on average GPUs, at the size that it asked for or else its smallest.
func (j *job) usualSpeed(nodes *placement.Map) (usual float64) {
	size := 0
	for from := 0; from < len(j.options); from += j.sizing.types {
		var sum, gpus float64
		for t := range j.sizing.types {
			if o := &j.options[from+t]; o.spare {
				sum, gpus = sum+o.best*float64(nodes.Size(t)), gpus+float64(nodes.Size(t))
			}
		}
		here, asked := j.options[from].offer.gpus, askedGPUs(j.seen)
		if gpus > 0 && (size == 0 || here == asked || here < size && size != asked) {
			usual, size = sum/gpus, here
		}
	}
	return usual
}

// addLag adds what the job's slice would have done to its lag, and takes off what it did on a claim, which may be nil.
func (a *accrual) addLag(j *job, held *claim) {
	l, stride := &j.lag, j.service.stride
	if j.standing.LeftOut != "" || l.usual == 0 {
		return
	}
	due := l.slice
	for i := 0; l.slice == 0 && i < len(j.options); i++ {
		due += j.options[i].share() // The policy has not seen it.
	}
	l.seconds += due * a.seconds
	if held != nil && held.known() {
		// Like credit, it is cut only while the job runs.
		limit, uncut := a.mechanism.creditLimit(j), l.seconds-a.seconds*j.option(held.offer).best/l.usual
		l.seconds, l.excess = min(max(uncut, -limit), limit), l.excess+max(-limit-uncut, 0)
		l.level = min(l.level, creditStrides)
	} else {
		l.excess = 0
	}
	if l.level = max(l.level, int(min(l.seconds/stride, highestLevel))); l.seconds <= -stride {
		l.level = 0
	}
}

// allowance grows with the job's lag, up to its first level. So it displaces a like job that leads it,
// which could else keep all that the slices leave over.
func (j *job) allowance() time.Duration {
	l, stride := &j.lag, j.service.stride
	strides := creditStrides + min(max(l.seconds/stride, -creditStrides), 1)
	// The excess counts less and less, but of two like jobs the one with more always gives way first.
	strides += excessStrides * math.Exp(-l.excess/stride/excessStrides)
	return time.Duration(restartsPerStride * strides * float64(j.standing.RestartCost))
}

// secondsToNextLevel is how long a waiting job takes to get a further boost.
func (j *job) secondsToNextLevel() float64 {
	return (float64(j.lag.level+1)*j.service.stride - j.lag.seconds) / j.lag.slice
}
