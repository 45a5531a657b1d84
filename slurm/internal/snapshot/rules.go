package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/misses"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// ignoredRounds is how long a run that let an order lapse is not asked again.
const ignoredRounds = 10

// Rules answers questions about the latest reading of a job in scope, and changes
// nothing. The same answers describe the job in a Snapshot and check it before a write.
type Rules struct {
	site        *site.Site
	limits      misses.Limits
	refusals    misses.Refusals
	setbacks    misses.Setbacks
	leftToSlurm map[*jobcache.Job]string
	cooperative bool
	// resizes is set if the policy chooses among jobs' sizes.
	resizes bool
	round   time.Duration
	// now is the Snapshot's time.
	now time.Time
	// openPartitions has those of a job's home that its limits leave open, if that is not all.
	openPartitions map[*jobcache.Job]string

	// These keep the answers that like jobs share.
	homes       map[homeKey]site.Home
	victims     map[[2]string][]string
	agePriority func(time.Duration) int64
}

// WhyLeftToSlurm says why Gavel cannot place a job; "" if it can. A job that
// runs keeps the reason that it had while it waited.
func (rs *Rules) WhyLeftToSlurm(j *jobcache.Job) string {
	switch r := j.Record; {
	case r.Unsupported != "":
		return r.Unsupported
	case rs.cooperative:
		return ""
	case !r.Pending():
		return rs.leftToSlurm[j]
	case rs.refusals.TooMany(j.ID):
		return "Slurm would not start it where Gavel placed it"
	case rs.site.Fit(rs.demand(j)).Types == nil:
		if rs.site.CombinesOwnWay(rs.home(j).Partitions) {
			return "it fits on no one node, and only Slurm can combine the nodes of a ring or a torus"
		}
		return "its GPUs do not fit on nodes of one type, split evenly"
	case (r.Run() == 0 || !j.Profile().Movable) && j.Profile().MinGPUMemory == 0 && rs.site.FitsOnlyMixed(rs.demand(j), rs.now, rs.clearTime(j, rs.now)):
		return "the nodes that are not reserved or unavailable have too few GPUs of any one type"
	}
	return rs.whySlurmJudges(j)
}

// WhyFixed says why a job cannot be stopped without loss; "" if it is movable.
func (rs *Rules) WhyFixed(j *jobcache.Job, now time.Time) string {
	r, profile := j.Record, j.Profile()
	switch {
	case rs.leftToSlurm[j] != "":
		return "left to Slurm: " + rs.leftToSlurm[j]
	case !r.Raw.BatchFlag:
		return "it is interactive"
	case profile.Phase == "":
		return "it does not run under gavel-srun"
	case !profile.Movable:
		return cmp.Or(profile.Note, "it has not said how it checkpoints")
	case !r.Raw.Requeue:
		return "it may not be requeued; submit it with --requeue"
	case r.Raw.Flags.Has("EXPEDITED_REQUEUE"):
		return "Slurm would restart it in place at once; submit it with --requeue, not --requeue=expedite"
	case r.HasDeadline():
		return "it has a Slurm deadline"
	case r.Pending():
		return ""
	case !r.Reports(jobrecord.Running, jobrecord.Saving, jobrecord.Saved):
		return "no gavel-srun is alive in this run"
	case r.Raw.JobState.Has("SUSPENDED", "STOPPED", "CONFIGURING"):
		return "Slurm has it " + strings.ToLower(strings.Join(r.Raw.JobState, ", "))
	case r.HeldByOthers():
		return "someone has held it, so it could not start again"
	case r.LeaseIsCurrent() && now.Before(time.Unix(r.Lease.Ignored, 0).Add(max(ignoredRounds*rs.round, record.OrderLife))):
		return "it did not answer the last order to stop"
	case !r.Ordered() && endsBefore(r, now.Add(min(max(rs.round, 30*time.Second), 10*time.Minute))):
		return "it is near its time limit"
	case rs.cooperative && r.Resized():
		return "it runs at another size than it asked for"
	case rs.cooperative && !r.Ordered():
		return cmp.Or(rs.whyUnsafeToMove(r), rs.whyTooSmall(j, now))
	case !r.Ordered() && !slices.Contains(strings.Split(rs.home(j).Partitions, ","), r.Raw.Partition):
		return "it runs in a partition in which Gavel would not place it again"
	case !r.Ordered():
		return rs.whyTooSmall(j, now)
	}
	return ""
}

func endsBefore(r *record.Job, t time.Time) bool {
	return r.SecondsLeft() > 0 && r.Raw.StartTime.Int()+r.SecondsLeft() < t.Unix()
}

// Starting reports whether a job was released to a placement, and still waits.
// One that was pinned within Slurm's delay after a requeue is released when that is lifted.
func (rs *Rules) Starting(r *record.Job) bool { return r.Starting() && !rs.putOff(r) }

// StandsBy reports whether Gavel has left a job to wait in Slurm's own queue.
func (rs *Rules) StandsBy(r *record.Job) bool {
	return r.Pending() && r.LeaseIsCurrent() && r.Lease.StandBy && !r.Parked() && !rs.putOff(r) && !r.Held()
}

// MayStandBy reports whether nothing of its own keeps a waiting job from starting as it asked to.
func (rs *Rules) MayStandBy(j *jobcache.Job) bool {
	return (rs.ownObstacle(j, rs.now) == "" || rs.tasksOf(j) > 0) && presentSize(j) == j.Record.Demand.GPUs &&
		rs.site.Unsettled(j.Record, rs.now) == nil
}

// putOff reports whether Slurm's delay after a requeue is still to run.
func (rs *Rules) putOff(r *record.Job) bool {
	return r.Delayed(rs.site.Settings().RequeueDelay()) && r.Raw.EligibleTime.Time().After(rs.now.Add(time.Second))
}

// ownObstacle says why a waiting job must not start anywhere; "" if there is no such reason.
func (rs *Rules) ownObstacle(j *jobcache.Job, now time.Time) string {
	r, why := j.Record, rs.whyIneligible(j, now)
	if why == "" && r.Unsplit() {
		return fmt.Sprintf("tasks %s wait behind the earlier tasks of the array", r.Raw.ArrayTaskString)
	}
	return why
}

// whyIneligible names the hold, dependency or begin time that a job waits for, or every task of an array's record.
func (rs *Rules) whyIneligible(j *jobcache.Job, now time.Time) string {
	r := j.Record
	begin := r.OwnersBegin(rs.site.Settings().RequeueDelay())
	launchable := r.Launchable(rs.site.Settings())
	putOff, whyPutOff := r.Report.PutOff(r.Run(), r.Raw.SubmitTime.Time())
	switch {
	case r.Report.Paused:
		return "paused by its owner"
	case r.HeldByOthers():
		return holder(r.Raw.StateReason)
	case putOff.After(now):
		return whyPutOff
	case r.Depends():
		return "waits for the dependency " + r.Raw.Dependency
	case begin.After(now.Add(time.Second)) || r.Parked() && begin.After(now):
		return "may not begin before " + begin.Format(time.DateTime)
	case rs.awaitsLostRun(j, now):
		return "it has just been requeued, and Slurm may still be ending its last run"
	case launchable.After(now.Add(2 * time.Second)):
		return "Slurm's clock has been set back, so it cannot start before " + launchable.Format(time.DateTime)
	}
	return ""
}

// awaitsLostRun counts LostRunDelay from the first sight of a requeue, since a step of slurmctld's clock would cut it short.
// A requeue that was older than Slurm's whole delay by then is no concern.
func (rs *Rules) awaitsLostRun(j *jobcache.Job, now time.Time) bool {
	seen := j.RequeueSeen()
	return rs.site.MayJustHaveLostRun(j.Record, seen) && now.Sub(seen).Seconds() < float64(rs.site.Settings().LostRunDelay())
}

func (rs *Rules) obstacle(j *jobcache.Job, request *cluster.Request, now time.Time) string {
	r := j.Record
	switch own, allowed := rs.ownObstacle(j, now), request.Nodes; {
	case own != "":
		return own
	case rs.site.AwaitsReservation(r.Demand.Place, now):
		return "waits for the reservation " + r.Raw.ResvName
	case allowed != nil && (len(allowed) < request.MinNodes || slices.ContainsFunc(request.Required, func(name string) bool { return !allowed[name] })):
		return "the nodes it could use are reserved, unavailable, or in a partition that is down"
	}
	return ""
}

func holder(reason string) string {
	switch reason {
	case "JobHeldUser":
		return "held by its owner"
	case "JobHeldAdmin":
		return "held by an administrator"
	}
	return "held by Slurm: " + reason
}
