package enact

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

// signalInterval repeats the SIGCONT, which a busy program can lose.
const signalInterval = 2 * time.Second

// A step is a few writes to one job. It is safe to cut short, and to repeat.
type step int

const (
	noStep step = iota

	// The steps for a pending job.
	stepPark
	stepExplain
	stepSplit
	stepStandBy
	stepStart
	stepUnhold
	stepTakeBack
	stepUnpin
	stepGiveBack

	// The steps for a running job.
	stepStop
	stepSignal
	stepWithdraw
	stepRequeue
	stepNoteStart
	stepTime

	// The steps of a guarded hand-over in full mode.
	stepGuardStart
	stepEnterGuard
	stepLeaveGuard

	// The further steps of a cooperative move.
	stepGuard
	stepCallOff
	stepFence
	stepResume
	stepWiden
	stepLose
	stepSettle
)

func stepIf(needed bool, s step) step {
	if needed {
		return s
	}
	return noStep
}

// A chooser is the table of steps. It changes nothing.
type chooser struct {
	site      *site.Site
	view      *snapshot.View
	pairs     pairs
	moves     *moves
	handOvers *handOvers

	controller   string
	round        time.Duration
	requeueDelay int64
	dryRun       bool
	// parkBacklog puts off all stops: see Result.
	parkBacklog bool

	// These two are the Enactor's.
	signalled    map[cluster.JobID]time.Time
	explanations *rate.Limiter
}

// next chooses a job's next step from its latest reading.
func (c *chooser) next(a *jobAction, now time.Time) step {
	j, r := a.job, a.job.Record
	switch {
	case !j.Live() || r.LeaseErr != nil || r.State.Completing || j.Resting(now):
		return noStep
	case a.seen != nil && (a.seen.Run != r.Run() || r.Pending() != (a.seen.State <= cluster.Starting)):
		// It has started or stopped since the Snapshot, so the plan is not about it.
		return noStep
	case timeDue(r, now):
		return stepTime
	case c.view.Mode == cluster.Cooperative:
		return c.nextCooperative(a, now)
	case r.Lease.Move.Stage != "":
		return stepSettle
	case r.Running():
		return c.nextRunningInFull(a, now)
	case !r.InScope || c.view.Rules.WhyLeftToSlurm(j) != "":
		return stepIf(r.Leased, stepGiveBack)
	case a.seen == nil:
		return noStep
	case c.view.Rules.Starting(r):
		return c.nextStarting(a, now)
	case c.view.Rules.StandsBy(r):
		return c.nextStandingBy(a, now)
	}
	return c.nextWaiting(a, now)
}

func (c *chooser) nextRunningInFull(a *jobAction, now time.Time) step {
	r, next := a.job.Record, c.nextRunning(a, now)
	switch {
	case r.InGuard():
		return stepLeaveGuard
	case startUnnoted(a):
		return stepNoteStart
	case (next == stepStop || next == noStep && r.Ordered()) && c.handOvers.lacksGuard(a.job.ID, now):
		return stepGuardStart
	case next == stepStop && !c.handOvers.mayStop(a.seen, now):
		return noStep
	}
	return next
}

// startUnnoted reports whether a job has started while it or its array stood by, and its time must be counted.
func startUnnoted(a *jobAction) bool {
	r := a.job.Record
	return r.Lease.StandBy && r.Lease.Run == r.Run() && !a.job.Brief() && (r.LeaseIsCurrent() || r.Report.Movable)
}

func (c *chooser) nextRunning(a *jobAction, now time.Time) step {
	j, r := a.job, a.job.Record
	movable := a.seen != nil && c.view.Rules.WhyFixed(j, now) == ""
	switch {
	case movable && r.Ordered() && r.Reports(jobrecord.Saved) && j.SavedFor(now) > record.RequeuePatience && c.site.Settings() != nil:
		return stepRequeue
	case r.Ordered() && (!movable || now.After(r.OrderEnd())):
		return stepWithdraw
	case r.Ordered():
		return stepIf(r.Reports(jobrecord.Running) && now.Sub(c.signalled[j.ID]) >= signalInterval, stepSignal)
	case movable && r.Reports(jobrecord.Running) && !c.parkBacklog && !c.stays(a):
		return stepStop
	}
	return stepIf(r.Lease.Held, stepWithdraw)
}

func (c *chooser) stays(a *jobAction) bool {
	return occupancy.Together(a.want.Placement, a.seen.Placement) && c.pairs.stays(a.job.ID, a.want.Placement.Partner)
}
