package enact

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

// rivalSilence is how long after another controller's last write it is taken to be there.
const rivalSilence = 2 * time.Minute

// moves looks at a plan's cooperative moves together, since one job may be
// heading for the GPUs of another. It changes nothing.
type moves struct {
	site *site.Site
	view *snapshot.View
	// all has the moves that are to begin, and those under way.
	all []move
	// inflow is the GPUs that they bring to a node, less those that they take away.
	inflow map[pool]int
	// exchanges has the one of each job whose move is admitted.
	exchanges map[cluster.JobID]*exchange
	// rival is set while another controller is at work.
	rival bool
}

type move struct {
	job  *jobcache.Job
	seen *cluster.Job
	to   cluster.Placement
}

type pool struct{ node, gpuType string }

func newMoves(config Config, view *snapshot.View, plan cluster.Plan) *moves {
	now := config.Now()
	ms := &moves{
		site: config.Site, view: view, inflow: map[pool]int{},
		rival: now.Sub(config.Jobs.OtherController().Time) < rivalSilence,
	}
	if view.Mode != cluster.Cooperative {
		return ms
	}
	for _, d := range plan.Decisions {
		j := config.Jobs.Job(d.Job)
		m := move{job: j, seen: view.Seen(j), to: d.Placement}
		if m.seen == nil || m.to.IsZero() || !ms.begins(m, now) && (m.seen.State == cluster.Running || !j.Record.Moving()) {
			continue
		}
		ms.all = append(ms.all, m)
		for _, slot := range m.to.Slots {
			ms.inflow[pool{slot.Node, m.to.GPUType}] += slot.GPUs
		}
		for _, slot := range m.seen.Placement.Slots {
			ms.inflow[pool{slot.Node, m.seen.Placement.GPUType}] -= slot.GPUs
		}
	}
	ms.exchanges = map[cluster.JobID]*exchange{}
	for _, x := range admit(exchangesOf(ms.all)) {
		x.ready = config.DryRun || config.Jobs.HeadIsFresh() && !slices.ContainsFunc(x.moves, func(m move) bool {
			return ms.begins(m, now) && (!ms.guarded(m, now) || ms.obstacle(m, now) != "")
		})
		for _, m := range x.moves {
			ms.exchanges[m.job.ID] = x
		}
	}
	return ms
}

// admits reports whether it is the turn of a move's exchange.
func (ms *moves) admits(m move) bool { return ms.exchanges[m.job.ID] != nil }

// ready reports whether the jobs of an admitted move's exchange may be stopped.
func (ms *moves) ready(m move) bool { return ms.exchanges[m.job.ID].ready }

// relyOn reports whether a job that is stopping or has stopped is heading for a
// guard's nodes, and has no guard of its own there yet.
func (ms *moves) relyOn(guard site.Guard, now time.Time) bool {
	return slices.ContainsFunc(ms.all, func(m move) bool {
		return m.seen.State != cluster.Running && m.job.Live() && m.job.Record.Moving() && now.Unix() < m.job.Record.Lease.Move.Until &&
			!ms.guarded(m, now) && slices.ContainsFunc(m.to.Slots, func(slot cluster.Slot) bool { return slices.Contains(guard.Nodes, slot.Node) })
	})
}

func (a *jobAction) move() move { return move{job: a.job, seen: a.seen, to: a.want.Placement} }

// begins reports whether a running job is to be told to stop.
func (ms *moves) begins(m move, now time.Time) bool {
	return m.seen != nil && m.seen.State == cluster.Running && !m.to.IsZero() && !occupancy.Together(m.to, m.seen.Placement) &&
		m.seen.Movable && m.job.Record.Reports(jobrecord.Running) && ms.view.Rules.WhyFixed(m.job, now) == "" && !ms.rival
}

// guarded reports whether Slurm shows the job's guard on the nodes that it is heading for.
func (ms *moves) guarded(m move, now time.Time) bool {
	return slices.ContainsFunc(ms.site.Guards(), func(g site.Guard) bool {
		return g.Name == m.job.Record.Lease.Move.Guard && slices.Equal(g.Nodes, record.NodeNames(m.to)) && g.End.Sub(now) > guardMargin/4
	})
}

// partition is the one in which the job would start on its new nodes; "" if it may not go there.
func (ms *moves) partition(m move, now time.Time) string {
	if !meets(m.to, ms.view.Rules.Request(m.job, now), ms.site) {
		return ""
	}
	return ms.view.Rules.Range(m.job.Record, now).PartitionOf(record.NodeNames(m.to))
}

// obstacle says why a move must not begin after all, as the queue stands now; "" if it may.
func (ms *moves) obstacle(m move, now time.Time) string {
	partition := ms.partition(m, now)
	if partition == "" {
		return "it may not run on those nodes"
	}
	_, tier := ms.site.HighestTier(partition)
	for _, slot := range m.to.Slots {
		at, planned := ms.view.PlannedAt[slot.Node]
		if planned && (m.seen.TimeLeft == 0 || now.Add(m.seen.TimeLeft+time.Minute).After(at)) {
			return "Slurm is clearing " + slot.Node + " for a waiting job"
		}
		if ms.namedFromAbove(slot.Node, tier) {
			return "a job of a higher tier waits for " + slot.Node
		}
		if p := (pool{slot.Node, m.to.GPUType}); ms.inflow[p] > 0 && ms.awaited(p) {
			return "a waiting job could start on " + slot.Node
		}
	}
	return ""
}

// namedFromAbove reports whether a waiting job above a tier requires a node.
// Slurm then starts no lower job there, whatever is reserved.
func (ms *moves) namedFromAbove(node string, tier int) bool {
	return slices.ContainsFunc(ms.view.Outside, func(job cluster.OutsideJob) bool {
		return job.Tier > tier && slices.ContainsFunc(job.Needs, func(need cluster.Need) bool { return slices.Contains(need.Required, node) })
	})
}

// awaited reports whether the idle GPUs of one node are enough for a waiting
// job, which Slurm may have had no time to start before the guard went up.
func (ms *moves) awaited(p pool) bool {
	idle := ms.view.Occupancy.FreeGPUs(p.node, p.gpuType)
	return slices.ContainsFunc(ms.view.Outside, func(job cluster.OutsideJob) bool {
		if job.State != cluster.Waiting || len(job.Needs) != 1 {
			return false
		}
		need, total := job.Needs[0], 0
		for _, count := range need.GPUs {
			total += count
		}
		return total <= idle && total == need.GPUs[""]+need.GPUs[p.gpuType] && need.MinNodes <= 1 &&
			(need.Nodes == nil || need.Nodes[p.node]) && !slices.ContainsFunc(need.Required, func(name string) bool { return name != p.node })
	})
}
