package record

import (
	"cmp"
	"math"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

const (
	// OrderLife is how long a wrapper has to take up an order to stop.
	OrderLife = 30 * time.Second
	// RequeuePatience is how long a wrapper that has saved gets to requeue its job.
	RequeuePatience = 30 * time.Second
	// LeastRequeueDelay is the shortest delay, in seconds, within which Gavel counts on reaching a requeued job.
	LeastRequeueDelay = 10
	// Indefinitely is the begin time that Slurm prints as "Unknown".
	Indefinitely = math.MaxUint32
)

// HeldByGavel includes Slurm's own hold on a job whose pin it found impossible.
// An owner's hold shows as such, even where it has replaced Gavel's.
func (j *Job) HeldByGavel() bool {
	return j.Held() && j.Raw.StateReason != "JobHeldUser" && (j.Lease.Held || j.PinImpossible())
}

// HeldByOthers reports a hold that Gavel must never lift.
func (j *Job) HeldByOthers() bool { return j.Held() && !j.HeldByGavel() }

// Pinned reports whether the job's request is, or is about to be, a pin.
func (j *Job) Pinned() bool { return j.Lease.Pinned != nil && j.Lease.Asked != nil }

// PinImpossible reports whether Slurm has found that no node can meet the pin.
func (j *Job) PinImpossible() bool { return j.Pinned() && j.Raw.StateReason == "BadConstraints" }

// LeaseIsCurrent reports whether the lease is about this task and this run.
func (j *Job) LeaseIsCurrent() bool { return j.Lease.Job == j.Label && j.Lease.Run == j.Run() }

// Starting reports whether the job is pinned to a placement, and is no longer parked or held.
func (j *Job) Starting() bool {
	return j.Pending() && j.LeaseIsCurrent() && j.Pinned() && j.Lease.GPUType != "" && !j.Lease.StandBy &&
		!j.Parked() && (!j.Held() || j.PinImpossible())
}

// Ordered reports whether the running job has been told to stop.
func (j *Job) Ordered() bool { return j.Running() && j.LeaseIsCurrent() && j.Lease.StopUntil != 0 }

// OrderEnd is when an order has failed. One that the wrapper has taken up may take its SaveLimit.
func (j *Job) OrderEnd() time.Time {
	end := time.Unix(j.Lease.StopUntil, 0)
	if j.Reports(jobrecord.Saving, jobrecord.Saved) {
		return end.Add(j.SaveLimit())
	}
	return end
}

// SaveLimit is the longest from taking up an order to the requeue. The program
// has one grace time to reach the end of its step, and another to save.
func (j *Job) SaveLimit() time.Duration {
	return 2*time.Duration(j.Report.GraceSeconds*float64(time.Second)) + 2*RequeuePatience
}

// LeftByItself reports whether the lease's run ended in a requeue that is no move:
// the job's own, or that of a wrapper that could not run the program.
func (j *Job) LeftByItself() bool {
	return j.Lease.Run != j.Run() && j.Report.Run >= j.Lease.Run &&
		(j.Report.Afresh || j.Report.Phase == jobrecord.Exited || j.Report.NotBefore != 0)
}

// Parked reports whether the job's begin time is of Gavel's making.
func (j *Job) Parked() bool {
	begin := j.Raw.EligibleTime.Int()
	return begin == Indefinitely || begin != 0 && (begin == j.Lease.Parked || begin == j.Lease.WasParked)
}

// Delayed reports whether the begin time is Gavel's to lift: it has parked the
// job, or this is the delay, in seconds, that Slurm puts on every requeue.
func (j *Job) Delayed(requeueDelay int64) bool {
	gap := j.Raw.EligibleTime.Int() - j.Raw.SubmitTime.Int() - requeueDelay
	return j.Parked() || j.Run() > 0 && gap >= -1 && gap <= 1
}

// OwnersBegin is the begin time that the job has apart from Gavel's and Slurm's delays; zero if there is none.
func (j *Job) OwnersBegin(requeueDelay int64) time.Time {
	switch {
	case j.Parked() && j.Lease.Begin != 0:
		return time.Unix(j.Lease.Begin, 0)
	case j.Delayed(requeueDelay):
		return time.Time{}
	}
	return j.Raw.EligibleTime.Time()
}

// KeptWaiting reports whether the job waits because a controller has made it.
func (j *Job) KeptWaiting() bool {
	return j.Pending() && j.Lease.Beat != 0 && (j.Parked() || j.Lease.StandBy || j.Lease.Held && j.HeldByGavel())
}

// Submitted is the first submission, in Unix seconds; a requeue resets Slurm's own.
func (j *Job) Submitted() int64 { return cmp.Or(j.Lease.Submitted, j.Raw.SubmitTime.Int()) }

// usedSeconds is the length of the earlier runs that count against the time
// limit: those whose work was kept, and that the job did not end by a requeue of
// its own. Any other rerun starts afresh, as in Slurm.
func (j *Job) usedSeconds() int64 {
	used := j.Lease.UsedSeconds
	if j.Lease.Run == j.Run() || !j.Leased {
		return used
	}
	if j.Lease.Started != 0 {
		used += j.Lease.Charge(j.lastRunSeconds())
	}
	return j.carriedOver(used, j.Lease.Run)
}

// carriedOver returns how much of the seconds used up to the end of an earlier run still counts.
func (j *Job) carriedOver(used int64, run int) int64 {
	switch report := &j.Report; {
	case report.Phase == jobrecord.Exited, report.Afresh && report.Run >= run:
		return 0
	case !report.Movable && report.Phase != jobrecord.Saved:
		return 0
	case report.Continues && j.Asked.TimeLimit > 0:
		return min(used, max(j.Asked.TimeLimit*60-leastToContinue(report), 0))
	}
	return used
}

// leastToContinue is the seconds that a job needs to start, and to save and
// requeue itself ahead of its limit. With less it would end as TIMEOUT.
func leastToContinue(report *jobrecord.Report) int64 {
	// Slurm may send a job its warning a minute early, and submitit asks for 90 s.
	const notice = 150
	return int64(2*(report.StartSeconds+cmp.Or(report.SaveSeconds, report.GraceSeconds))) + notice
}

// lastRunSeconds is the length of the lease's run, less its prolog and epilog.
func (j *Job) lastRunSeconds() int64 {
	began, ended := j.Lease.Started, j.Raw.SubmitTime.Int() // a requeue sets that once the epilog is over
	if report := j.Report; report.Run == j.Lease.Run {
		began += int64(report.PrologSeconds)
		// A run that was pre-empted has not reported its end, so its epilog is taken to be like the last.
		ended = min(ended, cmp.Or(report.Ended, ended-int64(report.EpilogSeconds)))
	}
	return max(ended-began, 0)
}

// SecondsLeft is what the next or the current run may take, at the size of its pin; 0 if unlimited.
func (j *Job) SecondsLeft() int64 { return j.Lease.Stretch(j.unusedSeconds()) }

// unusedSeconds is SecondsLeft at the size that the job asked for.
func (j *Job) unusedSeconds() int64 {
	if j.Asked.TimeLimit == 0 {
		return 0
	}
	return max(j.Asked.TimeLimit*60-j.usedSeconds(), 1)
}

// MinutesLeft is SecondsLeft as a time limit. It is rounded up, since a limit of 0 would end the job.
func (j *Job) MinutesLeft() int64 { return j.MinutesAt(j.GPUs()) }

// RenewedLease returns the lease, brought up to the job's present run.
func (j *Job) RenewedLease() jobrecord.Lease {
	l := j.Lease
	if l.Run != j.Run() {
		l.UsedSeconds, l.Revoked = j.usedSeconds(), j.revoked()
		l.Given, l.Move = j.Given(), j.renewedMove()
		if l = WithoutRun(l); j.Running() && j.Pinned() {
			// Slurm has restarted it under the old pin.
			l.GPUType, l.Shared = j.Lease.GPUType, j.Lease.Shared
		}
	}
	if l.Parked, l.WasParked = j.Raw.EligibleTime.Int(), 0; !j.Parked() {
		l.Parked, l.Begin = 0, 0
	}
	l.Job, l.Run, l.Submitted = j.Label, j.Run(), j.Submitted()
	return l
}

// WithoutRun clears what a lease says of one run.
func WithoutRun(l jobrecord.Lease) jobrecord.Lease {
	l.GPUType, l.GPUMemory, l.Shared, l.Started, l.StopUntil, l.Ignored = "", 0, false, 0, 0, 0
	l.StandBy, l.Preempting, l.Exempt = false, 0, false
	return l
}
