package enact

import (
	"reflect"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

// handOvers says which of full mode's hand-overs need a guard: those on nodes
// for which a job waits in Slurm's own queue. It changes nothing.
//
// Such a guard is known by its name and nodes alone, so no lease tells of it.
type handOvers struct {
	site *site.Site
	view *snapshot.View
	// heading has the jobs that the plan puts where they do not run yet.
	heading map[cluster.JobID]handOver
	// awaited has the nodes on which Slurm could start a job by itself; nil if no job is heading anywhere.
	awaited []awaitedNodes
}

type handOver struct {
	move
	stoodBy bool
}

type awaitedNodes struct {
	// by is 0 for outside jobs.
	by cluster.JobID
	// nodes is nil for all.
	nodes map[string]bool
}

func newHandOvers(config Config, view *snapshot.View, plan cluster.Plan) *handOvers {
	h := &handOvers{site: config.Site, view: view, heading: map[cluster.JobID]handOver{}}
	if view.Mode == cluster.Cooperative || config.Site.Settings() == nil || config.DryRun {
		return h
	}
	for _, d := range plan.Decisions {
		if d.Placement.IsZero() {
			continue
		}
		j := config.Jobs.Job(d.Job)
		if seen := view.Seen(j); seen != nil && (seen.State != cluster.Running || !occupancy.Together(d.Placement, seen.Placement)) {
			h.heading[d.Job] = handOver{move{job: j, seen: seen, to: d.Placement}, view.Rules.StandsBy(j.Record)}
		}
	}
	if len(h.heading) > 0 {
		h.awaited = append(awaitedByOutside(view.Outside), awaitedByOurs(config.Jobs, view, plan)...)
	}
	return h
}

func awaitedByOutside(outside []cluster.OutsideJob) (awaited []awaitedNodes) {
	// Like jobs share one set.
	listed := map[uintptr]bool{}
	for i := range outside {
		for _, need := range outside[i].Needs {
			if set := reflect.ValueOf(need.Nodes).Pointer(); !listed[set] {
				listed[set], awaited = true, append(awaited, awaitedNodes{nodes: need.Nodes})
			}
		}
	}
	return awaited
}

func awaitedByOurs(jobs *jobcache.Cache, view *snapshot.View, plan cluster.Plan) (awaited []awaitedNodes) {
	for _, d := range plan.Decisions {
		j := jobs.Job(d.Job)
		seen := view.Seen(j)
		if seen == nil || !d.StandBy && (d.Placement.IsZero() || !view.Rules.StandsBy(j.Record)) {
			continue
		}
		nodes := seen.Request.Nodes
		if kept := append(record.NodeNames(d.Kept), record.NodeNames(d.Placement)...); len(kept) > 0 {
			nodes = map[string]bool{}
			for _, name := range kept {
				nodes[name] = true
			}
		}
		awaited = append(awaited, awaitedNodes{by: d.Job, nodes: nodes})
	}
	return awaited
}

// guardOf returns the name of the job's guard, if Slurm shows one on the nodes that it is heading for.
func (h *handOvers) guardOf(id cluster.JobID, now time.Time) string {
	for _, g := range h.site.Guards() {
		if g.Job == id && h.needs(g) && g.End.Sub(now) > guardMargin/4 {
			return g.Name
		}
	}
	return ""
}

// needs reports whether a guard is on the nodes that its job is heading for.
func (h *handOvers) needs(g site.Guard) bool {
	m, heading := h.heading[g.Job]
	return heading && slices.Equal(g.Nodes, record.NodeNames(m.to))
}

// lacksGuard reports whether a job is heading for nodes that others could take first, or that others' guards close to it.
func (h *handOvers) lacksGuard(id cluster.JobID, now time.Time) bool {
	m, heading := h.heading[id]
	if !heading || !m.job.Live() || m.job.Record.Demand.Place.Reservations != "" || h.guardOf(id, now) != "" {
		return false
	}
	seen := h.view.Seen(m.job) // it may have been released since the plan
	// One that stands by must leave Slurm's queue to be pinned, and would lose its turn there meanwhile.
	startsAtOnce := seen.State == cluster.Starting ||
		seen.State == cluster.Waiting && !m.stoodBy && h.view.Occupancy.HasRoom(seen.Request, m.to)
	return slices.ContainsFunc(m.to.Slots, func(slot cluster.Slot) bool {
		return !startsAtOnce && h.isAwaited(slot.Node, id) ||
			slices.ContainsFunc(h.site.Guards(), func(g site.Guard) bool { return h.needs(g) && slices.Contains(g.Nodes, slot.Node) })
	})
}

// couldPass reports whether a job, if it stood by now, could take the free GPUs of one that is just about to be released without a guard.
func (h *handOvers) couldPass(id cluster.JobID, now time.Time) bool {
	at := slices.IndexFunc(h.awaited, func(a awaitedNodes) bool { return a.by == id })
	if at < 0 {
		return false
	}
	nodes := h.awaited[at].nodes
	for other, m := range h.heading {
		if seen := h.view.Seen(m.job); seen.State == cluster.Waiting && !m.job.Resting(now) && h.guardOf(other, now) == "" &&
			h.view.Occupancy.HasRoom(seen.Request, m.to) && slices.ContainsFunc(m.to.Slots, func(s cluster.Slot) bool { return nodes == nil || nodes[s.Node] }) {
			return true
		}
	}
	return false
}

func (h *handOvers) isAwaited(node string, besides cluster.JobID) bool {
	return slices.ContainsFunc(h.awaited, func(a awaitedNodes) bool { return a.by != besides && (a.nodes == nil || a.nodes[node]) })
}

// mayStop reports whether the guards are up that a running job's own move needs, and those of its successors.
func (h *handOvers) mayStop(job *cluster.Job, now time.Time) bool {
	if len(h.awaited) == 0 {
		return true
	}
	for id, m := range h.heading {
		if (id == job.ID || m.follows(move{seen: job})) && h.lacksGuard(id, now) {
			return false
		}
	}
	return true
}
