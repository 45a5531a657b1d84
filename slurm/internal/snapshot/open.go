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

// each calls found with every type of which a node has GPUs for its part of a request, counting also those of a placement.
func (open openGPUs) each(node string, r *cluster.Request, also cluster.Placement, found func(gpuType string)) {
	if r.Nodes != nil && !r.Nodes[node] {
		return
	}
	try := func(gpuType string, count int) {
		if count*max(r.MinNodes, 1) >= r.GPUs && (len(r.Types) == 0 || slices.Contains(r.Types, gpuType)) {
			found(gpuType)
		}
	}
	at := slices.IndexFunc(also.Slots, func(slot cluster.Slot) bool { return slot.Node == node })
	if at >= 0 {
		try(also.GPUType, also.Slots[at].GPUs+open[node][also.GPUType])
	}
	for gpuType, count := range open[node] {
		if at < 0 || gpuType != also.GPUType {
			try(gpuType, count)
		}
	}
}

// on reports whether a node has GPUs for its part of a request.
func (open openGPUs) on(node string, r *cluster.Request) (has bool) {
	open.each(node, r, cluster.Placement{}, func(string) { has = true })
	return has
}

// fit reports whether enough nodes have, on one type. It is a guess, which leaves out CPUs, memory and the network.
func (open openGPUs) fit(r *cluster.Request) bool { return open.fitWith(r, cluster.Placement{}) }

// fitWith is fit once a job has left a placement.
func (open openGPUs) fitWith(r *cluster.Request, left cluster.Placement) (fits bool) {
	nodes := map[string]int{}
	count := func(gpuType string) {
		nodes[gpuType]++
		fits = fits || nodes[gpuType] >= r.MinNodes
	}
	for _, slot := range left.Slots {
		if open[slot.Node] == nil {
			open.each(slot.Node, r, left, count)
		}
	}
	for node := range open {
		if open.each(node, r, left, count); fits {
			break
		}
	}
	return fits
}
