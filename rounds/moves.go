package rounds

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A move must repay its restart within the longer of these two times, so it
// must gain about 5%. Smaller gains only make jobs chase each other's GPUs.
const paybackRounds, paybackRestarts = 2, 20

// moveRules say where a job may move in cooperative mode, and what that gains.
type moveRules struct {
	clock       *clock
	types       placement.Types
	maxSlowdown float64
	planned     plannedStarts
}

func newMoveRules(now *clock, types placement.Types, maxSlowdown float64, nodes []cluster.Node) moveRules {
	return moveRules{clock: now, types: types, maxSlowdown: cmp.Or(maxSlowdown, 1), planned: plannedStartsOf(nodes)}
}

// plannedStarts holds, by node, the earliest start that Slurm has planned there.
type plannedStarts map[string]time.Time

func plannedStartsOf(nodes []cluster.Node) plannedStarts {
	planned := plannedStarts{}
	for i := range nodes {
		if at := nodes[i].PlannedAt; !at.IsZero() {
			planned[nodes[i].Name] = at
		}
	}
	return planned
}

// delayedBy reports whether a job that moved to a node now could outlast the start that is planned there.
func (p plannedStarts) delayedBy(j *job, gpus int, node string, now *clock) bool {
	at, planned := p[node]
	// Slurm takes the new limit in whole minutes, rounded up.
	return planned && now.now.Add(j.timeLeftAt(gpus)+j.standing.RestartCost+time.Minute).After(at)
}

// A move takes one running job to another offer.
type move struct {
	from *claim
	to   *option
	// gain is the change in weight × GPUs × log(speed), net of the restart. It may be negative.
	gain, gainPerGPU float64
	// search is the shape for the pools of region, which are those that it may go to; nil for all. Open counts them.
	search *placement.Shape
	region *placement.Region
	open   int
	// place is where it would go, while an exchange is being tried.
	place placement.Place
}

// A moveKind is equal for moves that differ only in their gains.
type moveKind struct {
	shape *placement.Shape
	// from is nil for a job on several nodes, which is like no other.
	from     *placement.Pool
	spread   *claim
	to, open int
}

func (m *move) kind() moveKind {
	kind := moveKind{shape: m.to.shape, spread: m.from, to: m.to.offer.gpuType, open: m.open}
	if slots := m.from.place.Slots; len(slots) == 1 {
		kind.from, kind.spread = slots[0].Pool, nil
	}
	return kind
}

func (m *move) job() *job { return m.from.members[0] }

// movesFrom returns the moves that the job of a claim may make.
func (r *moveRules) movesFrom(c *claim) (moves []*move) {
	mixed := slices.ContainsFunc(c.placement.Slots, func(s cluster.Slot) bool { return s.GPUType != "" })
	if !c.cycle.open || c.mode() != alone || mixed {
		return nil
	}
	j := c.members[0]
	from := j.option(c.offer)
	// Times are in seconds. Work is measured by how long it takes at the present speed.
	restart := j.standing.RestartCost.Seconds()
	payback := max(paybackRounds*r.clock.round.Seconds(), paybackRestarts*restart)
	work := min(j.secondsLeft(), payback)
	for i := range j.options {
		to := &j.options[i]
		if to == from || from.best == 0 || !r.withinSlowdown(j, to) {
			continue
		}
		takes := restart + work*from.best/to.best
		if takes < work || r.mayLose(j, to, work, takes) {
			// A job that is about to end has that much less to gain, or to lose.
			each := j.weight * math.Log(work/takes) * work / payback
			moves = append(moves, &move{from: c, to: to, gain: each * float64(to.offer.gpus), gainPerGPU: each})
		}
	}
	return moves
}

// givenSpeed returns the job's speed on the GPUs that Slurm gave it; 0 if that is not known.
func (r *moveRules) givenSpeed(j *job) float64 {
	if o := j.usableOption(r.types.Number(cmp.Or(j.seen.GivenType, j.seen.Placement.GPUType))); o != nil {
		return o.best
	}
	return 0
}

// withinSlowdown reports whether the job may be put on an offer at all. If no
// node of the type that Slurm gave it is available, only its fastest is sure to do.
func (r *moveRules) withinSlowdown(j *job, to *option) bool {
	if given := r.givenSpeed(j); given > 0 {
		return to.best*r.maxSlowdown >= given
	}
	return j.claim != nil && to.best > 0 && to.best == j.standing.Fastest
}

// mayLose reports whether the job may make a move that costs it time, for the
// sake of others. This run and the work to come must stay within the slowdown,
// restarts included, and the job must still finish within its time limit.
func (r *moveRules) mayLose(j *job, to *option, work, takes float64) bool {
	speed, restart, given := j.option(j.claim.offer).best, j.standing.RestartCost.Seconds(), r.givenSpeed(j)
	if needs, limit := restart+j.secondsOfSteps()*speed/to.best, j.seen.TimeLeft; given == 0 ||
		limit > 0 && !math.IsInf(needs, 1) && needs > limit.Seconds() {
		return false
	}
	ran := max(r.clock.now.Sub(j.claim.granted).Seconds(), 0)
	if j.seen.GivenType != "" {
		ran = max(ran-restart, 0)
		takes += restart
	}
	return ran+takes <= r.maxSlowdown*(ran+work)*speed/given
}

// mayGoTo reports whether the job would be gone from a pool before any start that Slurm has planned there.
func (r *moveRules) mayGoTo(j *job, to *option, p *placement.Pool) bool {
	// Slurm has planned around a job that is still there, so it may always stay.
	return j.leaving.isOn(p.Node()) && j.leaving.offer == to.offer || !r.planned.delayedBy(j, to.offer.gpus, p.Node(), r.clock)
}

// find returns free slots of such pools, on which the job runs at the option's best speed.
func (r *moveRules) find(nodes *placement.Map, j *job, to *option) []placement.Slot {
	return findAtBest(nodes, j, to, to.shape.Only(func(p *placement.Pool) bool { return r.mayGoTo(j, to, p) }))
}

func findAtBest(nodes *placement.Map, j *job, to *option, search *placement.Shape) []placement.Slot {
	return nodes.Find(search, to.offer.gpuType, func(reach placement.Reach) bool {
		return to.speedAt(reach, j.profile.gradientBytes) >= to.best
	})
}

// narrow works out where a move may go, and reports whether there is any such pool.
func (r *moveRules) narrow(m *move, nodes *placement.Map) bool {
	if m.search = m.to.shape; len(r.planned) == 0 {
		return true
	}
	m.region = nodes.NewRegion()
	for _, p := range nodes.Pools(nodes.RegionOf(m.to.shape, []int{m.to.offer.gpuType})) {
		if r.mayGoTo(m.job(), m.to, p) {
			m.region.Add(p)
			m.open++
		}
	}
	m.search = m.to.shape.Only(m.region.Has)
	return m.open > 0
}

// couldUse reports whether the move may go to any of the pools of a place.
func (m *move) couldUse(p *placement.Place) bool {
	return m.region == nil || slices.ContainsFunc(p.Slots, func(s placement.Slot) bool { return m.region.Has(s.Pool) })
}
