package slurm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
)

// ledger is who holds what, as of one Snapshot and the starts made since.
type ledger struct {
	site  *site
	views map[*job]*cluster.Job
	nodes map[string]*tally
	// split counts the tasks of each array that have records of their own.
	split map[int64]int
}

// tally is what the managed jobs hold on one node, or are about to.
type tally struct {
	*node
	running, starting holding
	jobs              []*job
	// leaving is set if one of them is stopping, and exclusive if one has the node to itself.
	leaving, exclusive bool
}

type holding struct {
	gpus     map[string]int
	cpus     int
	memoryMB int64
}

func newLedger(s *site, views map[*job]*cluster.Job) *ledger {
	l := &ledger{site: s, views: views, nodes: map[string]*tally{}, split: map[int64]int{}}
	for _, n := range s.nodes {
		l.nodes[n.Name] = &tally{node: n, running: holding{gpus: map[string]int{}}, starting: holding{gpus: map[string]int{}}}
	}
	return l
}

// enter books jobs on their placements.
func (l *ledger) enter(jobs []*job) {
	for _, j := range jobs {
		v := l.views[j]
		// Slurm gives only the job's totals in a form that all releases share.
		totals, _ := gres.Parse(j.raw.TRESAllocStr)
		nodes := int64(len(slices.Compact(nodeNames(v.Placement))))
		for i, slot := range v.Placement.Slots {
			t := l.nodes[slot.Node]
			if t == nil {
				continue
			}
			h, cpus, memoryMB := &t.running, int(ceilDiv(totals.Total("cpu"), nodes)), ceilDiv(totals.Total("mem")>>20, nodes)
			if v.State == cluster.Starting {
				h = &t.starting
			}
			if v.State == cluster.Starting || cpus == 0 {
				cpus, memoryMB = cpusOn(v.Request, slot.GPUs), memoryOn(v.Request, slot.GPUs)
			}
			if !slices.ContainsFunc(t.jobs, func(other *job) bool { return other.id == v.Placement.Partner }) {
				h.gpus[cmp.Or(slot.GPUType, v.Placement.GPUType)] += slot.GPUs
			}
			if i == 0 || v.Placement.Slots[i-1].Node != slot.Node {
				h.cpus, h.memoryMB, t.jobs = h.cpus+cpus, h.memoryMB+memoryMB, append(t.jobs, j)
			}
			t.leaving = t.leaving || v.State == cluster.Stopping
			t.exclusive = t.exclusive || v.Request.Exclusive
		}
	}
}

// offers takes off each node what outsiders hold: whatever Slurm shows in use
// beyond the managed jobs. A starting job counts as there, since it may have
// started between the reading of the jobs and that of the nodes.
func (l *ledger) offers(closed map[string]string) []cluster.Node {
	offers := make([]cluster.Node, 0, len(l.nodes))
	for _, n := range l.site.nodes {
		t := l.nodes[n.Name]
		offer := cluster.Node{Name: n.Name, GPUs: maps.Clone(n.gpus), CPUs: int(n.EffectiveCPUs), MemoryMB: n.memoryMB(), Closed: cmp.Or(n.closed(), closed[n.Name])}
		if len(n.shards) > 0 {
			offer.Shards = n.shards
		}
		if !t.exclusive {
			for gpuType, taken := range n.taken {
				if outside := taken - t.running.gpus[gpuType] - t.starting.gpus[gpuType]; outside > 0 {
					if offer.OutsideGPUs == nil {
						offer.OutsideGPUs = map[string]int{}
					}
					offer.GPUs[gpuType] -= outside
					offer.OutsideGPUs[gpuType] = outside
				}
			}
			offer.CPUs -= max(int(n.AllocCPUs)-t.running.cpus-t.starting.cpus, 0)
			offer.MemoryMB -= max(n.AllocMemory-t.running.memoryMB-t.starting.memoryMB, 0)
			offer.Foreign = offer.CPUs < int(n.EffectiveCPUs) || !maps.Equal(offer.GPUs, n.gpus)
		}
		offers = append(offers, offer)
	}
	return offers
}

// hasRoom reports whether a job released to a placement would start at once.
// Released any earlier, it could lose the GPUs to Slurm's backfill.
func (l *ledger) hasRoom(r cluster.Request, p cluster.Placement) bool {
	return !slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool {
		t := l.nodes[slot.Node]
		return t.free(p.GPUType) < slot.GPUs || !t.admits(r, slot.GPUs)
	})
}

func (t *tally) free(gpuType string) int {
	return t.gpus[gpuType] - max(t.taken[gpuType], t.running.gpus[gpuType]) - t.starting.gpus[gpuType]
}

// admits looks at all but the GPUs. Our count of CPUs and memory is an estimate,
// so it delays a start only until the jobs that leave have left; then Slurm decides.
func (t *tally) admits(r cluster.Request, gpus int) bool {
	if t.exclusive || r.Exclusive && len(t.jobs) > 0 {
		return false
	}
	return !t.leaving || int(t.AllocCPUs)+t.starting.cpus+cpusOn(r, gpus) <= int(t.EffectiveCPUs) &&
		t.AllocMemory+t.starting.memoryMB+memoryOn(r, gpus) <= t.memoryMB()
}

// permits reports whether a placement meets a request. The plan may be older
// than the owner's last edit.
func (l *ledger) permits(r cluster.Request, p cluster.Placement) bool {
	nodes := len(p.Slots)
	if nodes < max(r.MinNodes, 1) || nodes > max(r.MaxNodes, 1) || len(r.Types) > 0 && !slices.Contains(r.Types, p.GPUType) ||
		len(without(r.Required, nodeNames(p))) > 0 {
		return false
	}
	return !slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool {
		t := l.nodes[slot.Node]
		return t == nil || t.closed() != "" || slot.GPUs*nodes != r.GPUs || r.Nodes != nil && !r.Nodes[slot.Node] ||
			p.Partner != 0 && t.shards[p.GPUType] < 2
	})
}

// book enters a job that has just been released.
func (l *ledger) book(j *job, p cluster.Placement) {
	view := *l.views[j]
	view.State, view.Placement = cluster.Starting, p
	l.views[j], j.placement, j.device = &view, p, -1
	l.enter([]*job{j})
}
