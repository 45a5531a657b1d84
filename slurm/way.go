package slurm

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/feature"
)

// Gavel refills each GPU as it comes free, so a job that is left to Slurm could
// wait for ever. Once one has waited a while, Gavel makes way for it: enough
// nodes take no new work, and are cleared when only movable jobs remain.

const (
	// wayAfter is how many rounds such a job waits first, and wayRounds how many
	// the nodes then stay closed. Both double with each failed try, up to maxDoublings.
	wayAfter, wayRounds, maxDoublings = 3, 10, 6
	// backfillPatience covers three passes of the backfill scheduler, which alone
	// starts heterogeneous jobs.
	backfillPatience = 90 * time.Second
)

// way is the nodes that are kept free for one job.
type way struct {
	job   *job
	nodes map[string]bool
	until time.Time
	// cleared is when the movable jobs were told to leave.
	cleared time.Time
	// last is when the way before ended.
	last time.Time
}

func (w *way) reason() string { return "kept free for job " + w.job.label + ", which is left to Slurm" }

// evicts reports whether a job must leave its placement.
func (w *way) evicts(p cluster.Placement) bool {
	return !w.cleared.IsZero() && slices.ContainsFunc(p.Slots, func(slot cluster.Slot) bool { return w.nodes[slot.Node] })
}

// starves reports whether a job that is left to Slurm lacks nothing but GPUs.
func (j *job) starves(now time.Time) bool {
	return !j.gone && j.record != nil && j.inScope && j.aside != "" && j.pending() && !j.held() && !j.depends() &&
		!j.raw.EligibleTime.Time().After(now) && !isLimit(j.raw.StateReason)
}

// makeWay adds the nodes that are kept free to those that are closed.
func (c *Cluster) makeWay(now time.Time, closed map[string]string) {
	w, round := &c.way, c.options.Round
	if w.job != nil && (!w.job.starves(now) || now.After(w.until)) {
		w.job.starvingSince, w.job.tries = now, min(w.job.tries+1, maxDoublings)
		*w = way{last: now}
	}
	for _, j := range c.queue.order {
		switch {
		case !j.starves(now):
			j.starvingSince = time.Time{}
		case j.starvingSince.IsZero():
			j.starvingSince = now
		case w.job == nil && now.Sub(w.last) >= wayAfter*round && now.Sub(j.starvingSince) >= wayAfter*round<<j.tries:
			if nodes := c.nodesFor(j, now); nodes != nil {
				*w = way{job: j, nodes: nodes, until: now.Add(max(wayRounds*round, backfillPatience) << j.tries)}
			}
			j.starvingSince = now
		}
	}
	blocked := false
	for name := range w.nodes {
		closed[name] = w.reason()
		blocked = blocked || c.ledger.nodes[name] != nil && c.ledger.unmovable(name) > 0
	}
	if w.job != nil && !blocked && w.cleared.IsZero() {
		w.cleared, w.until = now, now.Add(round+backfillPatience)
	}
}

// nodesFor picks whole nodes for a job and its fellow components, those that
// are easiest to clear first. It returns nil if the cluster has too few.
func (c *Cluster) nodesFor(j *job, now time.Time) map[string]bool {
	picked := map[string]bool{}
	for _, part := range c.queue.order {
		fellow := part.record != nil && part.inScope && j.raw.HetJobID.Int() != 0 && part.raw.HetJobID == j.raw.HetJobID
		if part != j && !fellow {
			continue
		}
		p, required := part.demand.place, sortedHosts(part.asked.Nodes)
		if _, err := feature.Parse(p.features); err != nil {
			p.features = ""
		}
		allowed := c.site.allowed(c.site.reachOf(p, now, time.Duration(part.timeLeft())*time.Second))
		candidates := slices.DeleteFunc(slices.Clone(c.site.nodes), func(n *node) bool { return !allowed[n.Name] || picked[n.Name] || n.closed() != "" })
		// A failed try may have lacked CPUs, memory or features, so each takes a node more.
		need, nodes := leastGPUs(&part.raw, part.asked, part.demand.minNodes), min(part.demand.minNodes+j.tries, max(len(candidates)/2, part.demand.minNodes))
		slices.SortStableFunc(candidates, func(a, b *node) int {
			return cmp.Or(cmp.Compare(slices.Index(required, b.Name), slices.Index(required, a.Name)),
				cmp.Compare(c.ledger.unmovable(a.Name), c.ledger.unmovable(b.Name)), cmp.Compare(total(b.gpus), total(a.gpus)))
		})
		for _, n := range candidates {
			if cover(need, n) || total(need) == 0 && nodes > 0 {
				picked[n.Name], nodes = true, nodes-1
			}
		}
		if total(need) > 0 || nodes > 0 {
			return nil
		}
	}
	return picked
}

// cover takes a node's GPUs off a need, and reports whether any were of use.
func cover(need map[string]int, n *node) bool {
	before := total(need)
	for gpuType, count := range n.gpus {
		typed := min(count, need[gpuType])
		need[gpuType] -= typed
		need[""] -= min(count-typed, need[""])
	}
	return total(need) < before
}

// unmovable counts the GPUs of a node that Gavel cannot set free.
func (l *ledger) unmovable(name string) int {
	t := l.nodes[name]
	count := total(t.taken) + total(t.starting.gpus)
	for _, j := range t.jobs {
		if v := l.views[j]; v.Movable && v.Request.Exclusive {
			return 0
		} else if v.Movable || v.State != cluster.Running {
			count -= v.Request.GPUs / len(v.Placement.Slots)
		}
	}
	return max(count, 0)
}
