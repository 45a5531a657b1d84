package placement

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
)

// mostIndexed is the room from which on pools are not told apart. Few nodes are so large.
const mostIndexed = 17

// A typeIndex finds the open pools of one GPU type by their room.
type typeIndex struct {
	// pools are in the order of the network tree, so each domain is a range of
	// them. Within a leaf the smaller come first.
	pools []*Pool
	// byFreeGPUs holds positions in pools, and counts the size of each set.
	byFreeGPUs [mostIndexed + 1]bitset
	counts     [mostIndexed + 1]int
	// weights are those of the pools' nodes, each once and rising.
	weights []int64
}

// newIndexes returns an index for each type, and gives each domain its spans.
func newIndexes(root *domain, types int) []typeIndex {
	indexes := make([]typeIndex, types)
	addPools(indexes, root)
	for t := range indexes {
		x := &indexes[t]
		for i := range x.byFreeGPUs {
			x.byFreeGPUs[i] = newBitset(len(x.pools))
		}
		for _, p := range x.pools {
			x.reindex(p)
			x.weights = append(x.weights, p.node.given.Weight)
		}
		slices.Sort(x.weights)
		x.weights = slices.Compact(x.weights)
	}
	return indexes
}

// addPools adds the open pools under d to the indexes, and notes their range in d.
func addPools(indexes []typeIndex, d *domain) {
	d.spans = make([]span, len(indexes))
	for t := range indexes {
		d.spans[t].first = len(indexes[t].pools)
	}
	for _, child := range d.children {
		addPools(indexes, child)
	}
	var pools []*Pool
	for _, n := range d.nodes {
		if n.given.Closed == "" {
			pools = append(pools, n.pools...)
		}
	}
	slices.SortStableFunc(pools, func(p, q *Pool) int { return cmp.Compare(p.size, q.size) })
	for _, p := range pools {
		x := &indexes[p.gpuType]
		p.index = len(x.pools)
		x.pools = append(x.pools, p)
		for up := d; up != nil; up = up.parent {
			up.spans[p.gpuType].size += p.size
		}
	}
	for t := range indexes {
		d.spans[t].end = len(indexes[t].pools)
	}
}

// reindex brings the pool's room, and all that is derived from it, up to date.
func (x *typeIndex) reindex(p *Pool) {
	room := max(p.free, 0)
	if !p.Open() || p.node.exclusive > 0 {
		room = 0
	}
	if room == p.room {
		return
	}
	if p.room > 0 {
		x.byFreeGPUs[min(p.room, mostIndexed)].remove(p.index)
		x.counts[min(p.room, mostIndexed)]--
	}
	if room > 0 {
		x.byFreeGPUs[min(room, mostIndexed)].add(p.index)
		x.counts[min(room, mostIndexed)]++
	}
	for d := p.node.leaf; d != nil; d = d.parent {
		d.spans[p.gpuType].room += room - p.room
	}
	p.room = room
}

// atLeast returns an upper bound on the number of pools with that much room.
func (x *typeIndex) atLeast(room int) (count int) {
	for _, n := range x.counts[min(room, mostIndexed):] {
		count += n
	}
	return count
}

type bitset []uint64

func newBitset(size int) bitset { return make(bitset, (size+63)/64) }

func (s bitset) has(i int) bool { return s[i/64]&(1<<(i%64)) != 0 }
func (s bitset) add(i int)      { s[i/64] |= 1 << (i % 64) }
func (s bitset) remove(i int)   { s[i/64] &^= 1 << (i % 64) }

// next returns the least member in [from, end), or else end.
func (s bitset) next(from, end int) int {
	for from < end {
		if word := s[from/64] >> (from % 64); word != 0 {
			return min(from+bits.TrailingZeros64(word), end)
		}
		from += 64 - from%64
	}
	return end
}

// within yields the members in [first, end).
func (s bitset) within(first, end int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := s.next(first, end); i < end && yield(i); {
			i = s.next(i+1, end)
		}
	}
}
