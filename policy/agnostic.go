package policy

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// asSeen returns speeds or prices by type as the policy is to see them. The
// agnostic variant sees, wherever there is one, their mean over all those GPUs.
func (m *model) asSeen(values []float64) []float64 {
	if !m.agnostic {
		return values
	}
	var sum, gpus float64
	for t, v := range values {
		if v > 0 {
			sum, gpus = sum+v*m.capacity[t], gpus+m.capacity[t]
		}
	}
	seen := make([]float64, len(values))
	for t, v := range values {
		if v > 0 {
			seen[t] = sum / gpus
		}
	}
	return seen
}

// pool is the jobs and pairs that can run on the same types.
type pool struct {
	// speed is that of any one of them, and tells the types.
	speed []float64
	gpus  float64
	// mix is the fraction of those GPUs that each type gives.
	mix []float64
}

// spread divides each use's time over its types in proportion to their GPUs.
func (m *model) spread(uses []lp.Use) {
	var pools []*pool
	byTypes := map[string]*pool{}
	poolOf := make([]*pool, len(uses))
	key := make([]byte, len(m.types))
	for i, use := range uses {
		speed := m.speedsIn(use)[0]
		for t := range key {
			if key[t] = 0; speed[t] > 0 {
				key[t] = 1
			}
		}
		p := byTypes[string(key)]
		if p == nil {
			p = &pool{speed: speed, mix: make([]float64, len(key))}
			byTypes[string(key)], pools = p, append(pools, p)
		}
		for t, time := range use.Time {
			gpus := time * float64(m.classes[use.Classes[0]].gpus)
			p.gpus, p.mix[t] = p.gpus+gpus, p.mix[t]+gpus
		}
		poolOf[i] = p
	}
	pools = slices.DeleteFunc(pools, func(p *pool) bool { return p.gpus == 0 })
	for _, p := range pools {
		floats.Scale(1/p.gpus, p.mix)
	}
	m.blend(pools)
	for i, use := range uses {
		time := floats.Sum(use.Time)
		copy(use.Time, poolOf[i].mix)
		floats.Scale(time, use.Time)
	}
}

// blend sets each pool's mix in proportion to the types' GPUs. Where jobs with
// few types to choose from overfill one, it is scaled down for all until they
// fit. If that does not settle, the solver's mixes stand.
func (m *model) blend(pools []*pool) {
	weight, load := slices.Clone(m.capacity), make([]float64, len(m.types))
	proportional := func(p *pool, mix []float64) {
		for t := range mix {
			if mix[t] = 0; p.speed[t] > 0 {
				mix[t] = weight[t]
			}
		}
		floats.Scale(1/floats.Sum(mix), mix)
	}
	mix := make([]float64, len(m.types))
	for range min(500, 1+100_000/(len(pools)+1)) {
		clear(load)
		for _, p := range pools {
			proportional(p, mix)
			for t := range load {
				load[t] += p.gpus * mix[t] / m.capacity[t]
			}
		}
		if slices.Max(load) <= 1+1e-10 {
			for _, p := range pools {
				proportional(p, p.mix)
			}
			return
		}
		for t := range weight {
			weight[t] = max(min(weight[t]/load[t], m.capacity[t]), smallest)
		}
	}
}
