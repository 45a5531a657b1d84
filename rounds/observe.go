package rounds

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/clearing"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// News is what a snapshot brought.
type News struct {
	// RoundEnded is set if a round has ended since the last plan.
	RoundEnded bool
	// Changed is set if the policy's problem has: the jobs, their Standing or the nodes.
	Changed bool
}

// Observe takes in a snapshot. The planner reads it until the next Observe.
func (p *Planner) Observe(snapshot cluster.Snapshot) News {
	p.snapshot, p.roll = snapshot, nil
	p.view.widen(p.queue.jobs)
	seconds := p.clock.advance(snapshot.Time)
	p.restored.expire(snapshot.Time)
	p.groups.accrue(&p.queue, snapshot.Jobs, p.nodes, seconds)
	cameOrWent, reordered := p.queue.match(snapshot.Jobs)

	if p.options.Mode == cluster.Cooperative {
		p.clearer = clearing.Clearer{} // Slurm clears nodes by itself
	} else {
		p.clearer.Observe(clearing.Tick{
			Snapshot: snapshot, Round: p.clock.round, RoundEnded: p.clock.atRoundEnd,
			StoppableAt: func(i int) time.Time { return leavesBy(p.queue.jobs[i], &p.clock) },
			Eligible:    func(i int) bool { return p.queue.jobs[i].couldQueue() },
		})
	}
	before, layout := p.nodes, placement.Cluster{Nodes: withClosed(snapshot.Nodes, p.clearer.KeptFree()), Switches: snapshot.Switches}
	if p.options.Mode != cluster.Cooperative {
		layout.Tenants = tenantsOf(&snapshot)
	}
	relaid := !before.Matches(layout)
	if relaid {
		p.nodes = placement.NewMap(layout, before.Types())
	}

	changed, moved := p.observeJobs(p.queue.jobs, seconds, relaid || p.readvise)
	changed = changed || cameOrWent || p.readvise || relaid && !sameSizes(before, p.nodes)
	p.stale = p.stale || changed || moved || reordered || relaid
	p.stale = p.observeRanks(relaid) || p.stale
	if p.options.resizes() && p.observeContests() {
		p.stale, changed = true, true
	}
	p.readvise = false
	return News{RoundEnded: p.clock.atRoundEnd, Changed: changed}
}

// observeJobs brings each job's options, claims, standing and credit up to date.
// It reports whether a standing has changed, and whether a state or a claim has.
func (p *Planner) observeJobs(jobs []*job, seconds float64, readvise bool) (changed, moved bool) {
	fixedCap := p.options.fixedCap(p.nodes.GPUs())
	handOvers := handOvers{clock: &p.clock, types: p.nodes.Types(), byID: p.queue.byID}
	accrual := newAccrual(&p.clock, p.mechanism, seconds)
	resizes := p.options.resizes()
	p.shapes.Begin(len(p.queue.jobs))
	p.claimants, p.census = p.claimants[:0], census{}
	for _, j := range jobs {
		saved := p.restored.take(j)
		if saved != nil {
			j.lastMovable = saved.LastMovable
		}
		edited := j.noteEdits(p.shapes.Of(j.seen, j.shape))
		if edited = j.noteSizes(&p.shapes, resizes && !j.isFixed(&p.clock)) || edited; edited || readvise {
			changed = j.advise(p.nodes, p.advisor, p.mechanism, p.options.Agnostic) || edited || changed
		}
		if saved != nil && p.options.Mode != cluster.Cooperative {
			j.resumeHandOver(saved, p.nodes.Types(), &p.clock)
			p.cycle.reserved.restore(j, saved.Reserved, p.nodes.Types())
		}
		if moved = handOvers.follow(j) || moved; saved != nil {
			j.restore(saved, p.nodes.Types())
			changed = j.judge(&p.clock, fixedCap) || changed
			accrual.catchUp(j, saved.At, resizes)
		}
		p.census.count(j)
		changed = j.judge(&p.clock, fixedCap) || changed
		if accrual.book(j); resizes && !j.arrived {
			accrual.addLag(j, j.held())
		}
		if j.arrived = false; j.claim != nil || j.leaving != nil {
			p.claimants = append(p.claimants, j)
		}
	}
	accrual.bookPairs(p.pairs)
	moved = followVictims(p.claimants, &p.queue, p.snapshot.Outside) || moved
	for _, j := range handOvers.takeBackMisses(p.claimants, seconds) {
		changed, moved = j.judge(&p.clock, fixedCap) || changed, true
	}
	for _, j := range p.claimants {
		j.claim.locate(p.nodes)
		j.leaving.locate(p.nodes)
	}
	return changed, moved
}

// observeRanks takes in the outside queue and the priorities, and reports whether the last plan is outdated
// by them. Priorities grow with age all the time, which matters only if it changes who is ahead.
func (p *Planner) observeRanks(relaid bool) (changed bool) {
	before := p.order
	p.order = orderingOf(&p.options, &p.snapshot)
	if p.options.Mode == cluster.Cooperative {
		p.rivals = rivals{}
	} else {
		changed = p.rivals.observe(&p.snapshot, p.nodes, p.gatherers(), relaid)
	}
	if changed || len(p.rivals.list) > 0 || p.readvise {
		for _, j := range p.queue.jobs {
			was := j.rivalsAhead
			j.rivalsAhead = p.rivals.countAhead(j)
			changed = changed || j.rivalsAhead != was
		}
	}
	// With rivals, the ranks also say who stands by.
	return changed || p.order != before || p.census.reranked && (p.stale || len(p.rivals.list) > 0 || !p.cycle.draft.lines.holds(p.order))
}

// observeContests reports whether the outside queue has changed the sizes that any job may have.
func (p *Planner) observeContests() (changed bool) {
	for _, j := range p.queue.jobs {
		if j.sizing.resizable && j.noteContest(&p.rivals, p.nodes) {
			j.advise(p.nodes, p.advisor, p.mechanism, p.options.Agnostic)
			j.judge(&p.clock, p.options.fixedCap(p.nodes.GPUs()))
			changed = true
		}
	}
	return changed
}

// gatherers returns the jobs that no backfill reservation can keep their place in Slurm's order, as outside jobs
// are in their way. They stand by, and count as rivals, so that Slurm keeps it.
func (p *Planner) gatherers() (jobs []*job) {
	if !p.census.crowdedOut {
		return nil
	}
	for _, j := range p.queue.jobs {
		ordered := p.order == asSlurm && p.order.covers(j) || j.rank.Tier > p.census.lowestTier
		if j.gathers() && ordered && j.mayStandBy(&p.clock) && (!j.standing.Fixed || p.options.MaxFixedShare >= 1) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// leavesBy returns when a job that has GPUs can be made to leave them. One
// that is new there, or whose wrapper has yet to report, is given a round.
func leavesBy(j *job, now *clock) time.Time {
	switch {
	case j.leaving != nil || j.seen.State == cluster.Stopping:
		return now.now
	case !j.claim.isAt(j.seen.Placement) || slices.ContainsFunc(j.claim.members, func(m *job) bool { return !m.seen.Movable }):
		return now.now.Add(now.round)
	}
	return j.claim.stoppableAt(now)
}

// withClosed returns the nodes with some more of them closed, each for its reason.
func withClosed(nodes []cluster.Node, reasons map[string]string) []cluster.Node {
	if len(reasons) == 0 {
		return nodes
	}
	nodes = slices.Clone(nodes)
	for i := range nodes {
		nodes[i].Closed = cmp.Or(nodes[i].Closed, reasons[nodes[i].Name])
	}
	return nodes
}

// sameSizes reports whether two maps offer the same number of GPUs of each type.
func sameSizes(a, b *placement.Map) bool {
	if len(a.Types()) != len(b.Types()) {
		return false
	}
	for t := range a.Types() {
		if a.Size(t) != b.Size(t) || a.Leased(t) != b.Leased(t) {
			return false
		}
	}
	return true
}
