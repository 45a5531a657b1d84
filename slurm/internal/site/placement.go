package site

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// NoDevice stands for the GPU index of a job that holds no shards.
const NoDevice = -1

// RunningPlacement reads where a job runs, and the index of the GPU of which it
// holds shards. The placement is zero if the job is also on other nodes than the Site's.
func (s *Site) RunningPlacement(j *record.Job) (p cluster.Placement, device int) {
	device = NoDevice
	names, _ := hostlist.Expand(j.Raw.Nodes)
	if len(names) != len(j.Raw.GRESDetail) {
		return p, device
	}
	for i, name := range names {
		n := s.byName[name]
		if n == nil {
			return cluster.Placement{}, NoDevice
		}
		for _, entry := range n.entriesOf(j.Raw.GRESDetail[i]) {
			slot := cluster.Slot{Node: name, GPUs: int(entry.Count), GPUType: entry.Type}
			if entry.Name == gres.Shard && j.Pinned() && j.Lease.Shared {
				slot.GPUs, device = 1, max(slices.IndexFunc(entry.Devices(), func(d gres.Device) bool { return d.Used > 0 }), 0)
			} else if entry.Name != gres.GPU {
				continue
			}
			p.Slots = append(p.Slots, slot)
		}
	}
	if j.Demand.Exclusive {
		p = trimmed(p, j.Demand.GPUs/max(len(names), 1), cmp.Or(j.Lease.GPUType, j.Demand.GPUType))
	}
	return normalized(p), device
}

// OutsidePlacement gives the whole GPUs that an outside job holds on the Site's nodes.
func (s *Site) OutsidePlacement(o *record.Outline) cluster.Placement {
	var p cluster.Placement
	names, _ := hostlist.Expand(o.Nodes)
	if len(names) != len(o.GRESDetail) {
		return p
	}
	for i, name := range names {
		n := s.byName[name]
		if n == nil {
			continue
		}
		for _, entry := range n.entriesOf(o.GRESDetail[i]) {
			if entry.Name == gres.GPU {
				p.Slots = append(p.Slots, cluster.Slot{Node: name, GPUs: int(entry.Count), GPUType: entry.Type})
			}
		}
	}
	return normalized(p)
}

// PinnedPlacement is where a starting job was released to; zero if that no longer exists.
func (s *Site) PinnedPlacement(j *record.Job) cluster.Placement {
	return s.EvenSplit(j, j.Lease.GPUType, j.Lease.Pinned.Nodes)
}

// Destination is where a job that has been told to stop for a move is heading; else zero.
func (s *Site) Destination(j *record.Job) cluster.Placement {
	if !j.Moving() || j.Running() && !j.Ordered() {
		return cluster.Placement{}
	}
	return s.EvenSplit(j, j.Lease.Move.To.GPUType, j.Lease.Move.To.Nodes)
}

// EvenSplit divides a job's GPUs among some nodes; zero if that cannot be done.
func (s *Site) EvenSplit(j *record.Job, gpuType, hostList string) cluster.Placement {
	p, names := cluster.Placement{GPUType: gpuType}, record.SortedHosts(hostList)
	for _, name := range names {
		if s.byName[name] == nil || j.GPUs()%len(names) != 0 {
			return cluster.Placement{}
		}
		p.Slots = append(p.Slots, cluster.Slot{Node: name, GPUs: j.GPUs() / len(names)})
	}
	return p
}

// entriesOf reads a job's gres_detail on the node. It keeps the entries that
// have one of the node's GPU types, under Gavel's name for it.
func (n *Node) entriesOf(gresDetail string) gres.List {
	entries, _ := gres.Parse(gresDetail)
	for i := range entries {
		entries[i].Type = n.typeOf(entries[i].Type)
	}
	return slices.DeleteFunc(entries, func(e gres.Entry) bool { return e.Count == 0 || n.GPUs[e.Type] == 0 })
}

// trimmed cuts the placement of an exclusive job, which Slurm gives every GPU of
// its nodes, down to the GPUs that it asked for.
func trimmed(p cluster.Placement, each int, gpuType string) cluster.Placement {
	if len(p.Slots) == 0 || each == 0 {
		return p
	}
	at := slices.IndexFunc(p.Slots, func(s cluster.Slot) bool { return s.GPUType == gpuType })
	gpuType = p.Slots[max(at, 0)].GPUType
	var slots []cluster.Slot
	for _, slot := range p.Slots {
		if slot.GPUType == gpuType && slot.GPUs >= each {
			slots = append(slots, cluster.Slot{Node: slot.Node, GPUs: each, GPUType: gpuType})
		}
	}
	if len(slots) == len(slices.Compact(record.NodeNames(p))) {
		p.Slots = slots
	}
	return p
}

// normalized sorts the slots, and moves the first one's type to the Placement.
func normalized(p cluster.Placement) cluster.Placement {
	slices.SortStableFunc(p.Slots, func(a, b cluster.Slot) int { return strings.Compare(a.Node, b.Node) })
	for i, slot := range p.Slots {
		if p.GPUType = cmp.Or(p.GPUType, slot.GPUType); slot.GPUType == p.GPUType {
			p.Slots[i].GPUType = ""
		}
	}
	return p
}
