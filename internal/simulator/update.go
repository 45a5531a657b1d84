package simulator

import (
	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// The scheduler is shown every job at every event, unless more than longQueue
// jobs wait, or the last busyArrivals jobs have come within busyRounds.
const (
	longQueue                = 200
	busyArrivals, busyRounds = 500, 250
)

func (e *engine) crowded() bool {
	return e.waiting() > longQueue || e.arrived >= busyArrivals && e.now-e.tasks[e.arrived-busyArrivals].Arrival < busyRounds*e.config.Round
}

// update tells the scheduler only who has come and gone. The plan is for
// the jobs that it leaves in g.managed. It reports false if that will not do.
func (g *gavel) update(e *engine) (plan []cluster.Decision, ok bool) {
	if g.exact || g.reweighed || len(g.unplaced) > 0 || !e.crowded() {
		return nil, false
	}
	g.changes.Time = epoch.Add(e.now)
	if g.changes.Job == nil {
		g.changes.Job = func(id cluster.JobID) *cluster.Job { return g.show(e, e.job(id)) }
	}
	decided, ok := g.scheduler.Update(g.changes)
	g.managed = g.managed[:0]
	for i := range decided.Decisions {
		g.managed = append(g.managed, e.job(decided.Decisions[i].Job))
	}
	return decided.Decisions, ok
}

// show returns one job as the scheduler is to see it now.
func (g *gavel) show(e *engine, j *job) *cluster.Job {
	if j.seen == nil {
		j.seen = new(g.submit(e, j))
	}
	g.refresh(e, j, j.seen)
	return j.seen
}

// noteChanges takes in who came and went at the last event.
func (g *gavel) noteChanges(e *engine) {
	for _, j := range e.ended {
		g.changes.Ended = append(g.changes.Ended, j.id)
		g.count(j, -1)
	}
	for ; g.arrived < e.arrived; g.arrived++ {
		j := e.jobs[g.arrived]
		g.count(j, 1)
		if g.changes.Arrived = append(g.changes.Arrived, j.id); j.LeftToSlurm {
			g.unplaced = append(g.unplaced, j)
		}
	}
}

// fewJobs is how many a user must have for one more or less to change the others' shares little.
const fewJobs = 8

func (g *gavel) count(j *job, change int) {
	if owner := [2]string{j.Account, j.User}; g.present != nil {
		g.present[owner] += change
		g.reweighed = g.reweighed || g.present[owner] < fewJobs
	}
}
