package record

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// A node revokes a job's credential when a run ends, and for about the requeue delay it refuses
// a launch that is not dated later. The job then fails for good. Both dates are slurmctld's.

// revocationSlack is the seconds from a wrapper's last report to the revocation.
const revocationSlack = 5

// Launchable is when Slurm can safely start the job. That is the second after its requeue,
// unless slurmctld's clock has been set back. It is never later than Slurm's own delay, in seconds.
func (j *Job) Launchable(requeueDelay int64) time.Time {
	submitted := j.Raw.SubmitTime.Int()
	wait := min(j.Raw.RestartCnt, 1)
	if revoked := j.revoked(); revoked != 0 {
		wait = max(wait, min(revoked+revocationSlack-submitted, requeueDelay))
	}
	return time.Unix(submitted+wait, 0)
}

// ReportedLastRun reports whether a wrapper was alive in the run before this one.
func (j *Job) ReportedLastRun() bool { return j.Report.Run == j.Run()-1 && j.Report.Phase != "" }

// LeftAfterSaving reports whether the run before this one was ended by its wrapper, after a save.
func (j *Job) LeftAfterSaving() bool {
	return j.Report.Run == j.Run()-1 && j.Report.Phase == jobrecord.Saved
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
