package rounds

import (
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// Capacity is the GPUs that there are to share out.
type Capacity struct {
	// GPUs counts, by type, those of open nodes and those in use on closed
	// ones, less what fixed jobs hold.
	GPUs map[string]int
	// Scarcest is the least count of any type, which may be 0.
	Scarcest int
	// Fixed counts the GPUs that fixed jobs hold, and FixedRoom how many more the cap lets them take.
	Fixed, FixedRoom int
	// Tiers is set if the jobs that take a share differ in tier. It has the highest first.
	Tiers []TierCapacity
}

// TierCapacity is the part of a Capacity's GPUs that the jobs of one tier could use.
type TierCapacity struct {
	Tier int
	GPUs map[string]int
}

// tierCapacities counts on an empty map. Outside jobs' GPUs count for a tier if any of its jobs may pre-empt them.
func tierCapacities(jobs []*job, nodes *placement.Map) (tiers []TierCapacity) {
	byTier, fixed := map[int][]*job{}, map[*placement.Pool]int{}
	for _, j := range jobs {
		if j.standing.LeftOut == "" && !j.standing.Holding {
			byTier[j.rank.Tier] = append(byTier[j.rank.Tier], j)
		} else if j.claim.ledBy(j) && j.claim.fixedGPUs() > 0 {
			for _, slot := range j.claim.place.Slots {
				fixed[slot.Pool] += j.claim.place.Shape.Footprint(slot)
			}
		}
	}
	if len(byTier) < 2 {
		return nil
	}
	for _, tier := range slices.Backward(slices.Sorted(maps.Keys(byTier))) {
		tiers = append(tiers, TierCapacity{Tier: tier, GPUs: gpusWithinReach(byTier[tier], nodes, fixed)})
	}
	return tiers
}

// gpusWithinReach counts, by type, the GPUs that some jobs could use or are using, less some that are taken.
func gpusWithinReach(jobs []*job, nodes *placement.Map, taken map[*placement.Pool]int) map[string]int {
	gpus, reach, victims := map[string]int{}, nodes.NewRegion(), map[string]bool{}
	for _, j := range jobs {
		reach.Join(j.region(nodes))
		for _, class := range j.seen.Preemption.Victims {
			victims[class] = true
		}
		if j.claim.ledBy(j) && j.claim.known() {
			gpus[j.claim.placement.GPUType] += j.claim.place.Footprint() - j.claim.place.OpenFootprint()
		}
	}
	for _, p := range nodes.Pools(reach) {
		gpus[nodes.Types()[p.GPUType()]] += max(p.Room()-taken[p], 0)
	}
	for _, t := range nodes.Tenants() {
		for _, slot := range t.Place.Slots {
			if victims[t.Job.Preemption.Class] && reach.Has(slot.Pool) {
				gpus[nodes.Types()[slot.Pool.GPUType()]] += slot.GPUs
			}
		}
	}
	return gpus
}

// capacityOf counts on an empty map.
func capacityOf(jobs []*job, nodes *placement.Map, fixedCap int, tiered bool) Capacity {
	gpus := make([]int, len(nodes.Types()))
	for t := range gpus {
		gpus[t] = nodes.Size(t)
	}
	c := Capacity{GPUs: make(map[string]int, len(gpus))}
	if tiered {
		c.Tiers = tierCapacities(jobs, nodes)
	}
	for _, j := range jobs {
		if !j.claim.ledBy(j) {
			continue
		}
		place, fixed := &j.claim.place, j.claim.fixedGPUs()
		c.Fixed += fixed
		for _, slot := range place.Slots {
			if open := slot.Pool.Open(); fixed > 0 && open {
				gpus[slot.Pool.GPUType()] -= place.Shape.Footprint(slot)
			} else if fixed == 0 && !open {
				gpus[slot.Pool.GPUType()] += slot.GPUs
			}
		}
	}
	c.FixedRoom = fixedCap - c.Fixed
	for t, count := range gpus {
		if t == 0 || count < c.Scarcest {
			c.Scarcest = count
		}
		if count > 0 {
			c.GPUs[nodes.Types()[t]] = count
		}
	}
	return c
}
