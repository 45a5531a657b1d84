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
}

// reservation is the earliest start of the first job in the queue.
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
	return never, nil
}

func (b backfill) startJobs(e *engine, queue []*job) {
	var first *reservation
	tried := 0
	for _, j := range queue {
		if e.pool.left == 0 || tried == backfillDepth {
			break
		}
		if j.running() {
			continue
		}
		where := b.choose(e, j, first)
		if !where.IsZero() {
			e.start(j, where)
			j.given = grant{at: e.now, gpuType: j.gpuType, run: j.runs}
			continue
		}
		if tried++; first == nil {
			first = reserve(e, j)
		}
	}
}

// choose finds GPUs for a job, and books those that it would hold past the reservation.
func (b backfill) choose(e *engine, j *job, first *reservation) cluster.Placement {
	if j.GPUs > e.pool.left {
		return cluster.Placement{}
	}
	for _, t := range b.preference(e, j) {
		if j.keptTo != "" && j.keptTo != e.machines.types[t] {
			continue
		}
		from := e.pool
		if first != nil && j.speeds[t] > 0 && e.now+j.limitOn(t) > first.at {
			from = first.spare
			for node, free := range e.pool.free {
				from.free[node] = min(from.free[node], free)
			}
		}
		if where := from.find(j.task, t); !where.IsZero() {
			if from != e.pool {
				from.take(where)
			}
			return where
		}
	}
	return cluster.Placement{}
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

func reserve(e *engine, j *job) *reservation {
	var running []*job
	for _, other := range e.active {
		if other.running() {
			running = append(running, other)
		}
	}
	// A move keeps a job's time limit, unless that is now too short.
	expected := func(j *job) time.Duration { return max(j.given.at+j.limitOn(j.given.gpuType), j.ends) }
	slices.SortStableFunc(running, func(a, b *job) int { return cmp.Compare(expected(a), expected(b)) })
	future := e.pool.clone()
	for _, other := range running {
		future.give(other.placement)
		if where := future.find(j.task, other.gpuType); !where.IsZero() {
			future.take(where)
			return &reservation{at: expected(other), where: where, spare: future}
		}
	}
	// Every task fits an empty cluster, so the loop has returned.
	return &reservation{at: never, spare: future}
}
