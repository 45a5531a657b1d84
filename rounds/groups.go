package rounds

import (
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A Group is a vertex of a tree whose members are due GPUs together, such as an
// account. A job's credit ends with the job, and the small errors of many jobs
// add up, so Credit also keeps each group's total on course.
type Group struct {
	// Parent is empty at the top of the tree, and else comes earlier in the list.
	Name, Parent string
	// Jobs are those that belong to no group further down.
	Jobs []cluster.JobID
	// Due is the GPUs that the group would get if all jobs could be stopped. It
	// counts as far as fixed jobs, which have no shares, hold the cluster.
	Due float64
}

type group struct {
	parent *group
	depth  int
	due    float64
	// quotas are indexed by GPU type.
	quotas []quota
	// These sum over its jobs: their number, their strides and the GPUs of the fixed ones.
	jobs, strides, fixed float64
	largest              float64
}

// A quota is a group's account on one GPU type.
type quota struct {
	// credit is the GPU seconds that the group had less than its part of what its parent had.
	credit float64
	// These count GPUs: those to hold on average, those held, and those of the bids seen so far.
	target, held, ranked float64
}

// SetGroups replaces the tree of groups. One that keeps its name keeps its credit.
func (p *Planner) SetGroups(groups []Group) {
	if len(groups) == 0 && len(p.groups) == 0 {
		return
	}
	for _, j := range p.jobs {
		j.group = nil
	}
	old, top := p.groups, &group{}
	p.groups, p.deepest = map[string]*group{}, 0
	near := 0
	for _, given := range groups {
		g := &group{parent: top, due: given.Due}
		if parent := p.groups[given.Parent]; parent != nil {
			g.parent = parent
		} else {
			top.due += g.due
		}
		if before := old[given.Name]; before != nil {
			g.quotas = before.quotas
		}
		g.depth = g.parent.depth + 1
		p.groups[given.Name], p.deepest = g, max(p.deepest, g.depth)
		for _, id := range given.Jobs {
			if j := p.lookUp(id, &near); j != nil {
				j.group = g
			}
		}
	}
	p.top = top
}

// tallyGroups sums the present shares and seats up the tree.
func (p *Planner) tallyGroups() {
	all := append(slices.Collect(maps.Values(p.groups)), p.top)
	for _, g := range all {
		g.jobs, g.strides, g.fixed, g.largest = 0, 0, 0, 0
		g.quotas = append(g.quotas, make([]quota, len(p.types.names)-len(g.quotas))...)
		for t := range g.quotas {
			g.quotas[t] = quota{credit: g.quotas[t].credit}
		}
	}
	for _, j := range p.jobs {
		for g := j.group; g != nil; g = g.parent {
			g.count(j)
		}
	}
	fixed := min(p.top.fixed/max(p.top.due, 1), 1)
	for _, g := range all {
		for t := range g.quotas {
			part := float64(p.board.root().spans[t].size) / float64(max(p.board.gpus, 1))
			g.quotas[t].target = fixed*g.due*part + (1-fixed)*g.quotas[t].target
		}
	}
}

func (g *group) count(j *job) {
	gpus := float64(j.standing.GPUs)
	g.jobs, g.strides, g.largest = g.jobs+1, g.strides+j.stride, max(g.largest, gpus)
	if s := j.seat; s != nil && s.gpuType >= 0 {
		g.quotas[s.gpuType].held += gpus / float64(len(s.members))
		if j.standing.Holding {
			g.quotas[s.gpuType].target += gpus
			g.fixed += gpus
			return
		}
	}
	for t := range j.options {
		accounts := &j.options[t].accounts
		g.quotas[t].target += gpus * (accounts[alone].share + accounts[paired].share/2)
	}
}

// payback returns the seconds within which a group's credit is paid off. One
// restart mends an error that all its jobs share, so it is worth making sooner.
func (g *group) payback() float64 { return g.strides / g.jobs / math.Sqrt(g.jobs) }

// accrueGroups adds to each group's credit by the last plan, so that a job's
// last seconds count too. Siblings gain what others lose, so GPUs that stand
// idle for all of them tip no balance.
func (p *Planner) accrueGroups(seconds float64) {
	if len(p.groups) == 0 {
		return
	}
	p.tallyGroups()
	for _, g := range p.groups {
		for t := range g.quotas {
			if q, whole := &g.quotas[t], &g.parent.quotas[t]; whole.target > 0 && g.jobs > 0 {
				bound := max(q.target, g.largest) * g.strides / g.jobs
				q.credit += (q.target/whole.target*whole.held - q.held) * seconds
				q.credit = min(max(q.credit, -bound), bound)
			}
		}
	}
}

// leeway, in GPUs, lets a holder stay beyond its group's quota and keeps a
// rival short of it, so that a quota near a half does not flip each round.
const leeway = 0.25

// rankByGroup moves behind all others the bids that would take a group past its
// quota: its target, and enough to pay off its credit soon. The
// levels go from the bottom up, so the top counts most.
func (p *Planner) rankByGroup(bids []bid) {
	if len(p.groups) == 0 {
		return
	}
	p.tallyGroups()
	var behind []bid
	for depth := p.deepest; depth > 0; depth-- {
		for _, j := range p.jobs {
			j.turn.inQuota = false
			if g, s := j.group.at(depth), j.seat; g != nil && s != nil && !s.open && s.gpuType >= 0 {
				g.quotas[s.gpuType].ranked += float64(j.standing.GPUs) / float64(len(s.members))
			}
		}
		ahead := bids[:0]
		behind = behind[:0]
		for _, b := range bids {
			if b.fitsQuota(depth, p.options.Round.Seconds()) {
				ahead = append(ahead, b)
			} else {
				behind = append(behind, b)
			}
		}
		copy(bids[len(ahead):], behind)
	}
}

// fitsQuota counts a bid against its groups at one depth, and reports whether
// half of it fits. A job that has such a bid keeps only its bid to stay beside it.
func (b *bid) fitsQuota(depth int, round float64) bool {
	if slices.ContainsFunc(b.jobs(), func(j *job) bool { return j.turn.inQuota }) {
		return b.seat != nil || b.members[0].Request.Interactive
	}
	fits := true
	for _, j := range b.jobs() {
		if g := j.group.at(depth); g != nil {
			q, gpus := &g.quotas[b.gpuType], float64(j.standing.GPUs)/float64(len(b.jobs()))
			room := q.target + q.credit/max(g.payback(), round) - q.ranked - leeway
			if b.seat != nil {
				room += 2 * leeway
			}
			fits = fits && (room >= gpus/2 || j.Request.Interactive)
			q.ranked += gpus
		}
	}
	for _, j := range b.jobs() {
		j.turn.inQuota = fits
	}
	return fits
}

// at returns the group's ancestor at a depth, or nil if it lies higher or is nil.
func (g *group) at(depth int) *group {
	for g != nil && g.depth > depth {
		g = g.parent
	}
	if g == nil || g.depth < depth {
		return nil
	}
	return g
}
