package rounds

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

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

// A span is a domain's part of a rack: the pools [first, end), their GPUs, and those free.
type span struct {
	first, end int
	size, room int
}

// wire builds the tree of domains. Whatever is listed under several switches
// belongs to the first, and nodes under none form one more leaf.
func (b *board) wire() {
	byName := make(map[string]*cluster.Switch, len(b.switches))
	below := map[string]bool{}
	for i, s := range b.switches {
		byName[s.Name] = &b.switches[i]
		for _, child := range s.Switches {
			below[child] = true
		}
	}
	var tops []*domain
	// The second pass picks up switches that only a cycle leads to.
	for _, anyLeft := range []bool{false, true} {
		for _, s := range b.switches {
			if anyLeft || !below[s.Name] {
				tops = append(tops, b.wireSwitch(s.Name, byName))
			}
		}
	}
	var rest []*node
	for i := range b.nodes {
		if b.nodes[i].leaf == nil {
			rest = append(rest, &b.nodes[i])
		}
	}
	if b.join(append(tops, b.newLeaf(rest, 0)), 0) == nil {
		b.domains = []*domain{{}}
	}
	slices.SortStableFunc(b.domains, func(d, e *domain) int { return cmp.Compare(d.height, e.height) })
}

// wireSwitch returns the domain of a switch, or nil if no node is left for it.
func (b *board) wireSwitch(name string, unwired map[string]*cluster.Switch) *domain {
	s := unwired[name]
	if s == nil {
		return nil
	}
	delete(unwired, name)
	var children []*domain
	for _, child := range s.Switches {
		children = append(children, b.wireSwitch(child, unwired))
	}
	var nodes []*node
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.Nodes))) {
		if n := b.byName[name]; n != nil && n.leaf == nil {
			nodes = append(nodes, n)
		}
	}
	return b.join(append(children, b.newLeaf(nodes, s.Bandwidth)), s.Bandwidth)
}

func (b *board) newLeaf(nodes []*node, bandwidth float64) *domain {
	if len(nodes) == 0 {
		return nil
	}
	d := &domain{nodes: nodes, bandwidth: bandwidth}
	for _, n := range nodes {
		n.leaf = d
	}
	b.domains = append(b.domains, d)
	return d
}

// join returns the domain of all that are not nil. One alone stands for itself.
func (b *board) join(children []*domain, bandwidth float64) *domain {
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
	b.domains = append(b.domains, d)
	return d
}

// tighter orders domains by their room for a type, and then by size.
func tighter(d, e *domain, gpuType int) int {
	s, t := &d.spans[gpuType], &e.spans[gpuType]
	return cmp.Or(cmp.Compare(s.room, t.room), cmp.Compare(s.size, t.size))
}

// A reach says how far a placement is spread.
type reach struct {
	// height is that of the lowest switch over all its nodes.
	nodes, height int
	// bandwidth is the least known between them; 0 if none is known.
	bandwidth float64
}

func reachOf(slots []slot) reach {
	if len(slots) < 2 {
		return reach{nodes: len(slots)}
	}
	slowest := 0.0
	note := func(d *domain) {
		if d.bandwidth > 0 && (slowest == 0 || d.bandwidth < slowest) {
			slowest = d.bandwidth
		}
	}
	top := slots[0].pool.node.leaf
	note(top)
	for _, sl := range slots[1:] {
		d := sl.pool.node.leaf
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
	return reach{len(slots), top.height, slowest}
}

// allReduceSeconds is the time of one ring all-reduce, which moves 2(n-1)/n
// gradients over the slowest link. It is 0 if the bandwidth is unknown.
func allReduceSeconds(gpus int, gradientBytes, bandwidth float64) float64 {
	if bandwidth <= 0 {
		return 0
	}
	n := float64(gpus)
	return 2 * (n - 1) / n * gradientBytes / bandwidth
}
