package occupancy

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// Together reports whether two placements have the same type, size and nodes. It
// ignores the split, since Slurm chooses that of some requests.
func Together(a, b cluster.Placement) bool {
	return a.GPUType == b.GPUType && a.GPUs() == b.GPUs() && slices.Equal(slices.Compact(record.NodeNames(a)), slices.Compact(record.NodeNames(b)))
}

// MatchPartners sets Partner for the jobs that Slurm shows on one GPU, and for a
// starting job and the one that it is to join.
func MatchPartners(occupants []*Occupant) {
	byNode := map[string][]*Occupant{}
	for _, o := range occupants {
		if node := o.Seen.Placement.Slots[0].Node; o.OnShards() {
			byNode[node] = append(byNode[node], o)
		}
	}
	for _, halves := range byNode {
		match(halves, func(a, b int) bool { return a != site.NoDevice && a == b })
		match(halves, func(a, b int) bool { return a == site.NoDevice && b != site.NoDevice })
	}
}

// match pairs the jobs that have no partner yet, and whose devices belong together.
func match(halves []*Occupant, belong func(a, b int) bool) {
	for _, a := range halves {
		for _, b := range halves {
			x, y := &a.Seen.Placement, &b.Seen.Placement
			if a != b && x.Partner == 0 && y.Partner == 0 && Together(*x, *y) && belong(a.Device, b.Device) {
				x.Partner, y.Partner = b.Job.ID, a.Job.ID
			}
		}
	}
}
