package slurm

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
)

// No request can name a GPU: Slurm puts shards on the lowest GPU with room. So
// a pair is made by starting one job while no GPU of the node is half used, and
// the other once the first runs. The two then fill their GPU. If they land
// apart all the same, the one on the higher GPU is started again.

// shardsFor divides all the shards of a GPU between two jobs, leaving none for a third.
func shardsFor(id, partner cluster.JobID, shards int) int {
	if id < partner {
		return ceilDiv(shards, 2)
	}
	return shards / 2
}

// sharing reports whether a job holds shards, or was released to.
func (j *job) sharing() bool {
	return j.record != nil && !j.placement.IsZero() && j.pinned() && j.lease.Shared
}

func together(a, b cluster.Placement) bool {
	return a.GPUType == b.GPUType && slices.Equal(slices.Compact(nodeNames(a)), slices.Compact(nodeNames(b)))
}

// matchPartners names as partners the jobs that Slurm shows on one GPU, and a
// starting job with the one that it is to join.
func matchPartners(placed []*job, views map[*job]*cluster.Job) {
	byNode := map[string][]*job{}
	for _, j := range placed {
		if j.sharing() {
			byNode[j.placement.Slots[0].Node] = append(byNode[j.placement.Slots[0].Node], j)
		}
	}
	for _, jobs := range byNode {
		for _, belong := range []func(a, b *job) bool{
			func(a, b *job) bool { return a.device >= 0 && a.device == b.device },
			func(a, b *job) bool { return a.device < 0 && b.device >= 0 },
		} {
			for _, a := range jobs {
				for _, b := range jobs {
					if x, y := &views[a].Placement, &views[b].Placement; a != b && x.Partner == 0 && y.Partner == 0 && together(*x, *y) && belong(a, b) {
						x.Partner, y.Partner = b.id, a.id
					}
				}
			}
		}
	}
}

// pairCanStart reports whether it is the turn of a job that is to share a GPU.
func (c *Cluster) pairCanStart(t *turn, r cluster.Request) bool {
	l, p := c.ledger, t.want.Placement
	node := l.nodes[p.Slots[0].Node]
	if slices.ContainsFunc(node.jobs, func(j *job) bool { return l.views[j].State == cluster.Starting && j.sharing() }) {
		return false
	}
	partner := c.queue.jobs[p.Partner]
	if v := l.views[partner]; v != nil && v.State == cluster.Running && partner.sharing() && together(v.Placement, p) {
		return v.Placement.Partner == 0 && node.admits(r, 1)
	}
	// It goes first, and would land beside any managed job that is alone on its GPU.
	return l.hasRoom(r, p) && !slices.ContainsFunc(node.jobs, func(j *job) bool {
		v := l.views[j]
		return j.sharing() && v.Placement.GPUType == p.GPUType && (v.Placement.Partner == 0 || v.State == cluster.Stopping)
	})
}

// pairStays reports whether a job that is on the planned node is also in the planned company.
func (c *Cluster) pairStays(t *turn) bool {
	want, have := t.want.Placement.Partner, t.seen.Placement.Partner
	switch {
	case !t.sharing() || have != 0:
		// Of a pair that is to part, the one that goes elsewhere is enough to move.
		return want == have || t.sharing() && !c.staysPut(t, have)
	case want == 0:
		return !c.pairAwaited(t)
	}
	partner := c.queue.jobs[want]
	v := c.ledger.views[partner]
	apart := v != nil && v.State == cluster.Running && partner.sharing() && together(v.Placement, t.seen.Placement) && v.Placement.Partner == 0
	return t.device < 0 || !apart || t.device < partner.device && v.Movable
}

// staysPut reports whether the plan keeps another job on this job's node and
// type. Where neither of a parting pair leaves, the later job does.
func (c *Cluster) staysPut(t *turn, id cluster.JobID) bool {
	return id < t.id && together(t.plan[id].Placement, t.seen.Placement)
}

// pairAwaited reports whether a pair is to start on the node where this job
// has half a GPU to itself, and would be drawn to that half.
func (c *Cluster) pairAwaited(t *turn) bool {
	for id, d := range t.plan {
		if v := c.ledger.views[c.queue.jobs[id]]; d.Placement.Partner != 0 && v != nil && v.State == cluster.Waiting && together(d.Placement, t.seen.Placement) {
			return true
		}
	}
	return false
}

// hasShards reports whether some GPU of a type has a shard to spare.
func (n *node) hasShards(gpuType string) bool {
	return n.taken[gpuType] < n.gpus[gpuType] || len(n.devices[gpuType]) == 0 ||
		slices.ContainsFunc(n.devices[gpuType], func(d gres.Device) bool { return d.Used > 0 && d.Used < d.Total })
}
