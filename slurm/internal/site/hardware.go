package site

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// meets reports whether the node has some hardware, of which others is the GRES.
func (n *Node) meets(h record.Hardware, others gres.List) bool {
	threads, sockets := max(n.threads, 1), max(n.sockets, 1)
	return n.tmpMB >= h.TmpMB && sockets >= h.Sockets && threads >= h.ThreadsPerCore && n.coresPerSocket >= h.CoresPerSocket &&
		!slices.ContainsFunc(others, func(wanted gres.Entry) bool {
			count, _ := n.has.Matching(wanted)
			return count < wanted.Count
		})
}

// lacksCores reports whether a demand, split over some nodes, needs more cores than it may use on this one.
// It looks only at demands whose CPUs are not the whole story.
func (n *Node) lacksCores(d record.Demand, nodes int) bool {
	if !d.BoundToGPUs && d.Place.ThreadsPerCore == 0 {
		return false
	}
	usable, near := n.CPUs, 0
	for _, entry := range n.has {
		if entry.Name == gres.GPU {
			near += entry.Sockets()
		}
	}
	if d.BoundToGPUs && near > 0 && near < n.sockets {
		usable = n.CPUs * near / n.sockets
	}
	return record.CPUsOn(d.Request(nodes, n.threads), d.GPUs/nodes) > usable
}

// Idle reports whether no job runs on the node.
func (n *Node) Idle() bool { return n.TakenCPUs == 0 }
