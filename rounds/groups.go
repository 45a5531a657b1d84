package rounds

import (
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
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

// A groupTree keeps the credit of groups.
type groupTree struct {
	byName map[string]*group
	// top is above them all, and deepest the depth of the lowest.
	top     *group
	deepest int
}

type group struct {
	parent *group
	depth  int
	due    float64
	// quotas are indexed by GPU type.
	quotas []quota
	// These sum over its jobs: their number, their strides, their minimum runs and the GPUs of the fixed ones.
	jobs, strides, minRuns, fixed float64
	largest                       float64
}

// A quota is a group's balance on one GPU type.
type quota struct {
	// credit is the GPU seconds that the group had less than its part of what its parent had.
	credit float64
	// These count GPUs: those to hold on average, those held, and those of the bids seen so far.
	target, held, ranked float64
}

// set replaces the groups. One that keeps its name keeps its credit.
func (t *groupTree) set(groups []Group, q *queue) {
	if len(groups) == 0 && len(t.byName) == 0 {
		return
	}
	for _, j := range q.jobs {
		j.group = nil
	}
	old, jobs := t.byName, cursor{queue: q}
	*t = groupTree{byName: map[string]*group{}, top: &group{}}
	for _, given := range groups {
		g := &group{parent: t.top, due: given.Due}
		if parent := t.byName[given.Parent]; parent != nil {
			g.parent = parent
		} else {
			t.top.due += g.due
		}
		if before := old[given.Name]; before != nil {
			g.quotas = before.quotas
		}
		g.depth = g.parent.depth + 1
		t.byName[given.Name], t.deepest = g, max(t.deepest, g.depth)
		for _, id := range given.Jobs {
			if j := jobs.seek(id); j != nil {
				j.group = g
			}
		}
	}
}

// credits returns each group's, by GPU type.
func (t *groupTree) credits(types placement.Types) map[string]map[string]float64 {
	credits := make(map[string]map[string]float64, len(t.byName))
	for name, g := range t.byName {
		credits[name] = map[string]float64{}
		for gpuType, q := range g.quotas {
			credits[name][types[gpuType]] = q.credit
		}
	}
	return credits
}

// restore takes the credits of the present groups out of some that were saved.
func (t *groupTree) restore(credits map[string]map[string]float64, types placement.Types) {
	for name, saved := range credits {
		if g := t.byName[name]; g != nil {
			g.quotas = make([]quota, len(types))
			for gpuType := range types {
				g.quotas[gpuType].credit = saved[types[gpuType]]
			}
			delete(credits, name)
		}
	}
}

// sum adds the present shares and claims up the tree.
func (t *groupTree) sum(jobs []*job, nodes *placement.Map) {
	all := append(slices.Collect(maps.Values(t.byName)), t.top)
	for _, g := range all {
		g.jobs, g.strides, g.minRuns, g.fixed, g.largest = 0, 0, 0, 0, 0
		g.quotas = append(g.quotas, make([]quota, len(nodes.Types())-len(g.quotas))...)
		for gpuType := range g.quotas {
			g.quotas[gpuType] = quota{credit: g.quotas[gpuType].credit}
		}
	}
	for _, j := range jobs {
		for g := j.group; g != nil; g = g.parent {
			g.add(j)
		}
	}
	fixed := min(t.top.fixed/max(t.top.due, 1), 1)
	for _, g := range all {
		for gpuType := range g.quotas {
			part := float64(nodes.Size(gpuType)) / float64(max(nodes.GPUs(), 1))
			g.quotas[gpuType].target = fixed*g.due*part + (1-fixed)*g.quotas[gpuType].target
		}
	}
}

func (g *group) add(j *job) {
	gpus := float64(j.standing.GPUs)
	g.jobs, g.strides, g.largest = g.jobs+1, g.strides+j.service.stride, max(g.largest, gpus)
	g.minRuns += j.minRun.fromStart.Seconds()
	if c := j.claim; c != nil && c.known() {
		q := &g.quotas[c.offer.gpuType]
		if q.held += gpus / float64(len(c.members)); j.standing.Holding {
			q.target += gpus
			g.fixed += gpus
			return
		}
	}
	for i := range j.options {
		o := &j.options[i]
		g.quotas[o.offer.gpuType].target += gpus * (o.balances[alone].share + o.balances[paired].share/2)
	}
}

// payback returns the seconds within which a group's credit is paid off. One
// restart mends an error that all its jobs share, so it is worth making sooner.
// But GPUs change hands for a minimum run at least. To pay faster than that would
// overpay, and then overpay the other way by more.
func (g *group) payback() float64 { return max(g.strides/math.Sqrt(g.jobs), g.minRuns) / g.jobs }

// accrue adds to each group's credit by the last plan, so that a job's last
// seconds count too. Siblings gain what others lose, so GPUs that stand idle
// for all of them, or are being handed over, tip no balance.
func (t *groupTree) accrue(jobs *queue, now []cluster.Job, nodes *placement.Map, seconds float64) {
	if len(t.byName) == 0 {
		return
	}
	t.sum(jobs.jobs, nodes)
	deductUnstarted(jobs, now)
	for _, g := range t.byName {
		for gpuType := range g.quotas {
			if q, whole := &g.quotas[gpuType], &g.parent.quotas[gpuType]; whole.target > 0 && g.jobs > 0 {
				// It covers a turn on all that the group holds, as after a cut of its shares, and stays until it is paid.
				bound := max(max(q.target, q.held, g.largest)*g.strides/g.jobs, math.Abs(q.credit))
				q.credit += (q.target/whole.target*whole.held - q.held) * seconds
				q.credit = min(max(q.credit, -bound), bound)
			}
		}
	}
}

// dropUnpayable ends the credit of a group that is due all its parent has of a type, and the debt of one
// that is due none. Its targets could not pay those, and new weights should not be made to.
func (t *groupTree) dropUnpayable() {
	const none = 0.01 // GPUs
	for _, g := range t.byName {
		for gpuType := range g.quotas {
			q, whole := &g.quotas[gpuType], &g.parent.quotas[gpuType]
			if q.credit > 0 && whole.target-q.target < none || q.credit < 0 && q.target < none {
				q.credit = 0
			}
		}
	}
}

// deductUnstarted takes off what groups hold the claims on which a snapshot shows that their jobs do not run yet.
func deductUnstarted(jobs *queue, now []cluster.Job) {
	for i := range now {
		seen, j := &now[i], jobs.byID[now[i].ID]
		if j == nil || j.claim == nil || !j.claim.known() || j.claim.taken || seen.State == cluster.Running && j.claim.isAt(seen.Placement) {
			continue
		}
		for g := j.group; g != nil; g = g.parent {
			g.quotas[j.claim.offer.gpuType].held -= float64(j.standing.GPUs) / float64(len(j.claim.members))
		}
	}
}

// leeway, in GPUs, lets a holder stay beyond its group's quota and keeps a
// rival short of it, so that a quota near a half does not flip each round.
const leeway = 0.25

// demoteOverQuota moves behind all others the bids that would take a group past
// its quota: its target, and enough to pay off its credit soon. The levels go
// from the bottom up, so the top counts most. The round is in seconds.
func (t *groupTree) demoteOverQuota(bids []bid, jobs []*job, nodes *placement.Map, round float64) {
	if len(t.byName) == 0 {
		return
	}
	t.sum(jobs, nodes)
	var behind []bid
	for depth := t.deepest; depth > 0; depth-- {
		for _, j := range jobs {
			j.cycle.inQuota = false
			if g, c := j.group.at(depth), j.claim; g != nil && c != nil && !c.cycle.open && c.known() {
				g.quotas[c.offer.gpuType].ranked += float64(j.standing.GPUs) / float64(len(c.members))
			}
		}
		ahead := bids[:0]
		behind = behind[:0]
		for _, b := range bids {
			if chargeQuota(&b, depth, round) {
				ahead = append(ahead, b)
			} else {
				behind = append(behind, b)
			}
		}
		copy(bids[len(ahead):], behind)
	}
}

// chargeQuota counts a bid against its groups at one depth, and reports whether
// half of it fits. A job that has such a bid keeps only its bid to stay beside it.
func chargeQuota(b *bid, depth int, round float64) (fits bool) {
	if slices.ContainsFunc(b.jobs(), func(j *job) bool { return j.cycle.inQuota }) {
		return b.claim != nil || b.members[0].interactive()
	}
	fits = true
	for _, j := range b.jobs() {
		if g := j.group.at(depth); g != nil {
			q, gpus := &g.quotas[b.offer.gpuType], float64(j.standing.GPUs)/float64(len(b.jobs()))
			room := q.target + q.credit/max(g.payback(), round) - q.ranked - leeway
			if b.claim != nil {
				room += 2 * leeway
			}
			fits = fits && (room >= gpus/2 || j.interactive())
			q.ranked += gpus
		}
	}
	for _, j := range b.jobs() {
		j.cycle.inQuota = fits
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
