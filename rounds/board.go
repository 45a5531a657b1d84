package rounds

import (
	"cmp"
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A board tracks the free GPUs, CPUs and memory while seats are put on it and
// lifted off. Amounts go below zero where seats overlap, as the two sides of a
// hand-over do. Between plans it is empty.
type board struct {
	nodes    []node
	byName   map[string]*node
	switches []cluster.Switch
	// domains are sorted by height, so the last is the whole cluster.
	domains []*domain
	// racks are indexed by GPU type.
	racks []rack
	// gpus counts those of all nodes, open or not.
	gpus int
	// picked is the scratch space of find.
	picked []slot
}

type node struct {
	cluster.Node
	leaf  *domain
	pools []*pool

	freeCPUs     int
	freeMemoryMB int64
	// seats counts those on the node, and owners the exclusive ones among them.
	seats, owners int
}

// A pool is the GPUs of one type on one node.
type pool struct {
	node       *node
	gpuType    int
	size, free int
	shareable  bool
	// index is the pool's place in its rack; -1 if the node is closed.
	index int
	// room is what a new job could get.
	room int
}

// A slot is a seat's GPUs in one pool.
type slot struct {
	pool *pool
	gpus int
}

// topShelf holds all pools with that much room or more. Few nodes are so large.
const topShelf = 17

// A rack indexes the open pools of one GPU type by their room.
type rack struct {
	// pools are in the order of the network tree, so each domain is a range of
	// them. Within a leaf the smaller come first.
	pools   []*pool
	shelves [topShelf + 1]bitset
	counts  [topShelf + 1]int
}

// newBoard lays out an empty cluster. It adds the GPU types that it meets to types.
func newBoard(nodes []cluster.Node, switches []cluster.Switch, types *typeList) *board {
	b := &board{
		nodes:    make([]node, len(nodes)),
		byName:   make(map[string]*node, len(nodes)),
		switches: slices.Clone(switches),
	}
	for i, given := range nodes {
		given.GPUs, given.Shards = maps.Clone(given.GPUs), maps.Clone(given.Shards)
		n := &b.nodes[i]
		*n = node{Node: given, freeCPUs: given.CPUs, freeMemoryMB: given.MemoryMB}
		for _, name := range slices.Sorted(maps.Keys(given.GPUs)) {
			size := max(given.GPUs[name], 0)
			b.gpus += size
			n.pools = append(n.pools, &pool{
				node: n, gpuType: types.add(name), size: size, free: size,
				shareable: given.Shards[name] >= 2, index: -1,
			})
		}
		b.byName[given.Name] = n
	}
	b.racks = make([]rack, len(types.names))
	b.wire()
	b.stock(b.root())
	for t := range b.racks {
		r := &b.racks[t]
		for i := range r.shelves {
			r.shelves[i] = newBitset(len(r.pools))
		}
		for _, p := range r.pools {
			b.shelve(p)
		}
	}
	return b
}

// stock adds the open pools under d to the racks, and notes their range in d.
func (b *board) stock(d *domain) {
	d.spans = make([]span, len(b.racks))
	for t := range b.racks {
		d.spans[t].first = len(b.racks[t].pools)
	}
	for _, child := range d.children {
		b.stock(child)
	}
	var pools []*pool
	for _, n := range d.nodes {
		if n.Closed == "" {
			pools = append(pools, n.pools...)
		}
	}
	slices.SortStableFunc(pools, func(p, q *pool) int { return cmp.Compare(p.size, q.size) })
	for _, p := range pools {
		r := &b.racks[p.gpuType]
		p.index = len(r.pools)
		r.pools = append(r.pools, p)
		for up := d; up != nil; up = up.parent {
			up.spans[p.gpuType].size += p.size
		}
	}
	for t := range b.racks {
		d.spans[t].end = len(b.racks[t].pools)
	}
}

// shows reports whether the board was laid out from a cluster like this one.
func (b *board) shows(nodes []cluster.Node, switches []cluster.Switch) bool {
	if len(nodes) != len(b.nodes) {
		return false
	}
	for i := range nodes {
		n, m := &nodes[i], &b.nodes[i].Node
		if n.Name != m.Name || n.CPUs != m.CPUs || n.MemoryMB != m.MemoryMB || n.Foreign != m.Foreign ||
			n.Closed != m.Closed || !maps.Equal(n.GPUs, m.GPUs) || !maps.Equal(n.Shards, m.Shards) {
			return false
		}
	}
	return slices.EqualFunc(switches, b.switches, func(s, t cluster.Switch) bool {
		return s.Name == t.Name && s.Bandwidth == t.Bandwidth &&
			slices.Equal(s.Nodes, t.Nodes) && slices.Equal(s.Switches, t.Switches)
	})
}

func (b *board) root() *domain { return b.domains[len(b.domains)-1] }

// room returns the free GPUs of a type on open nodes.
func (b *board) room(gpuType int) int { return b.root().spans[gpuType].room }

// put takes the seat's resources, whether or not they are free.
func (b *board) put(s *seat) {
	if !s.onBoard {
		s.onBoard = true
		b.take(s, 1)
	}
}

func (b *board) lift(s *seat) {
	if s.onBoard {
		s.onBoard = false
		b.take(s, -1)
	}
}

func (b *board) take(s *seat, sign int) {
	for i, sl := range s.slots {
		n := sl.pool.node
		sl.pool.free -= sign * sl.gpus
		cpus, memoryMB := s.shape.needs(sl.gpus)
		if i > 0 && s.slots[i-1].pool.node == n { // a second type on the same node
			cpus, memoryMB = cpus-s.shape.cpusPerNode, memoryMB-s.shape.memoryMBPerNode
		}
		n.freeCPUs -= sign * cpus
		n.freeMemoryMB -= int64(sign) * memoryMB
		n.seats += sign
		if s.shape.exclusive {
			n.owners += sign
		}
		for _, p := range n.pools {
			b.shelve(p)
		}
	}
}

// shelve brings the pool's room, and all that is derived from it, up to date.
func (b *board) shelve(p *pool) {
	room := max(p.free, 0)
	if p.index < 0 || p.node.owners > 0 {
		room = 0
	}
	if room == p.room {
		return
	}
	r := &b.racks[p.gpuType]
	if p.room > 0 {
		r.shelves[min(p.room, topShelf)].remove(p.index)
		r.counts[min(p.room, topShelf)]--
	}
	if room > 0 {
		r.shelves[min(room, topShelf)].add(p.index)
		r.counts[min(room, topShelf)]++
	}
	for d := p.node.leaf; d != nil; d = d.parent {
		d.spans[p.gpuType].room += room - p.room
	}
	p.room = room
}

// holds reports whether all that a lifted seat needs is free.
func (b *board) holds(s *seat) bool {
	for _, sl := range s.slots {
		if sl.pool.free < sl.gpus || !sl.pool.node.hosts(s.shape, sl.gpus) {
			return false
		}
	}
	return true
}

// hosts reports whether the node has all but the GPUs for its part of a job.
func (n *node) hosts(s *shape, gpus int) bool {
	cpus, memoryMB := s.needs(gpus)
	return n.owners == 0 && (!s.exclusive || n.seats == 0 && !n.Foreign) &&
		(cpus == 0 || cpus <= n.freeCPUs) && (memoryMB == 0 || memoryMB <= n.freeMemoryMB)
}

func (n *node) pool(gpuType int) *pool {
	for _, p := range n.pools {
		if p.gpuType == gpuType {
			return p
		}
	}
	return nil
}

// atLeast returns an upper bound on the number of pools with that much room.
func (r *rack) atLeast(room int) (count int) {
	for _, n := range r.counts[min(room, topShelf):] {
		count += n
	}
	return count
}

// A typeList numbers GPU types. A type keeps its number when its nodes go.
type typeList struct {
	names []string
	// turns holds the reason given to the jobs that have each type.
	turns []string
}

func (l *typeList) turnOn(gpuType int) string {
	if gpuType < 0 {
		return "it has its turn"
	}
	return l.turns[gpuType]
}

func (l *typeList) index(name string) int { return slices.Index(l.names, name) }

func (l *typeList) add(name string) int {
	if t := l.index(name); t >= 0 {
		return t
	}
	l.names, l.turns = append(l.names, name), append(l.turns, "it has its turn on "+name)
	return len(l.names) - 1
}

type bitset []uint64

func newBitset(size int) bitset { return make(bitset, (size+63)/64) }

func (s bitset) add(i int)    { s[i/64] |= 1 << (i % 64) }
func (s bitset) remove(i int) { s[i/64] &^= 1 << (i % 64) }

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
