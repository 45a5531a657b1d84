package placement

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Idle returns a slot for the room of each pool that has any, node by node.
func (m *Map) Idle() (idle []Slot) {
	for i := range m.nodes {
		for _, p := range m.nodes[i].pools {
			if p.room > 0 {
				idle = append(idle, Slot{p, p.room})
			}
		}
	}
	return idle
}

// GPUsOnly returns a place that takes a slot's GPUs, and no CPUs or memory.
func GPUsOnly(slot Slot) *Place { return &Place{Shape: &Shape{}, Slots: []Slot{slot}} }

// Serving returns those of the idle slots that some needs could use, if there are enough for each; else nil.
func (m *Map) Serving(idle []Slot, needs []cluster.Need) (serving []Slot) {
	for _, need := range needs {
		usable := slices.DeleteFunc(slices.Clone(idle), func(s Slot) bool {
			return need.Nodes != nil && !need.Nodes[s.Pool.Node()] || need.GPUs[""] == 0 && need.GPUs[m.types[s.Pool.gpuType]] == 0
		})
		if !m.enough(usable, need) {
			return nil
		}
		serving = append(serving, usable...)
	}
	return serving
}

// enough reports whether slots, which come node by node, hold a need's nodes and GPUs.
func (m *Map) enough(slots []Slot, need cluster.Need) bool {
	var perNode []int
	required, byType := 0, map[string]int{}
	for i, s := range slots {
		if i == 0 || slots[i-1].Pool.node != s.Pool.node {
			perNode = append(perNode, 0)
			if slices.Contains(need.Required, s.Pool.Node()) {
				required++
			}
		}
		perNode[len(perNode)-1] += s.GPUs
		byType[m.types[s.Pool.gpuType]] += s.GPUs
	}
	if len(perNode) < need.MinNodes || required < len(distinct(need.Required)) {
		return false
	}
	if surplus := len(perNode) - need.MaxNodes; need.MaxNodes > 0 && surplus > 0 {
		slices.Sort(perNode)
		perNode = perNode[surplus:]
	}
	lacking := 0
	for gpuType, count := range need.GPUs {
		if lacking += count; gpuType != "" && byType[gpuType] < count {
			return false
		}
	}
	for _, count := range perNode {
		lacking -= count
	}
	return lacking <= 0
}
