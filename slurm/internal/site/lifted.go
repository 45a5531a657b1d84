package site

import (
	"math"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// Lifted says which of an administrator's changes to a job would exempt it from a limit that it could yet meet.
type Lifted struct {
	// Nodes and CPUs are the counts, and Memory is the amount for each node.
	Nodes, CPUs, Memory bool
	// Time is the time limit. It lifts GrpWall, and the MaxWall and MaxTime of every partition that the job names.
	Time bool
}

// LiftedFor expects the worst until the limits have been read.
func (s *Site) LiftedFor(j *record.Job) (lifted Lifted) {
	if s.limits == nil && s.enforces("limits") {
		return Lifted{Nodes: true, CPUs: true, Memory: true, Time: true}
	}
	for _, partition := range j.NamedPartitions() {
		whole := Holding{Tenant: TenantOf(j, partition), Totals: record.Totals{Nodes: 1}, Minutes: j.Asked.TimeLimit}
		lifted.Time = lifted.Time || s.passesMaxTime(whole)
		for _, q := range s.quotasOf(s.limits, whole.Tenant) {
			if q.kind.counts != atLeast {
				lifted.Nodes, lifted.CPUs, lifted.Memory = lifted.Nodes || q.resource == "node", lifted.CPUs || q.resource == "cpu", lifted.Memory || q.resource == "mem"
			}
			lifted.Time = lifted.Time || q.onWallTime() && (q.kind.counts == budget || s.counted(q, &whole) > q.limit)
		}
	}
	return lifted
}

// BoundsTime reports whether any MaxWall or MaxTime is known to cover a job.
func (s *Site) BoundsTime(j *record.Job) bool {
	endless := *j
	endless.Asked.TimeLimit = math.MaxInt32
	return (s.limits != nil || !s.enforces("limits")) && s.LiftedFor(&endless).Time
}
