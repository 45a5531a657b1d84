package scheduler

import "github.com/gavel-slurm/gavel-slurm/cluster"

const (
	// The policy is solved again at the end of a round once one job in renewalShare has come or gone.
	renewalShare = 8
	// One that changes with time is solved at least once in as many rounds as there are times jobsPerRound jobs.
	jobsPerRound = 64
)

// drift is what has happened since the last Decide.
type drift struct{ arrived, ended, rounds int }

// Update is a cheaper Decide, for a simulation of many jobs. It looks at few of them and solves nothing, so
// the shares lag as they do during a long solve. The plan has only placements, and only of the jobs that
// it looked at. If Update reports false it has done nothing, and it is time for Decide.
func (s *Scheduler) Update(changes cluster.Changes) (_ cluster.Plan, ok bool) {
	// Under other policies most waiting jobs have no share, and only a solve can say who is next.
	if !s.needs.Fair || s.solves.Count == 0 || s.solves.Err != "" || !s.planner.CanUpdate() {
		return cluster.Plan{}, false
	}
	d, jobs := s.drift, len(s.snapshot.Jobs)
	d.arrived, d.ended = d.arrived+len(changes.Arrived), d.ended+len(changes.Ended)
	due := d.arrived > jobs
	if !changes.Time.Before(s.NextWake()) {
		d.rounds++
		due = renewalShare*(d.arrived+d.ended) >= jobs || s.solvesEachRound() && d.rounds*jobsPerRound >= jobs
	}
	if due {
		return cluster.Plan{}, false
	}
	s.drift, s.needsSolve = d, true
	return s.planner.Update(changes), true
}
