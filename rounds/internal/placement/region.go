package placement

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A Region is a set of pools of one map. Those that a map hands out are shared, and read-only.
type Region struct {
	// byType holds, for each GPU type, positions in Map.nodes.
	byType []bitset
}

// NewRegion returns an empty region.
func (m *Map) NewRegion() *Region {
	r := &Region{byType: make([]bitset, len(m.types))}
	for t := range r.byType {
		r.byType[t] = newBitset(len(m.nodes))
	}
	return r
}

// Has reports whether the pool is in the region.
func (r *Region) Has(p *Pool) bool { return r.byType[p.gpuType].has(p.node.number) }

// Add puts a pool into the region.
func (r *Region) Add(p *Pool) { r.byType[p.gpuType].add(p.node.number) }

// Join adds the pools of another region.
func (r *Region) Join(other *Region) {
	for t, nodes := range other.byType {
		for i, word := range nodes {
			r.byType[t][i] |= word
		}
	}
}

// JoinBoth adds the pools that two other regions have in common.
func (r *Region) JoinBoth(a, b *Region) {
	for t, nodes := range a.byType {
		for i, word := range nodes {
			r.byType[t][i] |= word & b.byType[t][i]
		}
	}
}

// MeetsOn reports whether two regions have a pool of that type in common.
func (r *Region) MeetsOn(other *Region, gpuType int) bool {
	for i, word := range r.byType[gpuType] {
		if word&other.byType[gpuType][i] != 0 {
			return true
		}
	}
	return false
}

// Meets reports whether two regions have any pool in common.
func (r *Region) Meets(other *Region) bool {
	for t := range r.byType {
		if r.MeetsOn(other, t) {
			return true
		}
	}
	return false
}

// WithinOn reports whether all the region's pools of a type are in another.
func (r *Region) WithinOn(other *Region, gpuType int) bool {
	for i, word := range r.byType[gpuType] {
		if word&^other.byType[gpuType][i] != 0 {
			return false
		}
	}
	return true
}

// Within reports whether all the region's pools are in another.
func (r *Region) Within(other *Region) bool {
	for t := range r.byType {
		if !r.WithinOn(other, t) {
			return false
		}
	}
	return true
}

// Pools returns those of a region.
func (m *Map) Pools(r *Region) (pools []*Pool) {
	for t, nodes := range r.byType {
		for i := range nodes.within(0, len(m.nodes)) {
			pools = append(pools, m.nodes[i].pool(t))
		}
	}
	return pools
}

// regions remembers those of a map, since most jobs ask for one of a few.
type regions struct {
	byRequest map[regionKey]*Region
	// byPools makes equal regions one.
	byPools map[string]*Region
}

type regionKey struct {
	allowed         *nodeSet
	required, types string
	each            int
}

// RegionOf returns the open pools of some types that could take a part of the shape, if they were empty.
func (m *Map) RegionOf(s *Shape, gpuTypes []int) *Region {
	_, most := s.Nodes()
	key := regionKey{each: s.gpus / max(most, 1)}
	for _, t := range gpuTypes {
		key.types += string(rune(t))
	}
	if len(s.allowed) > 0 {
		key.allowed = s.allowed[0]
	}
	if len(s.required) >= most {
		key.required = strings.Join(s.required, "\x00")
	}
	if m.regions.byRequest[key] == nil {
		m.regions.byRequest[key] = m.regionWhere(func(p *Pool) bool {
			return slices.Contains(gpuTypes, p.gpuType) && p.installed >= key.each &&
				(key.allowed == nil || key.allowed.members[p.Node()]) && (key.required == "" || slices.Contains(s.required, p.Node()))
		})
	}
	return m.regions.byRequest[key]
}

// A NeedKey is equal for needs that have the same regions. It holds for one snapshot.
type NeedKey struct {
	nodes    uintptr
	types    uint64
	required string
}

// KeyOf returns a need's key.
func (m *Map) KeyOf(need *cluster.Need) NeedKey {
	key := NeedKey{nodes: reflect.ValueOf(need.Nodes).Pointer()}
	if need.GPUs[""] > 0 {
		key.types = math.MaxUint64
	}
	for t, name := range m.types {
		if need.GPUs[name] > 0 {
			key.types |= 1 << (t % 64)
		}
	}
	if confined(need) {
		key.required = strings.Join(need.Required, "\x00")
	}
	return key
}

// confined reports whether Slurm keeps only the required nodes for a need.
func confined(need *cluster.Need) bool { return len(need.Required) >= max(need.MinNodes, 1) }

// RegionsOf returns the open pools that a need could use, and all those of the nodes that it may have.
func (m *Map) RegionsOf(need *cluster.Need) (usable, allowed *Region) {
	usable, allowed = m.NewRegion(), m.NewRegion()
	for i := range m.nodes {
		n := &m.nodes[i]
		name := n.given.Name
		if n.given.Closed != "" || need.Nodes != nil && !need.Nodes[name] || confined(need) && !slices.Contains(need.Required, name) {
			continue
		}
		for _, p := range n.pools {
			if allowed.Add(p); need.GPUs[""] > 0 || need.GPUs[m.types[p.gpuType]] > 0 {
				usable.Add(p)
			}
		}
	}
	return usable, allowed
}

func (m *Map) regionWhere(holds func(*Pool) bool) *Region {
	r := m.NewRegion()
	for i := range m.nodes {
		for _, p := range m.nodes[i].pools {
			if p.Open() && holds(p) {
				r.Add(p)
			}
		}
	}
	pools := fmt.Sprintf("%x", r.byType)
	if m.regions.byPools[pools] == nil {
		m.regions.byPools[pools] = r
	}
	return m.regions.byPools[pools]
}
