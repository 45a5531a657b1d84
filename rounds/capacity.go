package rounds

import "github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"

// Capacity is the GPUs that there are to share out.
type Capacity struct {
	// GPUs counts, by type, those of open nodes and those in use on closed
	// ones, less what fixed jobs hold.
	GPUs map[string]int
	// Scarcest is the least count of any type, which may be 0.
	Scarcest int
	// Fixed counts the GPUs that fixed jobs hold, and FixedRoom how many more the cap lets them take.
	Fixed, FixedRoom int
}

// capacityOf counts on an empty map.
func capacityOf(jobs []*job, nodes *placement.Map, fixedCap int) Capacity {
	gpus := make([]int, len(nodes.Types()))
	for t := range gpus {
		gpus[t] = nodes.Size(t)
	}
	c := Capacity{GPUs: make(map[string]int, len(gpus))}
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
