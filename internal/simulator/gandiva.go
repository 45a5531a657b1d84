package simulator

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// gandiva is Gandiva (OSDI '18) as the Gavel authors model it. When the jobs
// want more GPUs than there are, it packs them in random pairs. Each pair or
// lone job gets equal time slices on every type, however fast it is there.
type gandiva struct {
	// states is indexed by job id.
	states   []gandivaState
	roundEnd time.Duration
}

type gandivaState struct {
	mate *job
	// due and had are the rounds that the job should have run, and has, by type.
	// A pair's account is kept by its older job.
	due, had []float64
}

// turn is the claim of a job, and its mate, on one type.
type turn struct {
	job     *job
	gpuType int
	// served is the part of its due that the job has had there.
	served float64
}

func newGandiva(s *Simulation) *gandiva {
	g := &gandiva{states: make([]gandivaState, len(s.tasks)+1)}
	for i := range g.states {
		g.states[i] = gandivaState{due: make([]float64, len(s.machines.types)), had: make([]float64, len(s.machines.types))}
	}
	return g
}

func (g *gandiva) schedule(_ context.Context, e *engine) (time.Duration, error) {
	if e.now < g.roundEnd && e.pool.left == 0 {
		return g.roundEnd, nil
	}
	if e.now < g.roundEnd {
		g.deal(e, e.pool.clone(), func(j *job) bool { return j.running() })
		return g.roundEnd, nil
	}
	g.roundEnd = (e.now/e.config.Round + 1) * e.config.Round
	g.pack(e)
	g.accrue(e)
	free := e.machines.emptyPool()
	stays := func(j *job) bool { return j.Fixed && j.running() }
	for _, j := range e.active {
		if stays(j) {
			free.take(j.placement)
		}
	}
	g.deal(e, free, stays)
	return g.roundEnd, nil
}

// pack pairs lone jobs of equal size at random, and keeps the pairs that fit together.
func (g *gandiva) pack(e *engine) {
	wanted := 0
	for _, j := range e.active {
		wanted += j.GPUs
	}
	crowded := wanted > e.machines.total
	var lone []*job
	for _, j := range e.active {
		s := &g.states[j.id]
		if s.mate != nil && (s.mate.finished || !crowded) {
			s.mate = nil
		}
		if s.mate == nil && crowded && !j.Fixed {
			lone = append(lone, j)
		}
	}
	e.random.Shuffle(len(lone), func(a, b int) { lone[a], lone[b] = lone[b], lone[a] })
	for i := 1; i < len(lone); i += 2 {
		if a, b := lone[i-1], lone[i]; fitTogether(e, a, b) {
			g.states[a.id].mate, g.states[b.id].mate = b, a
		}
	}
}

func fitTogether(e *engine, a, b *job) bool {
	if a.GPUs != b.GPUs || a.Nodes != b.Nodes {
		return false
	}
	for t := range a.speeds {
		speeds := e.pairSpeeds(a, b, t)
		if (a.speeds[t] > 0 || b.speeds[t] > 0) && min(a.speeds[t], b.speeds[t], speeds[0], speeds[1]) == 0 {
			return false
		}
	}
	return true
}

// mate returns the unfinished job that j is packed with, or nil.
func (g *gandiva) mate(j *job) *job {
	if mate := g.states[j.id].mate; mate != nil && !mate.finished {
		return mate
	}
	return nil
}

// leaders lists each lone job, and the older job of each pair.
func (g *gandiva) leaders(e *engine) []*job {
	return slices.DeleteFunc(slices.Clone(e.active), func(j *job) bool { return g.mate(j) != nil && g.mate(j).id < j.id })
}

func (g *gandiva) accrue(e *engine) {
	leaders := g.leaders(e)
	for _, j := range leaders {
		for t, count := range e.machines.counts {
			g.states[j.id].due[t] += float64(count) / float64(max(e.machines.total, len(leaders)*j.GPUs))
		}
	}
}

// deal gives the free GPUs to those who have had least. Jobs that stay keep theirs.
func (g *gandiva) deal(e *engine, free *pool, stays func(*job) bool) {
	var turns []turn
	for _, j := range g.leaders(e) {
		if mate := g.mate(j); !stays(j) && (mate == nil || !stays(mate)) {
			for t, due := range g.states[j.id].due {
				turns = append(turns, turn{j, t, g.states[j.id].had[t] / cmp.Or(due, 1)})
			}
		}
	}
	slices.SortStableFunc(turns, func(a, b turn) int { return cmp.Compare(a.served, b.served) })
	places := map[*job]cluster.Placement{}
	for _, turn := range turns {
		j, t := turn.job, turn.gpuType
		if _, dealt := places[j]; dealt {
			continue
		}
		where := j.placement
		if !j.running() || j.gpuType != t || !free.fits(where) {
			where = free.find(j.task, t)
		}
		if where.IsZero() {
			continue
		}
		free.take(where)
		g.states[j.id].had[t] += float64(g.roundEnd-e.now) / float64(e.config.Round)
		where.Partner = 0
		if mate := g.mate(j); mate != nil && mate.mayUse(where.Slots[0].Node) {
			where.Partner = j.id
			places[mate] = where
			where.Partner = mate.id
		}
		places[j] = where
	}
	plan := make([]cluster.Decision, len(e.active))
	for i, j := range e.active {
		if plan[i].Placement = places[j]; stays(j) {
			plan[i].Placement = j.placement
		}
	}
	e.enact(plan)
}
