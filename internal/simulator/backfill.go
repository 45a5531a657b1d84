package simulator

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// backfillDepth is how many waiting jobs are tried: Slurm's default bf_max_job_test.
const backfillDepth = 500

// backfill is plain Slurm: first come, first served, and never stopped. A later
// job may pass the first in the queue if it does not delay it.
type backfill struct {
	// fastest makes each job take the free type on which it is fastest.
	fastest bool
	// random is its own, so that noise on reported speeds does not change its choices.
	random *rand.Rand
	// interval is the time between backfill passes; 0 makes one of every event.
	interval time.Duration
}

func (s *Simulation) newBackfill(fastest bool) backfill {
	b := backfill{fastest: fastest, random: s.newRandom()}
	if s.site != nil {
		b.interval = s.site.BackfillInterval
	}
	return b
}

// reservation is the earliest start of the first job in a line.
type reservation struct {
	at    time.Duration
	where cluster.Placement
	// spare holds the GPUs that are free now and that the job will not need.
	spare *pool
}

// A grant is a start by Slurm: when, on which type, and as which of the job's runs, counted from 1.
type grant struct {
	at           time.Duration
	gpuType, run int
}

func (b backfill) schedule(_ context.Context, e *engine) (time.Duration, error) {
	b.startJobs(e, e.active)
	return b.nextPass(e), nil
}

func (b backfill) startJobs(e *engine, queue []*job) {
	var lines []line
	var reserved []*reservation
	var displaced displacement
	if !b.fastest {
		displaced = displacementOf(e)
	}
	var overdue []*job
	tried := 0
	for _, j := range queue {
		if e.pool.left == 0 || tried == backfillDepth {
			break
		}
		if j.running() {
			continue
		}
		if where := b.choose(e, j, reserved, displaced); !where.IsZero() {
			e.grant(j, where)
			if displaced != nil {
				displaced.add(j)
			}
			continue
		}
		if tried++; displaced != nil && j.overdue(e.now) {
			overdue = append(overdue, j)
		}
		own := line{j.Partition, j.gotType}
		switch {
		case slices.Contains(lines, own):
		case b.backfills(e.now):
			lines, reserved = append(lines, own), append(reserved, b.reserve(e, j))
		default:
			lines, reserved = append(lines, own), append(reserved, b.fence(e, j))
		}
	}
	for _, j := range overdue {
		if where := b.choose(e, j, reserved, nil); !where.IsZero() {
			e.grant(j, where)
		}
	}
}

func (e *engine) grant(j *job, where cluster.Placement) {
	e.start(j, where)
	j.given = grant{at: e.now, gpuType: j.gpuType, run: j.runs}
}

// choose finds GPUs for a job, and books those that it would hold past a reservation.
func (b backfill) choose(e *engine, j *job, reserved []*reservation, displaced displacement) cluster.Placement {
	if j.GPUs > e.pool.left {
		return cluster.Placement{}
	}
	for _, t := range b.preference(e, j) {
		if name := e.machines.types[t]; j.speeds[t] == 0 || j.keptTo != "" && j.keptTo != name || !displaced.allows(j, name) {
			continue
		}
		ends := e.now + j.limitOn(t)
		where := e.pool.spareUntil(ends, t, reserved, e.spare).find(j.task, t)
		if where.IsZero() {
			continue
		}
		for _, r := range reserved {
			if ends > r.at {
				r.spare.take(where)
			}
		}
		return where
	}
	return cluster.Placement{}
}

// spareUntil returns a pool whose GPUs of one type are those that no reservation needs before a time.
func (p *pool) spareUntil(ends time.Duration, gpuType int, reserved []*reservation, scratch *pool) *pool {
	from := p
	for _, r := range reserved {
		if ends <= r.at {
			continue
		}
		for _, i := range p.nodesOf[gpuType] {
			r.spare.free[i] = min(r.spare.free[i], p.free[i])
			scratch.free[i] = min(from.free[i], r.spare.free[i])
		}
		from = scratch
	}
	return from
}

// preference orders the types: by speed, or as if a free GPU were drawn at random.
func (b backfill) preference(e *engine, j *job) []int {
	types, rank := make([]int, len(j.speeds)), make([]float64, len(j.speeds))
	for t := range types {
		types[t], rank[t] = t, -j.speeds[t]
		if !b.fastest {
			rank[t] = b.random.ExpFloat64() / float64(e.pool.freeOf(t))
		}
	}
	slices.SortStableFunc(types, func(a, b int) int { return cmp.Compare(rank[a], rank[b]) })
	return types
}

// limitOn is the run time that backfill plans with. A job without a long enough
// time limit is given a perfect one, which favours this baseline.
func (j *job) limitOn(gpuType int) time.Duration {
	return max(j.TimeLimit, duration(j.Steps/j.speeds[gpuType]))
}

func (b backfill) reserve(e *engine, j *job) *reservation {
	type run struct {
		*job
		expected time.Duration
	}
	running := make([]run, len(e.underway))
	for i, other := range e.underway {
		// A move keeps a job's time limit, unless that is now too short.
		running[i] = run{other, max(other.given.at+other.limitOn(other.given.gpuType), other.ends)}
	}
	slices.SortFunc(running, func(a, b run) int { return cmp.Or(cmp.Compare(a.expected, b.expected), cmp.Compare(a.id, b.id)) })
	future := e.pool.clone()
	for _, other := range running {
		future.give(other.placement)
		if !b.waitsFor(e, j, other.gpuType) {
			continue
		}
		if where := future.find(j.task, other.gpuType); !where.IsZero() {
			future.take(where)
			return &reservation{at: other.expected, where: where, spare: future}
		}
	}
	// Every task fits an empty cluster, so the loop has returned.
	return &reservation{at: never, spare: future}
}
