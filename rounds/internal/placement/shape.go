package placement

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A Shape is a request as placement sees it. Jobs that ask for the same share
// one, so what is found out about it is found out once.
type Shape struct {
	amounts
	// splits lists the numbers of nodes that the GPUs may be split over, rising.
	splits     []int
	types      []string
	required   []string
	topologies []*cluster.Topology
	// allowed holds sets that each node must be in.
	allowed []*nodeSet
	// admits, if set, must hold of each pool too.
	admits func(*Pool) bool
	// victims are the classes of tenants whose resources count as its own.
	victims []string
	// paired is set for two jobs, which need a GPU that can be shared.
	paired bool

	// bestFits are indexed by GPU type, and were found on the map fittedTo.
	bestFits []Fit
	fittedTo *Map
}

type amounts struct {
	gpus, minNodes, maxNodes        int
	cpusPerNode, cpusPerGPU         int
	memoryMBPerNode, memoryMBPerGPU int64
	exclusive                       bool
}

// A Fit is the best that a shape can get of one type in an empty cluster.
type Fit struct {
	// Reach has no nodes if it does not fit at all.
	Reach Reach
	// Footprint counts the GPUs that it takes, or keeps from others.
	Footprint int
}

// maxSplit bounds the search for splits; no cluster has more nodes.
const maxSplit = 1 << 16

func newShape(r *cluster.Request, allowed *nodeSet) *Shape {
	s := &Shape{amounts: amountsOf(r), types: slices.Clone(r.Types), required: distinct(r.Required), topologies: slices.Clone(r.Topologies)}
	if allowed != nil {
		s.allowed = []*nodeSet{allowed}
	}
	for n := max(r.MinNodes, len(s.required), 1); n <= min(max(r.MinNodes, r.MaxNodes, 1), r.GPUs, maxSplit); n++ {
		if r.GPUs%n == 0 {
			s.splits = append(s.splits, n)
		}
	}
	return s
}

func distinct(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func amountsOf(r *cluster.Request) amounts {
	return amounts{
		gpus: r.GPUs, minNodes: r.MinNodes, maxNodes: r.MaxNodes,
		cpusPerNode: max(r.CPUsPerNode, 0), cpusPerGPU: max(r.CPUsPerGPU, 0),
		memoryMBPerNode: max(r.MemoryMBPerNode, 0), memoryMBPerGPU: max(r.MemoryMBPerGPU, 0),
		exclusive: r.Exclusive,
	}
}

// Pair returns the shape of two single-GPU jobs on one GPU.
func Pair(s, t *Shape) *Shape {
	both := &Shape{amounts: amounts{gpus: 1}, paired: true, allowed: slices.Concat(s.allowed, t.allowed)}
	for _, member := range []*Shape{s, t} {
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

// Only returns the shape for the pools that pass a test.
func (s *Shape) Only(admits func(*Pool) bool) *Shape {
	narrowed := *s
	narrowed.admits = func(p *Pool) bool { return admits(p) && (s.admits == nil || s.admits(p)) }
	return &narrowed
}

// GPUs returns the total over all nodes.
func (s *Shape) GPUs() int { return s.gpus }

// Exclusive reports whether the shape has its nodes to itself.
func (s *Shape) Exclusive() bool { return s.exclusive }

// Nodes returns the fewest and the most nodes that the GPUs split evenly over; zeros if there are none.
func (s *Shape) Nodes() (fewest, most int) {
	if len(s.splits) == 0 {
		return 0, 0
	}
	return s.splits[0], s.splits[len(s.splits)-1]
}

// MayBeSpread reports whether the shape allows more than one node.
func (s *Shape) MayBeSpread() bool {
	_, most := s.Nodes()
	return most > 1
}

// Footprint counts the GPUs of a slot's pool that the shape takes, or keeps from others.
func (s *Shape) Footprint(slot Slot) int {
	if s.exclusive {
		return slot.Pool.size
	}
	return slot.GPUs
}

// FitTo works out the shape's best fits on a map, which must be empty.
func (s *Shape) FitTo(m *Map) {
	if s.fittedTo == m {
		return
	}
	s.fittedTo, s.bestFits = m, make([]Fit, len(m.types))
	for _, t := range m.tenants {
		if slices.Contains(s.victims, t.Job.Preemption.Class) {
			m.Vacate(&t.Place)
			defer m.Occupy(&t.Place)
		}
	}
	for t, name := range m.types {
		if len(s.types) > 0 && !slices.Contains(s.types, name) {
			continue
		}
		best := &s.bestFits[t].Reach
		better := func(r Reach) bool { return best.Nodes == 0 || r.Nodes == best.Nodes && r.Bandwidth > best.Bandwidth }
		for slots := m.findAnyWeight(s, t, better); slots != nil; slots = m.findAnyWeight(s, t, better) {
			s.bestFits[t] = Fit{ReachOf(slots), (&Place{Shape: s, Slots: slots}).Footprint()}
			if best.Bandwidth == 0 {
				break
			}
		}
	}
}

// IsFittedTo reports whether FitTo has nothing left to do on a map.
func (s *Shape) IsFittedTo(m *Map) bool { return s.fittedTo == m }

// BestFit returns what the last FitTo found for a type.
func (s *Shape) BestFit(gpuType int) Fit { return s.bestFits[gpuType] }

// needs returns what the job takes on a node where it has that many GPUs.
func (s *Shape) needs(gpus int) (cpus int, memoryMB int64) {
	return s.cpusPerNode + gpus*s.cpusPerGPU, s.memoryMBPerNode + int64(gpus)*s.memoryMBPerGPU
}

// fitsIn reports whether the pool can take that many of the job's GPUs now.
func (s *Shape) fitsIn(p *Pool, gpus int) bool {
	if p.room < gpus || s.paired && !p.shareable || s.admits != nil && !s.admits(p) {
		return false
	}
	for _, set := range s.allowed {
		if !set.members[p.Node()] {
			return false
		}
	}
	return p.node.hosts(s, gpus)
}
