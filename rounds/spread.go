package rounds

import "github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"

// A standard says how thinly a job may be spread rather than wait.
type standard int

const (
	// halfSpeed holds for GPUs that would be idle, if the job can be moved later.
	halfSpeed standard = iota
	// nearFullSpeed holds for the GPUs that it is owed.
	nearFullSpeed
	// narrowest is tried first where others must make room anyway: as few nodes
	// and as low a switch as an empty cluster would give it.
	narrowest
)

// accepts reports whether the job would run on an offer that is spread that far.
func accepts(j *job, of offer, r placement.Reach, least standard) bool {
	o := j.option(of)
	kept := o.speedAt(r, j.profile.gradientBytes) / o.best
	if least == halfSpeed {
		return kept >= 0.5
	}
	best := o.bestFit().Reach
	return kept >= 0.8 && (least == nearFullSpeed || r.Nodes <= best.Nodes && r.Height <= best.Height)
}

// speedAt returns the speed on GPUs that are spread that far. Where none is
// known for that, each step gains the time of an all-reduce.
func (o *option) speedAt(r placement.Reach, gradientBytes float64) float64 {
	if !usable(o.speed.Packed) {
		return 0
	}
	// A figure for several nodes is taken to be for the best links that the job can get.
	best := o.bestFit().Reach
	known, bandwidth := o.speed.Packed, best.Bandwidth
	if fewest, _ := o.shape.Nodes(); r.Nodes > fewest && usable(o.speed.Spread) {
		known = o.speed.Spread
		if best.Nodes == 1 {
			return known
		}
	} else if fewest == 1 {
		bandwidth = 0
	}
	extra := allReduceSeconds(o.offer.gpus, gradientBytes, r.Bandwidth) - allReduceSeconds(o.offer.gpus, gradientBytes, bandwidth)
	if extra > 0 && !o.speed.Relative {
		return 1 / (1/known + extra)
	}
	return known
}

// allReduceSeconds is the time of one ring all-reduce, which moves 2(n-1)/n
// gradients over the slowest link. It is 0 if the bandwidth is unknown.
func allReduceSeconds(gpus int, gradientBytes, bandwidth float64) float64 {
	if bandwidth <= 0 {
		return 0
	}
	n := float64(gpus)
	return 2 * (n - 1) / n * gradientBytes / bandwidth
}
