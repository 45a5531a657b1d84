package snapshot

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// whyUnsafeToMove says why no guard could make sure that a job starts again in cooperative mode; "" if one can.
func (rs *Rules) whyUnsafeToMove(r *record.Job) string {
	switch settings := rs.site.Settings(); {
	case settings == nil:
		return "a move needs scontrol, which the controller lacks"
	case settings.RequeueDelay() < record.LeastRequeueDelay:
		return "Slurm would start it again too soon after a requeue"
	case r.Demand.Place.Reservations != "":
		return "it runs in a reservation"
	case r.Raw.ArrayMaxTasks.Int() > 0:
		return "another task would take its place under the array's throttle"
	case r.Raw.Licenses != "":
		return "another job could take its licences"
	}
	return ""
}

// Range is where a job may be moved in cooperative mode.
func (rs *Rules) Range(r *record.Job, now time.Time) site.Range {
	given := r.Given()
	return rs.site.RangeOf(site.Mover{
		Named:          r.NamedPartitions(),
		GivenPartition: cmp.Or(given.Partition, r.Raw.Partition), GivenNodes: record.SortedHosts(cmp.Or(given.Nodes, r.Raw.Nodes)),
		Account: r.Raw.Account, QOS: r.Raw.QOS, TimeLeft: limitAfterMove(r, now), Totals: r.Totals(),
	})
}

// limitAfterMove is the time limit of the job's next run, if the present one ends now; 0 if there is none.
func limitAfterMove(r *record.Job, now time.Time) time.Duration {
	limit := time.Duration(r.MinutesLeft()) * time.Minute
	if r.Running() {
		return timeLeft(limit, r.Raw.StartTime.Time(), now)
	}
	return limit
}

// moveRequest is Request in cooperative mode.
func (rs *Rules) moveRequest(j *jobcache.Job, now time.Time) cluster.Request {
	r := j.Record
	within := rs.Range(r, now)
	fit := within.Fit(j.Demand())
	request := rs.requestOn(j, fit, within.Allowed(fit.Place, now, time.Duration(r.MinutesLeft())*time.Minute), now)
	// A move does not count on the user's other jobs staying where they are, nor on what another job frees.
	request.Exclusive = request.Exclusive || r.Demand.OneUser
	if others, spare := r.Demand.Place.GRES, site.NewSpare(); others != "" || rs.site.HasOwnedNodes() {
		request.Nodes = rs.nodesWhere(request.Nodes, func(n *site.Node) bool {
			return spare.Has(n, others) && (n.Owner == "" || n.Owner == r.Raw.UserName || request.Exclusive)
		})
	}

	types := request.Types
	if len(types) == 0 {
		types = fit.Types
	}
	open := slices.DeleteFunc(slices.Clone(types), func(gpuType string) bool { return rs.setbacks.Bars(j.ID, gpuType) })
	if len(open) > 0 && len(open) < len(types) {
		request.Types = open
	}
	return request
}
