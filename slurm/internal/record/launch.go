package record

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// A node revokes a job's credential when a run ends, and for about the requeue delay it refuses
// a launch that is not dated later. The job then fails for good. Both dates are slurmctld's.

// revocationSlack is the seconds from a wrapper's last report to the revocation.
const revocationSlack = 5

// Launchable is when Slurm can safely start the job. That is the second after its requeue, unless its last run
// may have been lost or slurmctld's clock has been set back. It is never later than Slurm's own delay.
func (j *Job) Launchable(settings rest.Settings) time.Time {
	submitted := j.Raw.SubmitTime.Int()
	wait := min(j.Raw.RestartCnt, 1)
	if j.MayHaveLostRun() {
		wait = settings.LostRunDelay()
	}
	if revoked := j.revoked(); revoked != 0 {
		wait = max(wait, min(revoked+revocationSlack-submitted, settings.RequeueDelay()))
	}
	return time.Unix(submitted+wait, 0)
}

// MayHaveLostRun reports whether the job waits after a requeue that was not its wrapper's.
// Slurm keeps no record of the cause, and a lost node can be back between two readings.
func (j *Job) MayHaveLostRun() bool {
	return j.Pending() && j.Run() > 0 && (j.Report.Run != j.Run()-1 || j.Report.Phase != jobrecord.Saved)
}

// revoked returns the latest time known of the run before, if that is after the requeue; else 0.
func (j *Job) revoked() int64 {
	latest := j.Lease.Revoked
	if j.Lease.Run != j.Run() {
		latest = j.Lease.Started
	}
	if j.Report.Run == j.Run()-1 {
		latest = max(latest, j.Report.Ended)
	}
	// Our own readings of slurmctld's clock may be a second ahead.
	if j.Run() == 0 || latest <= j.Raw.SubmitTime.Int()+1 {
		return 0
	}
	return latest
}
