package record

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// Slurm starts no job whose time limit reaches into a reservation. So a job that
// can do with less is pinned to a limit that is cut to end before it.

// StartSlack is how long after its pin a run with a cut limit can still begin.
const StartSlack = 20 * time.Second

// StopLead is how long before the end of a cut limit a job is told to stop.
func StopLead(report *jobrecord.Report) time.Duration {
	return time.Duration(report.GraceSeconds*float64(time.Second)) + OrderLife + RequeuePatience
}

// Cut reports whether the job's run was pinned to less time than the job has left.
func (j *Job) Cut() bool { return j.LeaseIsCurrent() && j.Lease.CutIn(j.Run()) }

// CutToReservation is Cut, but not for a shrunk run that has all the time that one run may have.
func (j *Job) CutToReservation() bool {
	return j.Cut() && (j.Asked.TimeLimit == 0 || j.Lease.Pinned.TimeLimit < j.MinutesLeft())
}

// MustOutliveCut reports whether the job is to be stopped ahead of its cut limit.
func (j *Job) MustOutliveCut() bool { return j.LeaseIsCurrent() && j.Lease.MustOutliveCut(j.Run()) }

// End is when the time limit of a running job is over; the zero time if it has none.
func (j *Job) End() time.Time {
	if j.Raw.TimeLimit.Int() == 0 {
		return time.Time{}
	}
	return j.Raw.StartTime.Time().Add(time.Duration(j.Raw.TimeLimit.Int()) * time.Minute)
}
