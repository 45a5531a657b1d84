package rounds

import (
	"cmp"
	"slices"
)

// find returns free slots for a whole job, or nil. It takes the fewest nodes,
// then the lowest switch, then the domain with the least room, so that large
// domains stay whole. It asks before it spreads the job. The slots are valid until the next call.
func (b *board) find(s *shape, gpuType int, accept func(reach) bool) []slot {
	if b.room(gpuType) < s.gpus {
		return nil
	}
	for _, nodes := range s.splits {
		each := s.gpus / nodes
		if b.racks[gpuType].atLeast(each) < nodes {
			continue
		}
		if nodes == 1 && len(s.required) == 0 {
			if p := b.tightestPool(s, gpuType); p != nil {
				b.picked = append(b.picked[:0], slot{p, each})
				return b.picked
			}
		} else if b.spread(search{s, gpuType, nodes, each}, accept) {
			return b.picked
		}
	}
	return nil
}

// tightestPool returns the pool with the least room that holds the whole job.
func (b *board) tightestPool(s *shape, gpuType int) (best *pool) {
	r := &b.racks[gpuType]
	end := len(r.pools)
	for shelf := min(s.gpus, topShelf); shelf <= topShelf && best == nil; shelf++ {
		if r.counts[shelf] == 0 {
			continue
		}
		for i := r.shelves[shelf].next(0, end); i < end; i = r.shelves[shelf].next(i+1, end) {
			p := r.pools[i]
			if !s.fitsIn(p, s.gpus) {
				continue
			}
			if best == nil || tighterPool(p, best) < 0 {
				best = p
			}
			if shelf < topShelf { // the rest of this leaf has equal room and is no smaller
				i = p.node.leaf.spans[gpuType].end - 1
			}
		}
	}
	return best
}

func tighterPool(p, q *pool) int {
	return cmp.Or(cmp.Compare(p.room, q.room), cmp.Compare(p.size, q.size), tighter(p.node.leaf, q.node.leaf, p.gpuType))
}

// A search is for some number of nodes, with the same number of GPUs on each.
type search struct {
	shape       *shape
	gpuType     int
	nodes, each int
}

// spread picks the nodes in the narrowest and tightest domain that has them.
func (b *board) spread(q search, accept func(reach) bool) bool {
	var domains []*domain
	for _, d := range b.domains {
		if d.spans[q.gpuType].room >= q.shape.gpus {
			domains = append(domains, d)
		}
	}
	slices.SortStableFunc(domains, func(d, e *domain) int {
		return cmp.Or(cmp.Compare(d.height, e.height), tighter(d, e, q.gpuType))
	})
	for _, d := range domains {
		if b.pickRequired(q, d) && b.pick(q, d, q.nodes-len(b.picked)) && accept(reachOf(b.picked)) {
			return true
		}
	}
	return false
}

// pickRequired starts b.picked afresh with the nodes that the job must have.
func (b *board) pickRequired(q search, d *domain) bool {
	b.picked = b.picked[:0]
	span := &d.spans[q.gpuType]
	for _, name := range q.shape.required {
		n := b.byName[name]
		if n == nil {
			return false
		}
		p := n.pool(q.gpuType)
		if p == nil || p.index < span.first || p.index >= span.end || !q.shape.fitsIn(p, q.each) {
			return false
		}
		b.picked = append(b.picked, slot{p, q.each})
	}
	return true
}

// pick adds count nodes of d to b.picked, from as few of its children as it can.
func (b *board) pick(q search, d *domain, count int) bool {
	if len(d.children) == 0 {
		return b.eachUsable(q, d, count, func(p *pool) { b.picked = append(b.picked, slot{p, q.each}) }) == count
	}
	type offer struct {
		child *domain
		nodes int
	}
	offers := make([]offer, len(d.children))
	for i, child := range d.children {
		offers[i] = offer{child, b.eachUsable(q, child, count, func(*pool) {})}
	}
	for count > 0 && len(offers) > 0 {
		// Those that can give all the rest tie, and the tightest of them wins.
		best := slices.MinFunc(offers, func(o, p offer) int {
			return cmp.Or(cmp.Compare(min(p.nodes, count), min(o.nodes, count)), tighter(o.child, p.child, q.gpuType))
		})
		if best.nodes == 0 {
			break
		}
		b.pick(q, best.child, min(best.nodes, count))
		count -= best.nodes
		offers = slices.DeleteFunc(offers, func(o offer) bool { return o == best })
	}
	return count <= 0
}

// eachUsable visits up to limit pools of d that could take a part of the job,
// tightest first, and returns their number. It leaves out the required nodes.
func (b *board) eachUsable(q search, d *domain, limit int, visit func(*pool)) (count int) {
	r, span := &b.racks[q.gpuType], &d.spans[q.gpuType]
	for shelf := min(q.each, topShelf); shelf <= topShelf && span.room > 0; shelf++ {
		if r.counts[shelf] == 0 {
			continue
		}
		for i := range r.shelves[shelf].within(span.first, span.end) {
			if count == limit {
				return count
			}
			if p := r.pools[i]; q.shape.fitsIn(p, q.each) && !slices.Contains(q.shape.required, p.node.Name) {
				visit(p)
				count++
			}
		}
	}
	return count
}
