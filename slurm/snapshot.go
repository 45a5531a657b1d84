package slurm

import (
	"cmp"
	"context"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Snapshot reads the cluster. It writes nothing, and its work is bounded: after
// a flood of submissions, the new jobs appear over several calls. After an
// error, Enact does nothing until a Snapshot succeeds.
func (c *Cluster) Snapshot(ctx context.Context) (cluster.Snapshot, error) {
	c.ledger = nil
	budget := callBudget
	if c.site.byName == nil {
		budget = firstBudget
	}
	if err := c.survey(ctx); err != nil {
		return cluster.Snapshot{}, err
	}
	if err := c.refresh(ctx, budget); err != nil {
		return cluster.Snapshot{}, err
	}
	// The nodes come last, so that they are never older than a job's start or end.
	if err := c.readNodes(ctx, c.queue.moved); err != nil {
		return cluster.Snapshot{}, err
	}
	c.queue.moved = false
	return c.assemble(), nil
}

// survey lists the jobs, and reads what is needed to make sense of one.
func (c *Cluster) survey(ctx context.Context) error {
	if err := c.poll(ctx); err != nil || len(c.options.Partitions) == 0 {
		return err
	}
	if err := c.readTree(ctx); err != nil {
		return err
	}
	c.readUnserved(ctx)
	return c.readRules(ctx)
}

// assemble makes a Snapshot, and the ledger that goes with it, of what has been read.
func (c *Cluster) assemble() cluster.Snapshot {
	now := c.now()
	c.limits.expire(now)
	jobs := slices.DeleteFunc(slices.Clone(c.queue.order), func(j *job) bool { return j.gone || !c.manages(j) })
	slices.SortStableFunc(jobs, func(a, b *job) int { return cmp.Compare(a.submitted(), b.submitted()) })

	views := make([]cluster.Job, 0, len(jobs))
	viewOf := make(map[*job]*cluster.Job, len(jobs))
	jobs = slices.DeleteFunc(jobs, func(j *job) bool {
		view, ok := c.view(j, now)
		if ok {
			views = append(views, view)
			viewOf[j] = &views[len(views)-1]
			c.tree.adopt(view.Account)
		}
		return !ok
	})
	c.ledger = newLedger(&c.site, viewOf)
	for array, tasks := range tasksByArray(jobs) {
		throttle(tasks, viewOf)
		// A task that someone has held or paused must not stall the rest.
		c.ledger.split[array] = len(slices.DeleteFunc(tasks, func(j *job) bool { return j.report.Paused || j.held() && !j.heldByUs() }))
	}
	closed := c.site.reservedForOthers(jobs, now)
	placed := slices.DeleteFunc(jobs, func(j *job) bool { return viewOf[j].Placement.IsZero() })
	matchPartners(placed, viewOf)
	c.ledger.enter(placed)
	return cluster.Snapshot{Time: now, Nodes: c.ledger.offers(closed), Jobs: views, Outside: c.outside(viewOf, now), Accounts: c.tree.accounts, Switches: c.site.switches}
}

// manages reports whether a job belongs in the Snapshot. One that was left to
// Slurm does once it runs, so that it counts against its owner's share.
func (c *Cluster) manages(j *job) bool {
	if j.record == nil || !j.inScope {
		return false
	}
	if !j.pending() {
		j.aside = cmp.Or(j.unfit, j.aside)
		return true
	}
	switch j.demand.spread = j.profile().Spread; {
	case j.unfit != "":
		j.aside = j.unfit
	case j.misses >= maxMisses:
		j.aside = "Slurm would not start it where Gavel placed it"
	case c.site.fit(j.demand).types == nil:
		j.aside = "its GPUs do not fit on nodes of one type, split evenly"
	default:
		j.aside = ""
	}
	return j.aside == ""
}

// LeftAlone lists the waiting GPU jobs of the managed partitions that Slurm
// schedules by itself, as of the last Snapshot.
func (c *Cluster) LeftAlone() []Listed {
	var list []Listed
	for _, j := range c.queue.order {
		if !j.gone && j.record != nil && j.inScope && j.aside != "" && (j.pending() || j.placement.IsZero()) {
			list = append(list, j.listed(j.aside))
		}
	}
	return list
}
