package rounds

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A shape is a request as placement sees it. Jobs that ask for the same share
// one, so what is found out about it is found out once.
type shape struct {
	amounts
	// splits lists the numbers of nodes that the GPUs may be split over, rising.
	splits   []int
	types    []string
	required []string
	// allowed holds sets that each node must be in.
	allowed []map[string]bool
	// shared is set for a pair, which needs a GPU that can be shared.
	shared bool

	// homes are indexed by GPU type, and were found on the board homesOn.
	homes   []home
	homesOn *board
}

type amounts struct {
	gpus                            int
	cpusPerNode, cpusPerGPU         int
	memoryMBPerNode, memoryMBPerGPU int64
	exclusive                       bool
}

// A home is the best that a shape can get of one type in an empty cluster.
type home struct {
	// reach has no nodes if it does not fit at all.
	reach
	// footprint counts the GPUs that it takes, or keeps from others.
	footprint int
}

// maxSplit bounds the search for splits; no cluster has more nodes.
const maxSplit = 1 << 16

func newShape(r *cluster.Request) *shape {
	s := &shape{
		amounts:  amountsOf(r),
		types:    slices.Clone(r.Types),
		required: slices.Compact(slices.Sorted(slices.Values(r.Required))),
	}
	if r.Nodes != nil {
		s.allowed = []map[string]bool{r.Nodes}
	}
	for n := max(r.MinNodes, len(s.required), 1); n <= min(max(r.MinNodes, r.MaxNodes, 1), r.GPUs, maxSplit); n++ {
		if r.GPUs%n == 0 {
			s.splits = append(s.splits, n)
		}
	}
	return s
}

func amountsOf(r *cluster.Request) amounts {
	return amounts{
		gpus:        r.GPUs,
		cpusPerNode: max(r.CPUsPerNode, 0), cpusPerGPU: max(r.CPUsPerGPU, 0),
		memoryMBPerNode: max(r.MemoryMBPerNode, 0), memoryMBPerGPU: max(r.MemoryMBPerGPU, 0),
		exclusive: r.Exclusive,
	}
}

// pairShape returns the shape of two single-GPU jobs on one GPU.
func pairShape(s, t *shape) *shape {
	both := &shape{amounts: amounts{gpus: 1}, shared: true, allowed: slices.Concat(s.allowed, t.allowed)}
	for _, member := range []*shape{s, t} {
		cpus, memoryMB := member.needs(1)
		both.cpusPerNode += cpus
		both.memoryMBPerNode += memoryMB
	}
	both.required = slices.Compact(slices.Concat(s.required, t.required))
	if len(both.required) <= 1 {
		both.splits = []int{1}
	}
	return both
}

func (s *shape) mayBeSpread() bool { return len(s.splits) > 0 && s.splits[len(s.splits)-1] > 1 }

// needs returns what the job takes on a node where it has that many GPUs.
func (a *amounts) needs(gpus int) (cpus int, memoryMB int64) {
	return a.cpusPerNode + gpus*a.cpusPerGPU, a.memoryMBPerNode + int64(gpus)*a.memoryMBPerGPU
}

// fitsIn reports whether the pool can take that many of the job's GPUs now.
func (s *shape) fitsIn(p *pool, gpus int) bool {
	return p.room >= gpus && s.mayUse(p) && p.node.hosts(s, gpus)
}

func (s *shape) mayUse(p *pool) bool {
	for _, nodes := range s.allowed {
		if !nodes[p.node.Name] {
			return false
		}
	}
	return p.shareable || !s.shared
}

// findHomes fills in s.homes. The board must be empty.
func (s *shape) findHomes(b *board, types *typeList) {
	if s.homesOn == b {
		return
	}
	s.homesOn, s.homes = b, make([]home, len(b.racks))
	for t := range s.homes {
		if len(s.types) > 0 && !slices.Contains(s.types, types.names[t]) {
			continue
		}
		h := &s.homes[t]
		better := func(r reach) bool { return h.nodes == 0 || r.nodes == h.nodes && r.bandwidth > h.bandwidth }
		for slots := b.find(s, t, better); slots != nil; slots = b.find(s, t, better) {
			*h = home{reachOf(slots), s.footprint(slots)}
			if h.bandwidth == 0 {
				break
			}
		}
	}
}

func (s *shape) footprint(slots []slot) (gpus int) {
	for _, sl := range slots {
		if s.exclusive {
			sl.gpus = sl.pool.size
		}
		gpus += sl.gpus
	}
	return gpus
}

// A catalogue hands out one shape for all equal requests.
type catalogue struct {
	shapes map[shapeKey]*shape
	// nodeSets numbers sets of nodes by their members. Within one snapshot,
	// byAddress spares reading a set again for each job that shares it.
	nodeSets  map[string]int
	byAddress map[uintptr]int
}

type shapeKey struct {
	amounts
	minNodes, maxNodes int
	types, required    string
	nodeSet            int
}

// nextSnapshot forgets the addresses, and all else once it far outgrows the queue.
func (c *catalogue) nextSnapshot(jobs int) {
	if c.shapes == nil || len(c.shapes) > 2*jobs+1000 {
		*c = catalogue{shapes: map[shapeKey]*shape{}, nodeSets: map[string]int{}, byAddress: map[uintptr]int{}}
	}
	clear(c.byAddress)
}

func (c *catalogue) shapeOf(r *cluster.Request) *shape {
	key := shapeKey{
		amounts: amountsOf(r), minNodes: r.MinNodes, maxNodes: r.MaxNodes,
		types: strings.Join(r.Types, "\x00"), required: strings.Join(r.Required, "\x00"),
		nodeSet: c.number(r.Nodes),
	}
	s := c.shapes[key]
	if s == nil {
		s = newShape(r)
		c.shapes[key] = s
	}
	return s
}

// number returns 0 for the nil set, which allows all nodes.
func (c *catalogue) number(nodes map[string]bool) int {
	if number, ok := c.byAddress[address(nodes)]; ok || nodes == nil {
		return number
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(nodes)), func(name string) bool { return !nodes[name] })
	text := strings.Join(names, "\x00")
	if c.nodeSets[text] == 0 {
		c.nodeSets[text] = len(c.nodeSets) + 1
	}
	c.byAddress[address(nodes)] = c.nodeSets[text]
	return c.nodeSets[text]
}

// address tells whether two maps are the same map, without reading them.
func address[V any](m map[string]V) uintptr { return reflect.ValueOf(m).Pointer() }

func sameRequest(r, q *cluster.Request) bool {
	return amountsOf(r) == amountsOf(q) && r.MinNodes == q.MinNodes && r.MaxNodes == q.MaxNodes &&
		r.Interactive == q.Interactive && slices.Equal(r.Types, q.Types) && slices.Equal(r.Required, q.Required) &&
		address(r.Nodes) == address(q.Nodes)
}
