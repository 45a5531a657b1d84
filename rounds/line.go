package rounds

import (
	"cmp"
	"iter"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A line is waiting jobs in an order that credit cannot change. No job passes
// one that is ahead of it and could use the same GPUs, except by backfill.
type line struct {
	kind lineKind
	// jobs is empty if they all tie. Each has its level in jobCycle.levels.
	jobs  []*job
	lanes []*lane
}

type lineKind int

const (
	// byTier holds all waiting jobs, and byPriority those that have not run yet.
	byTier lineKind = iota
	byPriority
	lineKinds
)

// A lane is the jobs of a line that could use the same pools.
type lane struct {
	region *placement.Region
	jobs   []*job
	// unserved is the first of them that may still lack GPUs, and hopeful the first that is not stuck either.
	unserved, hopeful int
	// floor is scratch space for holdBack.
	floor int
}

// An ordering says how far Slurm's priorities order the jobs that have not run yet.
type ordering int

const (
	unordered ordering = iota
	// tiesOpen leaves equal priorities to the policy. It holds where the site
	// has no weights, so that they differ only by --nice and the like.
	tiesOpen
	asSlurm
)

func orderingOf(options *Options, snapshot *cluster.Snapshot) ordering {
	switch {
	case !options.SlurmOrder:
		return unordered
	case snapshot.Multifactor.Total > 0:
		return asSlurm
	}
	return tiesOpen
}

// covers reports whether a waiting job is subject to the ordering. A fixed job
// begins anew each time, so a requeue does not take it past the others.
func (o ordering) covers(j *job) bool {
	return o != unordered && (j.seen.Run == 0 || j.standing.Fixed) && (o == asSlurm || !j.interactive())
}

func (o ordering) compare(a, b turn) int {
	if o == asSlurm {
		return a.compare(b)
	}
	return cmp.Or(compareTiers(a, b), cmp.Compare(b.rank.Priority, a.rank.Priority))
}

func compareTiers(a, b turn) int { return cmp.Compare(b.rank.Tier, a.rank.Tier) }

// lines are those of one cycle.
type lines struct {
	of    [lineKinds]line
	nodes *placement.Map
	// census is over all jobs, waiting or not.
	census census
}

// form lines up the waiting jobs. One that the cap on fixed jobs keeps out holds up nobody.
func (ls *lines) form(jobs []*job, c census, order ordering, d *draft) {
	ls.nodes, ls.census = d.nodes, c
	tiers, fresh := ls.of[byTier].jobs[:0], ls.of[byPriority].jobs[:0]
	if priorities := order == asSlurm || order == tiesOpen && c.lowestPriority < c.highestPriority; priorities || ls.census.tiered() {
		for _, j := range jobs {
			if j.claim != nil || !j.eligible() || !d.fixed.covers(j) {
				continue
			}
			if ls.census.tiered() {
				tiers = append(tiers, j)
			}
			if priorities && order.covers(j) {
				fresh = append(fresh, j)
			}
		}
	}
	ls.of = [lineKinds]line{newLine(byTier, tiers, compareTiers, d.nodes), newLine(byPriority, fresh, order.compare, d.nodes)}
}

func newLine(kind lineKind, jobs []*job, compare func(a, b turn) int, nodes *placement.Map) line {
	slices.SortFunc(jobs, func(a, b *job) int { return cmp.Or(compare(a.turn(), b.turn()), cmp.Compare(a.order, b.order)) })
	if len(jobs) == 0 || compare(jobs[0].turn(), jobs[len(jobs)-1].turn()) == 0 {
		return line{kind: kind, jobs: jobs[:0]}
	}
	l, level, lanes := line{kind: kind, jobs: jobs}, 1, map[*placement.Region]*lane{}
	for i, j := range jobs {
		if i > 0 && compare(jobs[i-1].turn(), j.turn()) != 0 {
			level++
		}
		region := j.region(nodes)
		if lanes[region] == nil {
			lanes[region] = &lane{region: region}
			l.lanes = append(l.lanes, lanes[region])
		}
		j.cycle.levels[kind], lanes[region].jobs = level, append(lanes[region].jobs, j)
	}
	return l
}

// ahead reports whether a comes before b in a line, or by its tier.
func ahead(a, b *job) bool {
	level := a.cycle.levels[byPriority]
	return a.rank.Tier > b.rank.Tier || level > 0 && level < b.cycle.levels[byPriority]
}

// leads reports whether any job is behind this one in a line.
func (ls *lines) leads(j *job) bool {
	return slices.ContainsFunc(ls.of[:], func(l line) bool {
		level := j.cycle.levels[l.kind]
		return level > 0 && level < l.jobs[len(l.jobs)-1].cycle.levels[l.kind]
	})
}

// rewind must come between two steps that differ in who counts as served.
func (ls *lines) rewind() {
	for _, l := range ls.of {
		for _, lane := range l.lanes {
			lane.unserved, lane.hopeful = 0, 0
		}
	}
}

// regionsAhead yields, for a line, the regions of the jobs that are not served and come before this one
// for GPUs of a type. Those that are stuck do not count; that function may be nil.
func (ls *lines) regionsAhead(kind lineKind, j *job, gpuType int, served, stuck func(*job) bool) iter.Seq[*placement.Region] {
	return func(yield func(*placement.Region) bool) {
		level := j.cycle.levels[kind]
		for i := 0; level > 1 && i < len(ls.of[kind].lanes); i++ {
			lane := ls.of[kind].lanes[i]
			first := lane.first(served, stuck)
			if first != nil && first.cycle.levels[kind] < level && lane.region.MeetsOn(j.region(ls.nodes), gpuType) && !yield(lane.region) {
				return
			}
		}
	}
}

// first returns the first job that is neither served nor stuck, or nil.
func (l *lane) first(served, stuck func(*job) bool) *job {
	at := &l.unserved
	if stuck != nil {
		at = &l.hopeful
	}
	for ; *at < len(l.jobs); *at++ {
		if j := l.jobs[*at]; !served(j) && !j.cycle.capped && (stuck == nil || !stuck(j)) {
			return j
		}
	}
	return nil
}

// inTurn returns an applicant that also keeps off the pools of the jobs ahead of it that are not served,
// and reports whether that leaves it any. Jobs that can be stopped again still take turns
// while one is stuck, as a large one is that waits for fixed ones to end.
func (d *draft) inTurn(a applicant, served, stuck func(*job) bool) (_ applicant, ok bool) {
	for _, j := range a.members {
		if !j.seen.Movable {
			stuck = nil
		}
		for kind := range lineKinds {
			for region := range d.lines.regionsAhead(kind, j, a.offer.gpuType, served, stuck) {
				if j.region(d.nodes).WithinOn(region, a.offer.gpuType) {
					return a, false
				}
				a.search = d.gate.keepOff(a.search, region)
			}
		}
	}
	return a, true
}

// reorder puts the bids of higher tiers first, and none of a job before the best of a job that is ahead of it.
// Bids only ever move down within a tier, so no job gains by another's credit.
func (ls *lines) reorder(bids []bid) {
	if ls.census.tiered() {
		slices.SortStableFunc(bids, func(a, b bid) int { return cmp.Compare(b.tier(), a.tier()) })
	}
	l := &ls.of[byPriority]
	if len(l.jobs) == 0 {
		return
	}
	for _, j := range l.jobs {
		j.cycle.firstBid = len(bids)
	}
	for i := range slices.Backward(bids) {
		for _, j := range bids[i].jobs() {
			j.cycle.firstBid = i
		}
	}
	l.holdBack(ls.nodes)
	type held struct {
		bid                   bid
		from, position, level int
	}
	all := make([]held, len(bids))
	for i := range bids {
		h := held{bid: bids[i], from: i, position: i}
		for _, j := range bids[i].jobs() {
			if level := j.cycle.levels[byPriority]; level > 0 {
				h.position, h.level = max(h.position, j.cycle.firstBid), max(h.level, level)
			}
		}
		all[i] = h
	}
	slices.SortFunc(all, func(a, b held) int {
		return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.level, b.level), cmp.Compare(a.from, b.from))
	})
	for i := range all {
		bids[i] = all[i].bid
	}
}

// holdBack moves each job's firstBid down to that of any job ahead of it.
func (l *line) holdBack(nodes *placement.Map) {
	for from, to := 0, 0; from < len(l.jobs); from = to {
		for ; to < len(l.jobs) && l.jobs[to].cycle.levels[l.kind] == l.jobs[from].cycle.levels[l.kind]; to++ {
			j := l.jobs[to]
			for _, lane := range l.lanes {
				if lane.floor > j.cycle.firstBid && lane.region.Meets(j.region(nodes)) {
					j.cycle.firstBid = lane.floor
				}
			}
		}
		for _, j := range l.jobs[from:to] {
			lane := l.lanes[slices.IndexFunc(l.lanes, func(lane *lane) bool { return lane.region == j.region(nodes) })]
			lane.floor = max(lane.floor, j.cycle.firstBid)
		}
	}
}

// holds reports whether the line by priority, which must be of the same jobs, would still be formed as it was.
func (ls *lines) holds(order ordering) bool {
	jobs := ls.of[byPriority].jobs
	return order == asSlurm && slices.IsSortedFunc(jobs, func(a, b *job) int { return order.compare(a.turn(), b.turn()) })
}
