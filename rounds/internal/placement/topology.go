package placement

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// bounds are what a cluster.Topology asks of a job on some number of nodes.
type bounds struct {
	// The job lies in one of outer, unless that is nil, and in at most mostInner of inner, unless that is.
	outer, inner []map[string]bool
	mostInner    int
}

func boundsOf(t *cluster.Topology, nodes int) (b bounds) {
	for _, level := range t.Levels {
		if level.Size == 0 || level.Size >= nodes {
			b.outer = level.Blocks
			break
		}
		b.inner, b.mostInner = level.Blocks, (nodes+level.Size-1)/level.Size
	}
	return b
}

// blockOf returns the position of the first block that has a slot's node, or -1.
func blockOf(blocks []map[string]bool, slot Slot) int {
	return slices.IndexFunc(blocks, func(block map[string]bool) bool { return block[slot.Pool.Node()] })
}

func (b bounds) covers(slot Slot) bool {
	return blockOf(b.outer, slot) >= 0 || blockOf(b.inner, slot) >= 0
}

func (b bounds) allow(slots []Slot) bool {
	if !slices.ContainsFunc(slots, b.covers) {
		return true
	}
	holdsAll := func(block map[string]bool) bool {
		return !slices.ContainsFunc(slots, func(s Slot) bool { return !block[s.Pool.Node()] })
	}
	if b.outer != nil && !slices.ContainsFunc(b.outer, holdsAll) {
		return false
	}
	used := map[int]bool{}
	for _, slot := range slots {
		used[blockOf(b.inner, slot)] = true
	}
	return b.inner == nil || !used[-1] && len(used) <= b.mostInner
}

// mayCombine reports whether Slurm would give the shape those nodes together.
func (s *Shape) mayCombine(slots []Slot) bool {
	return len(slots) < 2 || !slices.ContainsFunc(s.topologies, func(t *cluster.Topology) bool { return !boundsOf(t, len(slots)).allow(slots) })
}

// pickInBlocks looks for nodes by Slurm's blocks alone, which the network tree need not follow. It tries the fullest block first.
func (q *query) pickInBlocks(m *Map, accept func(Reach) bool) []Slot {
	required, found := q.pickRequired(nil, m.network.root(), m.byName)
	if !found {
		return nil
	}
	var usable []Slot
	q.eachUsable(m.network.root(), len(m.nodes), func(p *Pool) { usable = append(usable, Slot{p, q.each}) })
	for _, t := range q.shape.topologies {
		b := boundsOf(t, q.nodes)
		for _, slots := range b.choices(usable) {
			picked := append(slices.Clone(required), b.packed(slots, required)...)
			if len(picked) >= q.nodes && q.shape.mayCombine(picked[:q.nodes]) && accept(ReachOf(picked[:q.nodes])) {
				return picked[:q.nodes]
			}
		}
	}
	return nil
}

// choices divides slots into the sets within which a job must stay, the smallest first.
func (b bounds) choices(slots []Slot) (sets [][]Slot) {
	where := func(holds func(Slot) bool) []Slot {
		return slices.DeleteFunc(slices.Clone(slots), func(s Slot) bool { return !holds(s) })
	}
	for _, block := range b.outer {
		sets = append(sets, where(func(s Slot) bool { return block[s.Pool.Node()] }))
	}
	if b.outer == nil {
		sets = append(sets, where(b.covers))
	}
	sets = append(sets, where(func(s Slot) bool { return !b.covers(s) }))
	slices.SortStableFunc(sets, func(x, y []Slot) int { return cmp.Compare(len(x), len(y)) })
	return sets
}

// packed sorts slots so that the first lie in few inner blocks: those of the required nodes, and then those that have most.
func (b bounds) packed(slots, required []Slot) []Slot {
	block, worth := make(map[*Pool]int, len(slots)), map[int]int{}
	for _, slot := range slots {
		block[slot.Pool] = blockOf(b.inner, slot)
		worth[block[slot.Pool]]++
	}
	for _, slot := range required {
		worth[blockOf(b.inner, slot)] += len(slots)
	}
	slices.SortStableFunc(slots, func(x, y Slot) int {
		i, k := block[x.Pool], block[y.Pool]
		return cmp.Or(cmp.Compare(worth[k], worth[i]), cmp.Compare(i, k))
	})
	return slots
}
