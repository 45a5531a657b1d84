package placement

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A network is the tree of switches over the nodes of a Map.
type network struct {
	switches []cluster.Switch
	// domains are sorted by height, so the last is the whole cluster.
	domains []*domain
}

// A domain is the nodes under one switch. It has either nodes or children.
type domain struct {
	parent   *domain
	children []*domain
	nodes    []*node
	// height is 0 for a leaf.
	height int
	// bandwidth is that of one link, in bytes per second; 0 if unknown.
	bandwidth float64
	// spans are indexed by GPU type.
	spans []span
}

// A span is a domain's part of a typeIndex: the pools [first, end), their GPUs, and those free.
type span struct {
	first, end int
	size, room int
}

// newNetwork builds the tree, and gives each node its leaf. Whatever is listed
// under several switches belongs to the first, and nodes under none form one more leaf.
func newNetwork(switches []cluster.Switch, nodes []node, byName map[string]*node) network {
	w := network{switches: slices.Clone(switches)}
	unadded := make(map[string]*cluster.Switch, len(switches))
	below := map[string]bool{}
	for i := range w.switches {
		s := &w.switches[i]
		s.Nodes, s.Switches = slices.Clone(s.Nodes), slices.Clone(s.Switches)
		unadded[s.Name] = s
		for _, child := range s.Switches {
			below[child] = true
		}
	}
	var tops []*domain
	// The second pass picks up switches that only a cycle leads to.
	for _, anyLeft := range []bool{false, true} {
		for _, s := range switches {
			if anyLeft || !below[s.Name] {
				tops = append(tops, w.addSwitch(s.Name, unadded, byName))
			}
		}
	}
	var rest []*node
	for i := range nodes {
		if nodes[i].leaf == nil {
			rest = append(rest, &nodes[i])
		}
	}
	if w.join(append(tops, w.addLeaf(rest, 0)), 0) == nil {
		w.domains = []*domain{{}}
	}
	slices.SortStableFunc(w.domains, func(d, e *domain) int { return cmp.Compare(d.height, e.height) })
	return w
}

// addSwitch returns the domain of a switch, or nil if no node is left for it.
func (w *network) addSwitch(name string, unadded map[string]*cluster.Switch, byName map[string]*node) *domain {
	s := unadded[name]
	if s == nil {
		return nil
	}
	delete(unadded, name)
	var children []*domain
	for _, child := range s.Switches {
		children = append(children, w.addSwitch(child, unadded, byName))
	}
	var nodes []*node
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.Nodes))) {
		if n := byName[name]; n != nil && n.leaf == nil {
			nodes = append(nodes, n)
		}
	}
	return w.join(append(children, w.addLeaf(nodes, s.Bandwidth)), s.Bandwidth)
}

func (w *network) addLeaf(nodes []*node, bandwidth float64) *domain {
	if len(nodes) == 0 {
		return nil
	}
	d := &domain{nodes: nodes, bandwidth: bandwidth}
	for _, n := range nodes {
		n.leaf = d
	}
	w.domains = append(w.domains, d)
	return d
}

// join returns the domain of all that are not nil. One alone stands for itself.
func (w *network) join(children []*domain, bandwidth float64) *domain {
	children = slices.DeleteFunc(children, func(d *domain) bool { return d == nil })
	switch len(children) {
	case 0:
		return nil
	case 1:
		return children[0]
	}
	d := &domain{children: children, bandwidth: bandwidth}
	for _, child := range children {
		child.parent = d
		d.height = max(d.height, child.height+1)
	}
	w.domains = append(w.domains, d)
	return d
}

func (w *network) root() *domain { return w.domains[len(w.domains)-1] }

func (w *network) matches(switches []cluster.Switch) bool {
	return slices.EqualFunc(switches, w.switches, func(s, t cluster.Switch) bool {
		return s.Name == t.Name && s.Bandwidth == t.Bandwidth &&
			slices.Equal(s.Nodes, t.Nodes) && slices.Equal(s.Switches, t.Switches)
	})
}

// withRoom returns the domains with that many free GPUs of a type: the lowest first, and then the tightest.
func (w *network) withRoom(gpuType, gpus int) (domains []*domain) {
	for _, d := range w.domains {
		if d.spans[gpuType].room >= gpus {
			domains = append(domains, d)
		}
	}
	slices.SortStableFunc(domains, func(d, e *domain) int {
		return cmp.Or(cmp.Compare(d.height, e.height), tighter(d, e, gpuType))
	})
	return domains
}

// tighter orders domains by their room for a type, and then by size.
func tighter(d, e *domain, gpuType int) int {
	s, t := &d.spans[gpuType], &e.spans[gpuType]
	return cmp.Or(cmp.Compare(s.room, t.room), cmp.Compare(s.size, t.size))
}

// A Reach says how far a place is spread.
type Reach struct {
	// Height is that of the lowest switch over all its nodes.
	Nodes, Height int
	// Bandwidth is the least known between them, in bytes per second; 0 if none is known.
	Bandwidth float64
}

// ReachOf returns how far slots are spread.
func ReachOf(slots []Slot) Reach {
	if len(slots) < 2 {
		return Reach{Nodes: len(slots)}
	}
	slowest := 0.0
	note := func(d *domain) {
		if d.bandwidth > 0 && (slowest == 0 || d.bandwidth < slowest) {
			slowest = d.bandwidth
		}
	}
	top := slots[0].Pool.node.leaf
	note(top)
	for _, slot := range slots[1:] {
		d := slot.Pool.node.leaf
		for note(d); d != top; {
			if d.height < top.height {
				d = d.parent
				note(d)
			} else {
				top = top.parent
				note(top)
			}
		}
	}
	return Reach{len(slots), top.height, slowest}
}
