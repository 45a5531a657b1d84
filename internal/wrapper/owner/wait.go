package owner

import (
	"cmp"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// A wait is why a pending job does not run.
type wait struct {
	// sentence follows the job's id. For a table there are state and note.
	sentence, state, note string
	// start is the forecast of whoever keeps the job waiting; zero or past if there is none.
	start time.Time
}

func waitOf(job scontrol.Job, report jobrecord.Report, now time.Time) wait {
	lease, inForce := waitingLease(job, now)
	putOff, whyPutOff := report.PutOff(job.Run, job.Submitted)
	expected := time.Unix(max(lease.Expected, putOff.Unix()), 0)
	switch {
	case paused(job, report) && heldByAdministrator(job):
		return wait{sentence: "is paused, and held by an administrator.", state: "paused", note: "an administrator holds it"}
	case paused(job, report):
		return wait{sentence: "is paused. To let it run: gavel-srun --resume " + job.Target(), state: "paused", note: "--resume lets it run"}
	case job.Reason == "JobHeldUser":
		return wait{sentence: "is held by its owner. To let it run: scontrol release " + job.Target(), state: "held", note: "scontrol release lets it run"}
	case heldByAdministrator(job):
		return wait{sentence: "is held by an administrator.", state: "held", note: "by an administrator"}
	case job.Held && !heldByGavel(job):
		return wait{sentence: "is held. " + slurmsReason(job.Reason), state: "held", note: slurmsReason(job.Reason)}
	case putOff.After(now) && inForce:
		return waitingFor(whyPutOff, expected)
	case putOff.After(now):
		return waitingFor(whyPutOff, job.Started)
	case lease.StandBy && !inForce:
		return waitingFor("it stands by in Slurm's own queue. "+slurmsReason(job.Reason), job.Started)
	case inForce:
		return waitingFor(cmp.Or(lease.Reason, "Gavel has yet to plan its turn"), expected)
	}
	return wait{sentence: "is waiting. " + slurmsReason(job.Reason), state: "waiting", note: slurmsReason(job.Reason), start: job.Started}
}

func waitingFor(reason string, start time.Time) wait {
	return wait{sentence: "is waiting: " + reason, state: "waiting", note: reason, start: start}
}

// waitingLease returns the lease, which is in force if it is Gavel that keeps the job waiting.
// Once Slurm may start the job, only Slurm knows why it does not, and when it will.
func waitingLease(job scontrol.Job, now time.Time) (_ jobrecord.Lease, inForce bool) {
	lease, err := jobrecord.Read[jobrecord.Lease](job.AdminComment)
	keptBack := heldByGavel(job) || parked(job, lease, now)
	delayed := job.Reason == "BeginTime"
	array, _, _ := strings.Cut(job.Label, "_")
	switch {
	case err != nil:
	case lease.Job != job.Label && (lease.Job == array || strings.HasPrefix(lease.Job, array+"_")) && job.IsTaskRange():
		return lease, keptBack
	case lease.Job != job.Label: // it is job_submit.lua's, or inherited from the array
		return jobrecord.Lease{}, keptBack
	case lease.Run != job.Run: // Gavel lifts the delay that follows a stop on its order
		return jobrecord.Lease{}, keptBack || delayed && lease.Run == job.Run-1 && lease.StopUntil != 0
	case lease.StandBy && !keptBack:
		return jobrecord.Lease{StandBy: true}, false
	case keptBack, lease.Reason != "" && (delayed || job.Reason == "None"):
		return lease, true
	}
	return jobrecord.Lease{}, false
}

// parked reports whether the job waits for a begin time of Gavel's. The lease keeps its last one after a release.
func parked(job scontrol.Job, lease jobrecord.Lease, now time.Time) bool {
	if job.Eligible.IsZero() { // Slurm prints the latest of all times as "Unknown"
		return lease.Parked > now.Unix()
	}
	return job.Eligible.After(now) && (job.Eligible.Unix() == lease.Parked || job.Eligible.Unix() == lease.WasParked)
}

// paused reports whether a pause is in force. After "scontrol release", only a
// wrapper or a controller that parks the job keeps to it.
func paused(job scontrol.Job, report jobrecord.Report) bool {
	lease, _ := job.Lease()
	return report.Paused && (job.Held || report.Movable || lease.Parked != 0 || lease.StandBy)
}
