package simulator

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
)

// machines is the simulated hardware. Each node has GPUs of one type, and
// types and nodes are known by their index.
type machines struct {
	types     []string
	typeIndex map[string]int
	// counts and prices are by type, and total is over all types.
	counts []int
	prices []float64
	total  int

	nodes     []cluster.Node
	nodeIndex map[string]int
	nodesOf   [][]int
}

func newMachines(config Config, site *workload.Site) *machines {
	m := &machines{typeIndex: map[string]int{}, nodeIndex: map[string]int{}}
	for _, gpuType := range slices.Sorted(maps.Keys(config.GPUs)) {
		count := config.GPUs[gpuType]
		if count == 0 {
			continue
		}
		m.typeIndex[gpuType] = len(m.types)
		m.types = append(m.types, gpuType)
		m.counts = append(m.counts, count)
		m.prices = append(m.prices, config.Prices[gpuType])
		m.total += count
		if !hasNodes(site) {
			m.addNodes(gpuType, count, config.GPUsPerNode)
		}
	}
	if hasNodes(site) {
		for _, node := range site.Nodes {
			m.addNode(node.Name, node.GPUType, node.GPUs)
		}
	}
	slices.SortFunc(m.nodes, func(a, b cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	m.nodesOf = make([][]int, len(m.types))
	for i, node := range m.nodes {
		m.nodeIndex[node.Name] = i
		for gpuType := range node.GPUs {
			t := m.typeIndex[gpuType]
			m.nodesOf[t] = append(m.nodesOf[t], i)
		}
	}
	return m
}

func (m *machines) addNodes(gpuType string, count, perNode int) {
	if perNode == 0 {
		perNode = count
	}
	for i := 0; count > 0; i, count = i+1, count-perNode {
		m.addNode(fmt.Sprintf("%s-%06d", gpuType, i), gpuType, min(count, perNode))
	}
}

func (m *machines) addNode(name, gpuType string, gpus int) {
	m.nodes = append(m.nodes, cluster.Node{Name: name, GPUs: map[string]int{gpuType: gpus}, Shards: map[string]int{gpuType: 2}})
}

// hasNodes reports whether the cluster is laid out as the site's own.
func hasNodes(site *workload.Site) bool { return site != nil && site.Nodes != nil }

// pool counts the free GPUs of each node.
type pool struct {
	*machines
	free []int
	// left is the sum of free.
	left int
}

func (m *machines) emptyPool() *pool {
	p := &pool{machines: m, free: make([]int, len(m.nodes)), left: m.total}
	for t, nodes := range m.nodesOf {
		for _, i := range nodes {
			p.free[i] = m.nodes[i].GPUs[m.types[t]]
		}
	}
	return p
}

func (p *pool) clone() *pool {
	return &pool{machines: p.machines, free: slices.Clone(p.free), left: p.left}
}

// freeOf counts the free GPUs of one type.
func (p *pool) freeOf(gpuType int) int {
	var n int
	for _, i := range p.nodesOf[gpuType] {
		n += p.free[i]
	}
	return n
}

func (p *pool) fits(where cluster.Placement) bool {
	for _, slot := range where.Slots {
		if p.free[p.nodeIndex[slot.Node]] < slot.GPUs {
			return false
		}
	}
	return true
}

func (p *pool) take(where cluster.Placement) { p.add(where, -1) }
func (p *pool) give(where cluster.Placement) { p.add(where, 1) }

func (p *pool) add(where cluster.Placement, sign int) {
	for _, slot := range where.Slots {
		p.free[p.nodeIndex[slot.Node]] += sign * slot.GPUs
		p.left += sign * slot.GPUs
	}
}

// find places a job for the baselines: on the fullest nodes that have room.
// The placement is zero if there are too few, or the job cannot use the type.
func (p *pool) find(t *task, gpuType int) cluster.Placement {
	if t.speeds[gpuType] == 0 || t.GPUs > p.left {
		return cluster.Placement{}
	}
	roomy := p.roomy(t, gpuType, t.Nodes)
	if len(roomy) < t.Nodes && t.Scatters {
		return p.gather(t, gpuType)
	}
	if len(roomy) < t.Nodes {
		return cluster.Placement{}
	}
	slices.SortStableFunc(roomy, func(a, b int) int { return p.free[a] - p.free[b] })
	where := cluster.Placement{GPUType: p.types[gpuType]}
	for _, i := range slices.Sorted(slices.Values(roomy[:t.Nodes])) {
		where.Slots = append(where.Slots, cluster.Slot{Node: p.nodes[i].Name, GPUs: t.GPUs / t.Nodes})
	}
	return where
}

// holds reports whether a job fits a type with its GPUs split evenly, as Gavel must place it.
func (p *pool) holds(t *task, gpuType int) bool {
	for nodes := t.Nodes; nodes <= min(t.mostNodes(), len(p.nodes)); nodes++ {
		if t.GPUs%nodes == 0 && len(p.roomy(t, gpuType, nodes)) >= nodes {
			return true
		}
	}
	return false
}

// gather places a job on whatever GPUs of a type are free.
func (p *pool) gather(t *task, gpuType int) cluster.Placement {
	where, left := cluster.Placement{GPUType: p.types[gpuType]}, t.GPUs
	for _, i := range p.nodesOf[gpuType] {
		if gpus := min(left, p.free[i]); gpus > 0 && t.mayUse(p.nodes[i].Name) {
			where.Slots, left = append(where.Slots, cluster.Slot{Node: p.nodes[i].Name, GPUs: gpus}), left-gpus
		}
	}
	if left > 0 {
		return cluster.Placement{}
	}
	return where
}

// roomy lists the nodes of a type that could take one of some equal parts of a job.
func (p *pool) roomy(t *task, gpuType, parts int) (nodes []int) {
	each := t.GPUs / parts
	for _, i := range p.nodesOf[gpuType] {
		if p.free[i] >= each && t.mayUse(p.nodes[i].Name) {
			nodes = append(nodes, i)
		}
	}
	return nodes
}
