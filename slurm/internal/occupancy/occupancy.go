// Package occupancy says who holds what on each node, as of one Snapshot and the
// starts made since. From that follow what a node offers, and whether a job
// that was released now would start.
package occupancy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// Occupant is a managed job that holds GPUs, or was released to some.
type Occupant struct {
	Job *jobcache.Job
	// Seen is the job in the Snapshot, with its placement.
	Seen *cluster.Job
	// Device is the index of the GPU of which it holds shards; else site.NoDevice.
	Device int
}

// OnShards reports whether the job holds half a GPU, or was released to one.
func (o *Occupant) OnShards() bool {
	r := o.Job.Record
	return r != nil && r.Pinned() && r.Lease.Shared
}

// Table is the occupancy of all managed nodes.
type Table struct {
	nodes     []*site.Node
	use       map[string]*nodeUse
	occupants map[*jobcache.Job]*Occupant
}

// nodeUse is what the managed jobs hold on one node, or are about to.
type nodeUse struct {
	node              *site.Node
	running, starting resources
	// preempting is for starting jobs whose resources others hold still.
	preempting resources
	occupants  []*Occupant
	// leaving is set if one of them is stopping, and exclusive if one has the node to itself.
	leaving, exclusive bool
}

type resources struct {
	gpus     map[string]int
	cpus     int
	memoryMB int64
}

// New returns a Table without occupants.
func New(nodes []*site.Node) *Table {
	t := &Table{nodes: nodes, use: map[string]*nodeUse{}, occupants: map[*jobcache.Job]*Occupant{}}
	for _, n := range nodes {
		t.use[n.Name] = &nodeUse{node: n, running: resources{gpus: map[string]int{}}, starting: resources{gpus: map[string]int{}}, preempting: resources{gpus: map[string]int{}}}
	}
	return t
}

// Add enters a job on its placement.
func (t *Table) Add(o *Occupant) {
	t.occupants[o.Job] = o
	job, p := o.Seen, o.Seen.Placement
	// Slurm gives only the job's totals in a form that all releases share.
	totals, _ := gres.Parse(o.Job.Record.Raw.TRESAllocStr)
	nodes := int64(len(slices.Compact(record.NodeNames(p))))
	perNode := func(total int64) int64 { return (total + nodes - 1) / nodes }
	for i, slot := range p.Slots {
		u := t.use[slot.Node]
		if u == nil {
			continue
		}
		held, cpus, memoryMB := &u.running, int(perNode(totals.Total("cpu"))), perNode(totals.Total("mem")>>20)
		if job.State == cluster.Starting && o.Job.Record.Lease.Preempting != 0 {
			held = &u.preempting
		} else if job.State == cluster.Starting {
			held = &u.starting
		}
		if job.State == cluster.Starting || cpus == 0 {
			cpus, memoryMB = record.CPUsOn(job.Request, slot.GPUs), record.MemoryOn(job.Request, slot.GPUs)
		}
		// The GPU of a pair counts once.
		if !slices.ContainsFunc(u.occupants, func(other *Occupant) bool { return other.Job.ID == p.Partner }) {
			held.gpus[cmp.Or(slot.GPUType, p.GPUType)] += slot.GPUs
		}
		if i == 0 || p.Slots[i-1].Node != slot.Node {
			held.cpus, held.memoryMB, u.occupants = held.cpus+cpus, held.memoryMB+memoryMB, append(u.occupants, o)
		}
		u.leaving = u.leaving || job.State == cluster.Stopping
		u.exclusive = u.exclusive || job.Request.Exclusive
	}
}

// Of returns nil for a job that is no occupant.
func (t *Table) Of(j *jobcache.Job) *Occupant { return t.occupants[j] }

// On lists the occupants of a node.
func (t *Table) On(node string) []*Occupant { return t.use[node].occupants }

// Offers describes the nodes for a Snapshot. Those in reserved are unavailable, for the reason given.
func (t *Table) Offers(reserved map[string]string) []cluster.Node {
	offers := make([]cluster.Node, len(t.nodes))
	for i, n := range t.nodes {
		offers[i] = t.use[n.Name].offer()
		offers[i].Closed = cmp.Or(n.Unavailable, reserved[n.Name])
	}
	return offers
}

// HasRoom reports whether a job released to a placement would start at once.
// Released any earlier, it could lose the GPUs to Slurm's backfill.
func (t *Table) HasRoom(r cluster.Request, p cluster.Placement) bool {
	return !slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool {
		u := t.use[slot.Node]
		return u.freeGPUs(p.GPUType) < slot.GPUs || !u.admits(r, slot.GPUs)
	})
}

// FreeGPUs counts those of a type that nobody holds on a node, or was released to.
func (t *Table) FreeGPUs(node, gpuType string) int { return t.use[node].freeGPUs(gpuType) }

// HasRoomBeside is HasRoom for a job that joins another on its GPU.
func (t *Table) HasRoomBeside(r cluster.Request, node string) bool { return t.use[node].admits(r, 1) }

// offer takes off the node what outside jobs hold: whatever Slurm shows in use
// beyond the managed jobs. A starting job counts as there, since it may have
// started between the reading of the jobs and that of the nodes.
func (u *nodeUse) offer() cluster.Node {
	n := u.node
	offer := cluster.Node{Name: n.Name, GPUs: maps.Clone(n.GPUs), CPUs: n.CPUs, MemoryMB: n.MemoryMB, Weight: n.Weight}
	if len(n.Shards) > 0 {
		offer.Shards = n.Shards
	}
	if u.exclusive {
		return offer
	}
	for gpuType, taken := range n.Taken {
		if outside := taken - u.running.gpus[gpuType] - u.starting.gpus[gpuType]; outside > 0 {
			if offer.OutsideGPUs == nil {
				offer.OutsideGPUs = map[string]int{}
			}
			offer.GPUs[gpuType] -= outside
			offer.OutsideGPUs[gpuType] = outside
		}
	}
	offer.CPUs -= max(n.TakenCPUs-u.running.cpus-u.starting.cpus, 0)
	offer.MemoryMB -= max(n.TakenMemoryMB-u.running.memoryMB-u.starting.memoryMB, 0)
	offer.Foreign = offer.CPUs < n.CPUs || offer.OutsideGPUs != nil
	return offer
}

func (u *nodeUse) freeGPUs(gpuType string) int {
	return u.node.GPUs[gpuType] - max(u.node.Taken[gpuType], u.running.gpus[gpuType]) - u.starting.gpus[gpuType] - u.preempting.gpus[gpuType]
}

// admits looks at all but the GPUs. The count of CPUs and memory is an estimate,
// so it delays a start only until the jobs that leave have left; then Slurm decides.
func (u *nodeUse) admits(r cluster.Request, gpus int) bool {
	if u.exclusive || r.Exclusive && len(u.occupants) > 0 {
		return false
	}
	return !u.leaving || u.node.TakenCPUs+u.starting.cpus+record.CPUsOn(r, gpus) <= u.node.CPUs &&
		u.node.TakenMemoryMB+u.starting.memoryMB+record.MemoryOn(r, gpus) <= u.node.MemoryMB
}
