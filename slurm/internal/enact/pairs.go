package enact

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

// pairs says when the jobs of a pair start and stop. It changes nothing.
//
// No request can name a GPU: Slurm puts shards on the lowest GPU with room. So
// a pair is made by starting one job while no GPU of the node is half used, and
// the other once the first runs. The two then fill their GPU. If they land
// apart all the same, the one on the higher GPU is started again.
type pairs struct {
	jobs *jobcache.Cache
	view *snapshot.View
	// planned has the jobs that the plan places.
	planned map[cluster.JobID]cluster.Placement
}

func newPairs(jobs *jobcache.Cache, view *snapshot.View, plan cluster.Plan) pairs {
	planned := map[cluster.JobID]cluster.Placement{}
	for _, d := range plan.Decisions {
		if !d.Placement.IsZero() {
			planned[d.Job] = d.Placement
		}
	}
	return pairs{jobs: jobs, view: view, planned: planned}
}

// canStart reports whether a job that is planned beside a partner can be released now.
func (ps pairs) canStart(r cluster.Request, p cluster.Placement) bool {
	table, node := ps.view.Occupancy, p.Slots[0].Node
	if slices.ContainsFunc(table.On(node), func(o *occupancy.Occupant) bool { return o.Seen.State == cluster.Starting && o.OnShards() }) {
		return false
	}
	if partner := ps.runningOnShards(p.Partner, p); partner != nil {
		return partner.Seen.Placement.Partner == 0 && table.HasRoomBeside(r, node)
	}
	// It goes first, and would land beside any managed job that is alone on its GPU.
	return table.HasRoom(r, p) && !slices.ContainsFunc(table.On(node), func(o *occupancy.Occupant) bool {
		at := o.Seen.Placement
		return o.OnShards() && at.GPUType == p.GPUType && (at.Partner == 0 || o.Seen.State == cluster.Stopping)
	})
}

// stays reports whether a job that runs on the planned node can keep its GPU, given the planned partner.
func (ps pairs) stays(id, want cluster.JobID) bool {
	own := ps.view.Occupancy.Of(ps.jobs.Job(id))
	here := own.Seen.Placement
	switch have := here.Partner; {
	case !own.OnShards():
		return want == have
	case have != 0:
		// Of a pair that is to part, the one that goes elsewhere is enough to move.
		// Where neither does, the later job moves.
		return want == have || id < have || !occupancy.Together(ps.planned[have], here)
	case want == 0:
		return !ps.awaited(here)
	}
	partner := ps.runningOnShards(want, here)
	apart := partner != nil && partner.Seen.Placement.Partner == 0
	return own.Device == site.NoDevice || !apart || own.Device < partner.Device && partner.Seen.Movable
}

// runningOnShards returns a job if it runs on half a GPU of the placement's node and type.
func (ps pairs) runningOnShards(id cluster.JobID, p cluster.Placement) *occupancy.Occupant {
	o := ps.view.Occupancy.Of(ps.jobs.Job(id))
	if o == nil || o.Seen.State != cluster.Running || !o.OnShards() || !occupancy.Together(o.Seen.Placement, p) {
		return nil
	}
	return o
}

// awaited reports whether a pair is to start on the node where a job has half a
// GPU to itself, and would be drawn to the other half.
func (ps pairs) awaited(here cluster.Placement) bool {
	for id, p := range ps.planned {
		if seen := ps.view.Seen(ps.jobs.Job(id)); p.Partner != 0 && seen != nil && seen.State == cluster.Waiting && occupancy.Together(p, here) {
			return true
		}
	}
	return false
}
