package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// NextStart gives what binds the start of a waiting job. The obstacle says why
// it could not start even if it were given GPUs; "" if it could.
func (rs *Rules) NextStart(j *jobcache.Job, now time.Time) (request cluster.Request, obstacle string) {
	if rs.cooperative {
		return rs.moveRequest(j, now), ""
	}
	fit := rs.site.Fit(rs.demand(j))
	request = rs.request(j, fit, now)
	if obstacle = cmp.Or(rs.obstacle(j.Record, &request, now), rs.whyTooSmall(j, now)); obstacle != "" {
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
	return rs.request(j, rs.site.Fit(rs.demand(j)), now)
}

func (rs *Rules) request(j *jobcache.Job, fit site.Fit, now time.Time) cluster.Request {
	return rs.requestOn(j, fit, rs.site.Allowed(rs.demand(j).Place, now, time.Duration(j.Record.MinutesLeft())*time.Minute), now)
}

func (rs *Rules) requestOn(j *jobcache.Job, fit site.Fit, allowed map[string]bool, now time.Time) cluster.Request {
	r := fit.Request
	r.Interactive, r.Nodes, r.Types = !j.Record.Raw.BatchFlag, allowed, rs.wishedTypes(j, fit)
	if avoided := rs.refusals.Avoided(j.ID, now); avoided != nil {
		r.Nodes = maps.Clone(r.Nodes)
		maps.DeleteFunc(r.Nodes, func(name string, _ bool) bool { return slices.Contains(avoided, name) })
	}
	if len(r.Nodes) == len(rs.site.Nodes()) {
		r.Nodes = nil
	}
	return r
}
