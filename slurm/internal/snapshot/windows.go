package snapshot

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// clearTime is how long a node must be free of reservations for a job to start on it; 0 for ever.
func (rs *Rules) clearTime(j *jobcache.Job, now time.Time) time.Duration {
	r, profile := j.Record, j.Profile()
	whole := time.Duration(r.MinutesLeft()) * time.Minute
	if !rs.site.HasReservations() {
		return whole
	}
	keepsLimit := rs.site.LiftedFor(r).Time
	if keepsLimit {
		whole = time.Duration(r.Asked.TimeLimit) * time.Minute
	}
	least := time.Duration(r.Asked.TimeMin) * time.Minute
	if least == 0 && !keepsLimit && rs.mayBeCut(j, now) {
		restart := time.Duration((profile.StartSeconds + profile.SaveSeconds) * float64(time.Second))
		least = (record.StopLead(profile) + max(rs.round, 2*restart) + time.Minute - 1).Truncate(time.Minute)
	}
	if least += record.StartSlack; least == record.StartSlack || whole != 0 && whole < least {
		return whole
	}
	return least
}

// mayBeCut reports whether a job can be counted on to stop before a reservation. A
// batch script's word is taken once. A job that watches its own limit would take a cut for its end.
func (rs *Rules) mayBeCut(j *jobcache.Job, now time.Time) bool {
	r := j.Record
	return (r.Report.Movable || r.Run() == 0) && !j.Profile().Continues && rs.site.Settings() != nil && rs.WhyFixed(j, now) == ""
}

// whyReserved names the reservation that leaves a job too few nodes; "" if that is not the cause.
func (rs *Rules) whyReserved(place record.Place, request cluster.Request, now time.Time) string {
	if suffice(request.Nodes, request) || !rs.site.HasReservations() {
		return ""
	}
	unreserved := rs.site.Unreserved(place)
	nodes := maps.Keys(unreserved)
	if len(request.Required) >= request.MinNodes {
		nodes = slices.Values(request.Required)
	}
	switch r, found := rs.site.NextReservation(place, nodes); {
	case !found || !suffice(unreserved, request):
		return ""
	case r.Start.After(now):
		return fmt.Sprintf("it would run into the reservation %s, from %s to %s", r.Name, r.Start.Format(time.DateTime), r.End.Format(time.DateTime))
	default:
		return fmt.Sprintf("its nodes are in the reservation %s until %s", r.Name, r.End.Format(time.DateTime))
	}
}

// suffice reports whether a set has nodes enough for a request, and those that it requires. Nil has all.
func suffice(nodes map[string]bool, r cluster.Request) bool {
	return nodes == nil || len(nodes) >= max(r.MinNodes, 1) && !slices.ContainsFunc(r.Required, func(name string) bool { return !nodes[name] })
}

// endCutRun shows a run with a cut limit as it will end: at that limit, or in a stop ahead of it.
func (rs *Rules) endCutRun(j *jobcache.Job, seen *cluster.Job, now time.Time) {
	r := j.Record
	if !r.Running() || !r.Cut() || r.End().IsZero() {
		return
	}
	if !r.MustOutliveCut() || !seen.Movable {
		seen.TimeLeft = max(r.End().Sub(now), time.Second).Truncate(time.Second)
		return
	}
	if r.End().Sub(now) <= record.StopLead(&r.Report) {
		here := record.NodeNames(seen.Placement)
		seen.State, seen.Sizes = cluster.Stopping, nil
		seen.Request.Nodes = rs.nodesWhere(seen.Request.Nodes, func(n *site.Node) bool { return !slices.Contains(here, n.Name) })
	}
}

// nodesWhere returns a new set with those of some nodes that pass a test. Nil stands for all nodes.
func (rs *Rules) nodesWhere(among map[string]bool, keep func(*site.Node) bool) map[string]bool {
	kept := map[string]bool{}
	for _, n := range rs.site.Nodes() {
		if (among == nil || among[n.Name]) && keep(n) {
			kept[n.Name] = true
		}
	}
	return kept
}
