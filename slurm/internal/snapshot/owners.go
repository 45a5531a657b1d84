package snapshot

import (
	"slices"
	"unsafe"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// keepUsersApart puts ExclusiveUser and --exclusive=user in the planner's terms. Such a job
// either joins its user's jobs on their nodes, or needs whole nodes. Other users' jobs keep off.
func (rs *Rules) keepUsersApart(jobs []*jobcache.Job, view *View, placed []*candidate, open openGPUs) {
	owners := rs.owners(jobs, view, placed)
	if len(owners) == 0 {
		return
	}
	type key struct {
		among   unsafe.Pointer
		user    string
		oneUser bool
	}
	narrowed := map[key]map[string]bool{}
	for _, j := range jobs {
		seen := view.seen[j]
		if seen == nil || seen.State == cluster.Blocked || seen.State == cluster.Starting || seen.Request.Exclusive {
			continue
		}
		k := key{shapeOf(&seen.Request).allowed, seen.User, rs.forOneUser(rs.demand(j))}
		if narrowed[k] == nil {
			narrowed[k] = rs.nodesWhere(seen.Request.Nodes, func(n *site.Node) bool {
				return owners[n.Name] == k.user || owners[n.Name] == "" && !k.oneUser
			})
		}
		request := seen.Request
		request.Nodes = narrowed[k]
		switch {
		case seen.State != cluster.Waiting:
			seen.Request, _ = covering(rs.withIdleNodes(request, seen.Request.Nodes, k.oneUser), seen.Placement, j.Record)
		case !k.oneUser || open.fit(&request):
			seen.Request = request
		case !suffice(request.Nodes, request) || suffice(rs.idleAmong(seen.Request.Nodes), request):
			seen.Request.Exclusive = true
		default:
			seen.Request = request // it takes turns with its user's jobs
		}
	}
}

// owners gives the user of each node that is kept for one. A job that has its nodes to itself, and whose
// user has no other waiting, is shown as exclusive in place of that, so that any job can displace it.
func (rs *Rules) owners(jobs []*jobcache.Job, view *View, placed []*candidate) map[string]string {
	owners, count := map[string]string{}, map[string]int{}
	for _, n := range rs.site.Nodes() {
		if n.Owner != "" {
			owners[n.Name] = n.Owner
		}
	}
	for _, c := range placed {
		for _, slot := range c.seen.Placement.Slots {
			if count[slot.Node]++; rs.forOneUser(c.demand) {
				owners[slot.Node] = c.seen.User
			}
		}
	}
	if len(owners) == 0 {
		return nil
	}
	waits := map[string]bool{}
	for _, j := range jobs {
		if seen := view.seen[j]; seen != nil && seen.State == cluster.Waiting {
			waits[seen.User] = true
		}
	}
	for _, c := range placed {
		slots := c.seen.Placement.Slots
		alone := !slices.ContainsFunc(slots, func(slot cluster.Slot) bool {
			return count[slot.Node] > 1 || rs.site.Node(slot.Node).Taken[c.seen.Placement.GPUType] > slot.GPUs
		})
		if rs.forOneUser(c.demand) && c.seen.State != cluster.Starting {
			if c.seen.Request.Exclusive = alone && !waits[c.seen.User]; c.seen.Request.Exclusive {
				for _, slot := range slots {
					delete(owners, slot.Node)
				}
			}
		}
	}
	return owners
}

func (rs *Rules) idleAmong(nodes map[string]bool) map[string]bool {
	return rs.nodesWhere(nodes, func(n *site.Node) bool { return n.Idle() && n.Unavailable == "" })
}

// withIdleNodes lets a job that needs nodes for its user alone move to those that have no job.
func (rs *Rules) withIdleNodes(r cluster.Request, among map[string]bool, oneUser bool) cluster.Request {
	if own := r.Nodes; oneUser {
		r.Nodes = rs.nodesWhere(among, func(n *site.Node) bool { return own[n.Name] || n.Idle() })
	}
	return r
}
