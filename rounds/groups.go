package rounds

import "github.com/gavel-slurm/gavel-slurm/cluster"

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
	// credit is the GPU seconds that the group had less than its part of what its parent had.
	credit float64
	tally
}

// A tally sums over the jobs of a group.
type tally struct {
	// allotted, held and fixed count GPUs; ranked those of the bids seen so far.
	allotted, held, fixed, ranked float64
	jobs, strides, largest        float64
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
			g.credit = before.credit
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

// tallyGroups sums the present shares and holdings up the tree.
func (p *Planner) tallyGroups() {
	p.top.tally = tally{}
	for _, g := range p.groups {
		g.tally = tally{}
	}
	for _, j := range p.jobs {
		gpus := float64(j.standing.GPUs)
		var own tally
		if s := j.seat; s != nil {
			own.held = gpus / float64(len(s.members))
		}
		if j.standing.Holding {
			own.allotted, own.fixed = gpus, gpus
		} else {
			for _, o := range j.options {
				own.allotted += gpus * (o.accounts[alone].share + o.accounts[paired].share/2)
			}
		}
		for g := j.group; g != nil; g = g.parent {
			g.allotted, g.held, g.fixed = g.allotted+own.allotted, g.held+own.held, g.fixed+own.fixed
			g.jobs, g.strides, g.largest = g.jobs+1, g.strides+j.stride, max(g.largest, gpus)
		}
	}
}

// target returns the GPUs that a group should hold on average.
func (p *Planner) target(g *group) float64 {
	fixed := min(p.top.fixed/max(p.top.due, 1), 1)
	return fixed*g.due + (1-fixed)*g.allotted
}

// accrueGroups adds to each group's credit by the last plan, so that a job's
// last seconds count too. Siblings gain what others lose, so GPUs that stand
// idle for all of them tip no balance.
func (p *Planner) accrueGroups(seconds float64) {
	if len(p.groups) == 0 {
		return
	}
	p.tallyGroups()
	for _, g := range p.groups {
		if whole := p.target(g.parent); whole > 0 && g.jobs > 0 {
			bound := max(p.target(g), g.largest) * g.strides / g.jobs
			g.credit += (p.target(g)/whole*g.parent.held - g.held) * seconds
			g.credit = min(max(g.credit, -bound), bound)
		}
	}
}

// leeway, in GPUs, lets a holder stay beyond its group's quota and keeps a
// rival short of it, so that a quota near a whole number does not flip each round.
const leeway = 0.25

// rankByGroup moves behind all others the bids of jobs that would take their
// group past its quota: its target, and enough to pay off its credit within a
// stride. The levels go from the bottom up, so the top counts most.
func (p *Planner) rankByGroup(bids []bid) {
	var behind []bid
	for depth := p.deepest; depth > 0; depth-- {
		p.tallyGroups()
		for _, j := range p.jobs {
			j.turn.counts, j.turn.beyond = false, false
			if g := j.group.at(depth); g != nil && j.seat != nil && !j.seat.open {
				g.ranked += float64(j.standing.GPUs) / float64(len(j.seat.members))
			}
		}
		ahead := bids[:0]
		behind = behind[:0]
		for _, b := range bids {
			if p.beyondQuota(&b, depth) {
				behind = append(behind, b)
			} else {
				ahead = append(ahead, b)
			}
		}
		copy(bids[len(ahead):], behind)
	}
}

// beyondQuota counts each job at its best bid, and judges all its bids alike.
func (p *Planner) beyondQuota(b *bid, depth int) (beyond bool) {
	for _, j := range b.jobs() {
		if g := j.group.at(depth); g != nil && !j.turn.counts {
			gpus := float64(j.standing.GPUs) / float64(len(b.jobs()))
			quota := p.target(g) + g.credit/(g.strides/g.jobs) - leeway
			if j.seat != nil {
				quota += 2 * leeway
			}
			j.turn.counts, j.turn.beyond = true, g.ranked+gpus/2 > quota && !j.Request.Interactive
			g.ranked += gpus
		}
		beyond = beyond || j.turn.beyond
	}
	return beyond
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
