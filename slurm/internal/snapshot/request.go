package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// NextStart gives what binds the start of a waiting job. The obstacle says why
// it could not start even if it were given GPUs; "" if it could. What depends on
// the other jobs is left to the admission.
func (rs *Rules) NextStart(j *jobcache.Job, now time.Time) (request cluster.Request, obstacle string) {
	if rs.cooperative {
		return rs.moveRequest(j, now), ""
	}
	d := rs.demand(j)
	fit := rs.site.Fit(d)
	request = rs.request(j, d, fit, now)
	if obstacle = rs.obstacle(j, &request, now); obstacle != "" {
		anywhere := cluster.Request{}
		return request, cmp.Or(rs.obstacle(j, &anywhere, now), rs.whyReserved(fit.Place, request, now), obstacle)
	}
	if obstacle = rs.whyTooSmall(j, now); obstacle != "" {
		return request, obstacle
	}
	request, limit := rs.limits.Narrow(j.Record, request, fit.Types)
	if limit != "" {
		return request, "Slurm holds it back: " + limit
	}
	return request, ""
}

// Request is what the owner and the wrapper ask of the job's next placement.
func (rs *Rules) Request(j *jobcache.Job, now time.Time) cluster.Request {
	if rs.cooperative {
		return rs.moveRequest(j, now)
	}
	d := rs.demand(j)
	return rs.request(j, d, rs.site.Fit(d), now)
}

func (rs *Rules) request(j *jobcache.Job, d record.Demand, fit site.Fit, now time.Time) cluster.Request {
	r, place := j.Record, fit.Place
	place.Attracted = rs.site.Attracting(r, now)
	request := rs.requestOn(j, fit, rs.site.Allowed(place, now, rs.clearTime(j, now)), now)
	if r.Pending() && rs.forOneUser(d) && !rs.site.OwnsNodes(r.Raw.UserName) {
		request.Exclusive = true
	}
	return request
}

func (rs *Rules) requestOn(j *jobcache.Job, fit site.Fit, allowed map[string]bool, now time.Time) cluster.Request {
	r := fit.Request
	r.Interactive, r.Nodes, r.Types = !j.Record.Raw.BatchFlag, allowed, rs.wishedTypes(j, fit)
	if max(r.MinNodes, r.MaxNodes) > 1 {
		r.Topologies = rs.site.TopologiesOf(j.Record.NamedPartitions())
	}
	if avoided := slices.Concat(rs.refusals.Avoided(j.ID, now), rs.site.Unsettled(j.Record, now)); avoided != nil {
		r.Nodes = maps.Clone(r.Nodes)
		maps.DeleteFunc(r.Nodes, func(name string, _ bool) bool { return slices.Contains(avoided, name) })
	}
	if len(r.Nodes) == len(rs.site.Nodes()) {
		r.Nodes = nil
	}
	return r
}

// forOneUser reports whether a job shares its nodes with those of its own user alone.
func (rs *Rules) forOneUser(d record.Demand) bool {
	return !d.Exclusive && (d.OneUser || rs.site.OneUserANode(d.Place.Partitions))
}
