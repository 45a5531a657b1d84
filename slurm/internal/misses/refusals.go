// Package misses remembers why released jobs did not start, so that the same
// start is not tried again at once. Losing that memory costs time, never a job.
package misses

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// MaxRefusals is the number in a row after which a job is left to Slurm.
const MaxRefusals = 3

// waryRounds is how long after a refusal a job gets only idle GPUs.
const waryRounds = 10

// Refusals remembers the placements where Slurm would not start a job, for no known cause.
type Refusals map[cluster.JobID]refusals

type refusals struct {
	inARow int
	// avoid has their nodes, until avoidUntil.
	avoid      []string
	avoidUntil time.Time
	// waryUntil is when the job may displace others again.
	waryUntil time.Time
}

// Record keeps a job away from some nodes for about a round. It returns the refusals in a row.
func (rs Refusals) Record(id cluster.JobID, nodes []string, now time.Time, round time.Duration) int {
	r := rs[id]
	if now.After(r.avoidUntil) {
		r.avoid = nil
	}
	r.inARow, r.waryUntil = r.inARow+1, now.Add(waryRounds*round)
	r.avoid, r.avoidUntil = append(r.avoid, nodes...), now.Add(min(max(round, 10*time.Second), time.Minute))
	rs[id] = r
	return r.inARow
}

// Started ends a job's row of refusals.
func (rs Refusals) Started(id cluster.JobID) {
	if r, ok := rs[id]; ok {
		r.inARow = 0
		rs[id] = r
	}
}

// Forget is for a job that has ended.
func (rs Refusals) Forget(id cluster.JobID) { delete(rs, id) }

// TooMany reports whether Gavel has given up on placing a job.
func (rs Refusals) TooMany(id cluster.JobID) bool { return rs[id].inARow >= MaxRefusals }

// Wary reports whether a job is to displace no other, since Slurm may refuse it again.
func (rs Refusals) Wary(id cluster.JobID, now time.Time) bool { return now.Before(rs[id].waryUntil) }

// Avoided lists the nodes that a job is to keep away from.
func (rs Refusals) Avoided(id cluster.JobID, now time.Time) []string {
	if r := rs[id]; now.Before(r.avoidUntil) {
		return r.avoid
	}
	return nil
}
