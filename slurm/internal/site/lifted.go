package site

import "github.com/gavel-slurm/gavel-slurm/slurm/internal/record"

// Lifted says which of an administrator's changes to a job would exempt it from a limit that it could yet meet.
type Lifted struct {
	// Counts are those of nodes and CPUs.
	Counts bool
	// Time is the time limit. It lifts GrpWall, and the MaxWall and MaxTime of every partition that the job names.
	Time bool
}

// LiftedFor expects the worst until the limits have been read.
func (s *Site) LiftedFor(j *record.Job) (lifted Lifted) {
	if s.limits == nil && s.enforces("limits") {
		return Lifted{Counts: true, Time: true}
	}
	for _, partition := range j.NamedPartitions() {
		whole := Holding{Tenant: TenantOf(j, partition), Totals: record.Totals{Nodes: 1}, Minutes: j.Asked.TimeLimit}
		lifted.Time = lifted.Time || s.passesMaxTime(whole)
		for _, q := range s.quotasOf(s.limits, whole.Tenant) {
			lifted.Counts = lifted.Counts || (q.resource == "node" || q.resource == "cpu") && q.kind.counts != atLeast
			lifted.Time = lifted.Time || q.onWallTime() && (q.kind.counts == budget || s.counted(q, &whole) > q.limit)
		}
	}
	return lifted
}
