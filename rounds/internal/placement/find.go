package placement

import (
	"cmp"
	"slices"
)

// Find returns free slots for a whole job, or nil. It takes the fewest nodes,
// then the lowest switch, then the lowest node weights, then the domain with the
// least room, so that large domains stay whole. It asks before it spreads the
// job. The slots are in no order, and valid until the next call.
func (m *Map) Find(s *Shape, gpuType int, accept func(Reach) bool) []Slot {
	slots := m.findAnyWeight(s, gpuType, accept)
	if slots == nil || Weight(slots) == m.indexes[gpuType].weights[0] {
		return slots
	}
	best, reach := slices.Clone(slots), ReachOf(slots)
	asNarrow := func(r Reach) bool { return r.Nodes <= reach.Nodes && r.Height <= reach.Height && accept(r) }
	weights := m.indexes[gpuType].weights
	for weights = weights[:slices.Index(weights, Weight(best))]; len(weights) > 0; {
		half := len(weights) / 2
		lighter := s.Only(func(p *Pool) bool { return p.node.given.Weight <= weights[half] })
		if slots := m.findAnyWeight(lighter, gpuType, asNarrow); slots != nil {
			best, weights = append(best[:0], slots...), weights[:half]
		} else {
			weights = weights[half+1:]
		}
	}
	return best
}

// Weight returns the highest of the slots' node weights.
func Weight(slots []Slot) (weight int64) {
	for i, slot := range slots {
		if w := slot.Pool.node.given.Weight; i == 0 || w > weight {
			weight = w
		}
	}
	return weight
}

func (m *Map) findAnyWeight(s *Shape, gpuType int, accept func(Reach) bool) []Slot {
	if m.Room(gpuType) < s.gpus {
		return nil
	}
	for _, nodes := range s.splits {
		q := query{index: &m.indexes[gpuType], shape: s, gpuType: gpuType, nodes: nodes, each: s.gpus / nodes}
		if q.index.atLeast(q.each) < nodes {
			continue
		}
		if nodes == 1 && len(s.required) == 0 {
			if p := q.tightestPool(); p != nil {
				m.picked = append(m.picked[:0], Slot{p, q.each})
				return m.picked
			}
			continue
		}
		for _, d := range m.network.withRoom(gpuType, s.gpus) {
			var found bool
			if m.picked, found = q.pickRequired(m.picked[:0], d, m.byName); !found {
				continue
			}
			if m.picked, found = q.pick(m.picked, d, nodes-len(m.picked)); found && s.mayCombine(m.picked) && accept(ReachOf(m.picked)) {
				return m.picked
			}
		}
		if len(s.topologies) > 0 {
			if slots := q.pickInBlocks(m, accept); slots != nil {
				return slots
			}
		}
	}
	return nil
}

// A query is for some number of nodes, with the same number of GPUs on each.
type query struct {
	index       *typeIndex
	shape       *Shape
	gpuType     int
	nodes, each int
}

// tightestPool returns the pool with the least room that holds the whole job.
func (q *query) tightestPool() (best *Pool) {
	end := len(q.index.pools)
	for room := min(q.each, mostIndexed); room <= mostIndexed && best == nil; room++ {
		if q.index.counts[room] == 0 {
			continue
		}
		pools := q.index.byFreeGPUs[room]
		for i := pools.next(0, end); i < end; i = pools.next(i+1, end) {
			p := q.index.pools[i]
			if !q.shape.fitsIn(p, q.each) {
				continue
			}
			if best == nil || tighterPool(p, best) < 0 {
				best = p
			}
			if room < mostIndexed { // the rest of this leaf has equal room and is no smaller
				i = p.node.leaf.spans[q.gpuType].end - 1
			}
		}
	}
	return best
}

func tighterPool(p, q *Pool) int {
	return cmp.Or(cmp.Compare(p.room, q.room), cmp.Compare(p.size, q.size), tighter(p.node.leaf, q.node.leaf, p.gpuType))
}

// pickRequired appends the nodes that the job must have, and reports whether d has them free.
func (q *query) pickRequired(picked []Slot, d *domain, nodes map[string]*node) ([]Slot, bool) {
	span := &d.spans[q.gpuType]
	for _, name := range q.shape.required {
		n := nodes[name]
		if n == nil {
			return picked, false
		}
		p := n.pool(q.gpuType)
		if p == nil || p.index < span.first || p.index >= span.end || !q.shape.fitsIn(p, q.each) {
			return picked, false
		}
		picked = append(picked, Slot{p, q.each})
	}
	return picked, true
}

// pick appends count nodes of d, from as few of its children as it can, and reports whether there were enough.
func (q *query) pick(picked []Slot, d *domain, count int) ([]Slot, bool) {
	if len(d.children) == 0 {
		found := q.eachUsable(d, count, func(p *Pool) { picked = append(picked, Slot{p, q.each}) })
		return picked, found == count
	}
	type source struct {
		child *domain
		nodes int
	}
	sources := make([]source, len(d.children))
	for i, child := range d.children {
		sources[i] = source{child, q.eachUsable(child, count, func(*Pool) {})}
	}
	for count > 0 && len(sources) > 0 {
		// Those that can give all the rest tie, and the tightest of them wins.
		best := slices.MinFunc(sources, func(a, b source) int {
			return cmp.Or(cmp.Compare(min(b.nodes, count), min(a.nodes, count)), tighter(a.child, b.child, q.gpuType))
		})
		if best.nodes == 0 {
			break
		}
		picked, _ = q.pick(picked, best.child, min(best.nodes, count))
		count -= best.nodes
		sources = slices.DeleteFunc(sources, func(s source) bool { return s == best })
	}
	return picked, count <= 0
}

// eachUsable visits up to limit pools of d that could take a part of the job,
// tightest first, and returns their number. It leaves out the required nodes.
func (q *query) eachUsable(d *domain, limit int, visit func(*Pool)) (count int) {
	span := &d.spans[q.gpuType]
	for room := min(q.each, mostIndexed); room <= mostIndexed && span.room > 0; room++ {
		if q.index.counts[room] == 0 {
			continue
		}
		for i := range q.index.byFreeGPUs[room].within(span.first, span.end) {
			if count == limit {
				return count
			}
			if p := q.index.pools[i]; q.shape.fitsIn(p, q.each) && !slices.Contains(q.shape.required, p.Node()) {
				visit(p)
				count++
			}
		}
	}
	return count
}
