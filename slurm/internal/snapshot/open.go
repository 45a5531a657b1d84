package snapshot

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// openGPUs counts those that are idle, or that a job is leaving, by node and type. It lacks the nodes that have none.
type openGPUs map[string]map[string]int

func newOpenGPUs(s *site.Site, placed []*candidate) openGPUs {
	open := openGPUs{}
	add := func(node, gpuType string, count int) {
		if n := s.Node(node); n == nil || n.Unavailable != "" || count == 0 {
			return
		}
		if open[node] == nil {
			open[node] = map[string]int{}
		}
		open[node][gpuType] += count
	}
	for _, n := range s.Nodes() {
		for gpuType, count := range n.GPUs {
			add(n.Name, gpuType, count-n.Taken[gpuType])
		}
	}
	for _, c := range placed {
		sign := map[cluster.State]int{cluster.Stopping: 1, cluster.Starting: -1}[c.seen.State]
		for _, slot := range c.seen.Placement.Slots {
			add(slot.Node, cmp.Or(slot.GPUType, c.seen.Placement.GPUType), sign*slot.GPUs)
		}
	}
	return open
}

// on reports whether a node has GPUs for its part of a request, with those of a placement, which may be nil.
func (open openGPUs) on(node string, r *cluster.Request, also *cluster.Placement) bool {
	enough := func(gpuType string, count int) bool {
		return count*max(r.MinNodes, 1) >= r.GPUs && (len(r.Types) == 0 || slices.Contains(r.Types, gpuType))
	}
	if r.Nodes != nil && !r.Nodes[node] {
		return false
	}
	if also != nil && slices.ContainsFunc(also.Slots, func(slot cluster.Slot) bool {
		return slot.Node == node && enough(also.GPUType, slot.GPUs+open[node][also.GPUType])
	}) {
		return true
	}
	for gpuType, count := range open[node] {
		if enough(gpuType, count) {
			return true
		}
	}
	return false
}

// fit reports whether enough nodes have. It is a guess, which leaves out CPUs and memory.
func (open openGPUs) fit(r *cluster.Request, also *cluster.Placement) bool {
	lacking := max(r.MinNodes, 1)
	if also != nil {
		for _, slot := range also.Slots {
			if open[slot.Node] == nil && open.on(slot.Node, r, also) {
				lacking--
			}
		}
	}
	for node := range open {
		if lacking <= 0 {
			break
		}
		if open.on(node, r, also) {
			lacking--
		}
	}
	return lacking <= 0
}
