package rounds

import (
	"math"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A profile is a copy of a cluster.Profile that is cheap to compare with the next, as each tick does for each job.
type profile struct {
	model                string
	steps, gradientBytes float64
	deadline             time.Time
	share                bool
	declared             []declaredSpeed
}

type declaredSpeed struct {
	gpuType string
	speed   float64
}

func copyProfile(given *cluster.Profile) profile {
	p := profile{model: given.Model, steps: given.Steps, gradientBytes: given.GradientBytes, deadline: given.Deadline, share: given.Share}
	p.declared = make([]declaredSpeed, 0, len(given.Throughputs))
	for gpuType, speed := range given.Throughputs {
		p.declared = append(p.declared, declaredSpeed{gpuType, speed})
	}
	return p
}

func (p *profile) equals(given *cluster.Profile) bool {
	for _, d := range p.declared {
		if speed, ok := given.Throughputs[d.gpuType]; !ok || !same(speed, d.speed) {
			return false
		}
	}
	return len(p.declared) == len(given.Throughputs) && p.model == given.Model && p.share == given.Share &&
		same(p.steps, given.Steps) && same(p.gradientBytes, given.GradientBytes) && p.deadline.Equal(given.Deadline)
}

// same is equality under which a NaN does not look new at every tick.
func same(x, y float64) bool { return math.Float64bits(x) == math.Float64bits(y) }
