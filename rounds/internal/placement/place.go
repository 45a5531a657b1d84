package placement

import "slices"

// A Place is where one job, or one pair, is or could be on a Map.
type Place struct {
	Shape *Shape
	// Slots are sorted by node.
	Slots    []Slot
	occupied bool
}

// A Slot is a place's GPUs in one pool.
type Slot struct {
	Pool *Pool
	GPUs int
}

// Occupied reports whether the place's resources are taken on its map.
func (p *Place) Occupied() bool { return p.occupied }

// Free reports whether all that a vacated place needs is free, on open nodes or closed ones.
func (p *Place) Free() bool {
	for _, slot := range p.Slots {
		if slot.Pool.free < slot.GPUs || !slot.Pool.node.hosts(p.Shape, slot.GPUs) {
			return false
		}
	}
	return true
}

// Available reports whether a vacated place meets its shape, and could be given to a new job now.
func (p *Place) Available() bool {
	gpus := 0
	for _, slot := range p.Slots {
		if !p.Shape.fitsIn(slot.Pool, slot.GPUs) {
			return false
		}
		gpus += slot.GPUs
	}
	lacks := func(name string) bool {
		return !slices.ContainsFunc(p.Slots, func(slot Slot) bool { return slot.Pool.Node() == name })
	}
	return gpus == p.Shape.gpus && slices.Contains(p.Shape.splits, len(p.Slots)) && p.Shape.mayCombine(p.Slots) &&
		!slices.ContainsFunc(p.Shape.required, lacks)
}

// NodesHave reports whether any of the place's nodes has GPUs of a type.
func (p *Place) NodesHave(gpuType int) bool {
	return slices.ContainsFunc(p.Slots, func(s Slot) bool { return s.Pool.node.pool(gpuType) != nil })
}

// Footprint counts the GPUs that the place takes, or keeps from others.
func (p *Place) Footprint() (gpus int) {
	for _, slot := range p.Slots {
		gpus += p.Shape.Footprint(slot)
	}
	return gpus
}

// OpenFootprint counts the part of the footprint that is on open nodes, which a rival could have.
func (p *Place) OpenFootprint() (gpus int) {
	for _, slot := range p.Slots {
		if slot.Pool.Open() {
			gpus += p.Shape.Footprint(slot)
		}
	}
	return gpus
}
