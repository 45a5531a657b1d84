package enact

import (
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

// heartbeatJobs is how many of the oldest jobs that Gavel keeps waiting have
// their leases renewed each round. With one, its cancellation would look like
// the controller's death.
const heartbeatJobs = 2

// jobAction is one job's part in an Enact.
type jobAction struct {
	job *jobcache.Job
	// seen is the job in the Snapshot; nil if it was not there.
	seen *cluster.Job
	// want is the plan for it. It keeps a job that the plan leaves out where it is.
	want             cluster.Decision
	carriesHeartbeat bool
}

// actions are all the jobs of an Enact, the most pressing first.
type actions struct {
	// urgent are the hand-overs. Starts lead, or their GPUs would stand idle
	// through all the stops at the end of a round.
	urgent []jobAction
	// unparked are the jobs that Slurm could start by itself.
	unparked []jobAction
	others   []jobAction
}

// sortActions pairs each job with its decision.
func sortActions(jobs []*jobcache.Job, view *snapshot.View, plan cluster.Plan, now time.Time) actions {
	decisions := make(map[cluster.JobID]*cluster.Decision, len(plan.Decisions))
	for i, d := range plan.Decisions {
		decisions[d.Job] = &plan.Decisions[i]
	}
	all := actions{others: make([]jobAction, 0, len(jobs))}
	var leaving []jobAction
	heartbeats := 0
	for _, j := range jobs {
		if !j.Live() {
			continue
		}
		a := jobAction{job: j, seen: view.Seen(j)}
		if d := decisions[j.ID]; d != nil {
			a.want = *d
		} else if a.seen != nil {
			a.want.Placement = a.seen.Placement
		}
		if heartbeats < heartbeatJobs && j.Record.KeptWaiting() {
			a.carriesHeartbeat, heartbeats = true, heartbeats+1
		}
		switch r := j.Record; {
		case a.carriesHeartbeat || r.Pending() && (!a.want.Placement.IsZero() || r.Moving() || a.want.StandBy):
			all.urgent = append(all.urgent, a)
		case !r.Pending() || r.Pinned():
			leaving = append(leaving, a)
		case a.seen != nil && unparked(j, view, now):
			all.unparked = append(all.unparked, a)
		default:
			all.others = append(all.others, a)
		}
	}
	all.urgent = append(all.urgent, leaving...)
	return all
}

// unparked leaves out a job that cannot be parked, so that it does not put off every stop.
func unparked(j *jobcache.Job, view *snapshot.View, now time.Time) bool {
	r := j.Record
	return !r.Held() && !r.Depends() && !keptBack(r, now) && !view.Rules.StandsBy(r) && !j.Resting(now)
}

// underway reports whether the job is in a hand-over that may end at any moment.
func (a *jobAction) underway() bool {
	r := a.job.Record
	return a.job.Live() && (a.job.Stale() || r.Moving() || a.seen != nil && (r.Starting() || r.Ordered() || r.State.Completing))
}

func (a *jobAction) explanation() explanation {
	e := explanation{reason: a.want.Reason}
	if a.seen != nil && a.seen.State == cluster.Blocked && !a.want.StandBy {
		e.reason = a.seen.Reason
	}
	e.reason = strings.ToValidUTF8(e.reason[:min(len(e.reason), 200)], "")
	if !a.want.Expected.IsZero() {
		e.expected = a.want.Expected.Unix()
	}
	return e
}

// slots has those that the job is on, and those that it is heading for.
func (a *jobAction) slots() []cluster.Slot {
	if a.seen == nil || a.seen.Placement.IsZero() {
		return a.want.Placement.Slots
	}
	return slices.Concat(a.want.Placement.Slots, a.seen.Placement.Slots)
}
