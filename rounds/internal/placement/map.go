// Package placement finds nodes for a request. It tracks what is free on each
// node and under each switch, and knows nothing of jobs, shares or time.
package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A Map tracks the free GPUs, CPUs and memory of a cluster while places on it
// are occupied and vacated. Amounts go below zero where places overlap, as the
// two sides of a hand-over do.
type Map struct {
	types   Types
	nodes   []node
	byName  map[string]*node
	network network
	// indexes has one entry for each GPU type.
	indexes []typeIndex
	// gpus counts those of all nodes, open or closed.
	gpus int
	// picked is the scratch space of Find.
	picked  []Slot
	regions regions

	// leased counts, for each type, the GPUs that the tenants hold.
	tenants []*Tenant
	leased  []int
	// shared is set if anything runs that Gavel does not manage. Vacant is then
	// the cluster without it, once that has been asked for.
	shared bool
	vacant *Map
}

// Types numbers GPU types by their names.
type Types []string

// Number returns -1 for a type that is not known.
func (t Types) Number(name string) int { return slices.Index(t, name) }

// A Cluster is what a map is laid out from.
type Cluster struct {
	Nodes    []cluster.Node
	Switches []cluster.Switch
	// Tenants are the running outside jobs that may be pre-empted.
	Tenants []*cluster.OutsideJob
}

// NewMap lays out an empty cluster. The known types keep their numbers, even
// if no node has them any more.
func NewMap(c Cluster, known Types) *Map {
	m := &Map{types: slices.Clone(known), nodes: make([]node, len(c.Nodes)), byName: make(map[string]*node, len(c.Nodes))}
	m.regions = regions{byRequest: map[regionKey]*Region{}, byPools: map[string]*Region{}}
	for i, given := range c.Nodes {
		m.addNode(i, given)
	}
	for _, j := range c.Tenants {
		m.addTenant(j)
	}
	m.network = newNetwork(c.Switches, m.nodes, m.byName)
	m.indexes = newIndexes(m.network.root(), len(m.types))
	for _, t := range m.tenants {
		m.Occupy(&t.Place)
	}
	for t := range m.types {
		m.leased = append(m.leased, m.Size(t)-m.Room(t))
	}
	return m
}

func (m *Map) addNode(number int, given cluster.Node) {
	given.GPUs, given.OutsideGPUs, given.Shards = maps.Clone(given.GPUs), maps.Clone(given.OutsideGPUs), maps.Clone(given.Shards)
	n := &m.nodes[number]
	*n = node{given: given, number: number, foreign: given.Foreign, freeCPUs: given.CPUs, freeMemoryMB: given.MemoryMB}
	names := slices.AppendSeq(slices.Collect(maps.Keys(given.GPUs)), maps.Keys(given.OutsideGPUs))
	for _, name := range distinct(names) {
		if !slices.Contains(m.types, name) {
			m.types = append(m.types, name)
		}
		size, outside := max(given.GPUs[name], 0), max(given.OutsideGPUs[name], 0)
		m.gpus, m.shared = m.gpus+size, m.shared || outside > 0 || given.Foreign
		n.pools = append(n.pools, &Pool{
			node: n, gpuType: m.types.Number(name), size: size, free: size, installed: size + outside,
			shareable: given.Shards[name] >= 2, index: -1,
		})
	}
	m.byName[given.Name] = n
}

// Matches reports whether the map was laid out from a cluster like this one.
func (m *Map) Matches(c Cluster) bool {
	if len(c.Nodes) != len(m.nodes) {
		return false
	}
	for i := range c.Nodes {
		n, was := &c.Nodes[i], &m.nodes[i].given
		if n.Name != was.Name || n.CPUs != was.CPUs || n.MemoryMB != was.MemoryMB || n.Foreign != was.Foreign || n.Closed != was.Closed || n.Weight != was.Weight ||
			!maps.Equal(n.GPUs, was.GPUs) || !maps.Equal(n.OutsideGPUs, was.OutsideGPUs) || !maps.Equal(n.Shards, was.Shards) {
			return false
		}
	}
	return m.network.matches(c.Switches) && slices.EqualFunc(m.tenants, c.Tenants, (*Tenant).is)
}

// Types returns every GPU type that has been seen. It is read-only.
func (m *Map) Types() Types { return m.types }

// GPUs counts those of all nodes, open or closed.
func (m *Map) GPUs() int { return m.gpus }

// Size counts the GPUs of a type on open nodes.
func (m *Map) Size(gpuType int) int { return m.network.root().spans[gpuType].size }

// Room counts the free GPUs of a type on open nodes.
func (m *Map) Room(gpuType int) int { return m.network.root().spans[gpuType].room }

// HasRoom reports whether any GPU is free on an open node.
func (m *Map) HasRoom() bool {
	return slices.ContainsFunc(m.network.root().spans, func(s span) bool { return s.room > 0 })
}

// Locate returns the slots of a placement. Whole is false if the map lacks some of them.
func (m *Map) Locate(placement cluster.Placement) (slots []Slot, whole bool) {
	for _, given := range placement.Slots {
		if n := m.byName[given.Node]; n != nil {
			if p := n.pool(m.types.Number(cmp.Or(given.GPUType, placement.GPUType))); p != nil {
				slots = append(slots, Slot{p, given.GPUs})
			}
		}
	}
	return slots, len(slots) == len(placement.Slots)
}

// Occupy takes a place's resources, whether or not they are free. Doing it twice does no harm.
func (m *Map) Occupy(p *Place) {
	if !p.occupied {
		p.occupied = true
		m.take(p, 1)
	}
}

// Vacate undoes Occupy.
func (m *Map) Vacate(p *Place) {
	if p.occupied {
		p.occupied = false
		m.take(p, -1)
	}
}

// Toggle vacates a place that is occupied, and occupies one that is not.
func (m *Map) Toggle(p *Place) {
	if p.occupied {
		m.Vacate(p)
	} else {
		m.Occupy(p)
	}
}

func (m *Map) take(p *Place, sign int) {
	for i, slot := range p.Slots {
		n := slot.Pool.node
		slot.Pool.free -= sign * slot.GPUs
		cpus, memoryMB := p.Shape.needs(slot.GPUs)
		if i > 0 && p.Slots[i-1].Pool.node == n { // a second type on the same node
			cpus, memoryMB = cpus-p.Shape.cpusPerNode, memoryMB-p.Shape.memoryMBPerNode
		}
		n.freeCPUs -= sign * cpus
		n.freeMemoryMB -= int64(sign) * memoryMB
		n.places += sign
		if p.Shape.exclusive {
			n.exclusive += sign
		}
		for _, pool := range n.pools {
			m.indexes[pool.gpuType].reindex(pool)
		}
	}
}
