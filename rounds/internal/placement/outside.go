package placement

import (
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A Tenant is a running outside job that some shapes may pre-empt. What it
// holds is on the map, and is occupied even when the map is otherwise empty.
type Tenant struct {
	// Job has no TimeLeft, which would make every snapshot look new.
	Job   cluster.OutsideJob
	Place Place
}

func (t *Tenant) is(j *cluster.OutsideJob) bool {
	return t.Job.ID == j.ID && t.Job.Tier == j.Tier && t.Job.Preemption.Class == j.Preemption.Class &&
		t.Job.CPUsPerNode == j.CPUsPerNode && t.Job.MemoryMBPerNode == j.MemoryMBPerNode &&
		t.Job.Placement.GPUType == j.Placement.GPUType && slices.Equal(t.Job.Placement.Slots, j.Placement.Slots)
}

// addTenant gives the nodes back what a job holds. The indexes must be built afterwards.
func (m *Map) addTenant(j *cluster.OutsideJob) {
	t := &Tenant{Job: cluster.OutsideJob{
		ID: j.ID, Rank: cluster.Rank{Tier: j.Tier}, Preemption: cluster.Preemption{Class: j.Preemption.Class},
		CPUsPerNode: j.CPUsPerNode, MemoryMBPerNode: j.MemoryMBPerNode,
		Placement: cluster.Placement{GPUType: j.Placement.GPUType, Slots: slices.Clone(j.Placement.Slots)},
	}}
	t.Place.Shape = &Shape{amounts: amounts{cpusPerNode: j.CPUsPerNode, memoryMBPerNode: j.MemoryMBPerNode}}
	slots, _ := m.Locate(j.Placement)
	for _, slot := range slots {
		p, n := slot.Pool, slot.Pool.node
		if slot.GPUs <= 0 || slot.GPUs > p.installed-p.size { // the node's own figure says that it has left
			continue
		}
		if before := t.Place.Slots; len(before) == 0 || before[len(before)-1].Pool.node != n {
			n.freeCPUs, n.freeMemoryMB = n.freeCPUs+j.CPUsPerNode, n.freeMemoryMB+j.MemoryMBPerNode
		}
		p.size, p.free, m.gpus = p.size+slot.GPUs, p.free+slot.GPUs, m.gpus+slot.GPUs
		n.foreign = slices.ContainsFunc(n.pools, func(p *Pool) bool { return p.size < p.installed })
		t.Place.Slots = append(t.Place.Slots, slot)
	}
	m.tenants = append(m.tenants, t)
}

// Tenants returns those that the map was laid out with. It is read-only.
func (m *Map) Tenants() []*Tenant { return m.tenants }

// Leased counts the GPUs of a type that tenants hold on open nodes. Size includes them.
func (m *Map) Leased(gpuType int) int { return m.leased[gpuType] }

// Installed counts the GPUs of all nodes, whoever holds them.
func (m *Map) Installed() (gpus int) {
	for i := range m.nodes {
		for _, p := range m.nodes[i].pools {
			gpus += p.installed
		}
	}
	return gpus
}

// FitsWithoutOutside reports whether the shape would fit on a type if all that Gavel does not manage had left.
// It is false on a cluster where there is nothing of the kind.
func (m *Map) FitsWithoutOutside(s *Shape, gpuType int) bool {
	if !m.shared || len(s.types) > 0 && !slices.Contains(s.types, m.types[gpuType]) {
		return false
	}
	if m.vacant == nil {
		nodes := make([]cluster.Node, len(m.nodes))
		for i := range nodes {
			nodes[i] = m.nodes[i].withoutOutside(m.types)
		}
		m.vacant = NewMap(Cluster{Nodes: nodes, Switches: m.network.switches}, m.types)
	}
	return m.vacant.findAnyWeight(s, gpuType, func(Reach) bool { return true }) != nil
}

func (n *node) withoutOutside(types Types) cluster.Node {
	vacant := n.given
	vacant.GPUs, vacant.OutsideGPUs, vacant.Foreign = maps.Clone(vacant.GPUs), nil, false
	for _, p := range n.pools {
		if vacant.GPUs == nil {
			vacant.GPUs = map[string]int{}
		}
		vacant.GPUs[types[p.gpuType]] = p.installed
	}
	if n.given.Foreign { // What jobs without GPUs hold is not known.
		vacant.CPUs, vacant.MemoryMB = math.MaxInt32, math.MaxInt64
	}
	return vacant
}
