package record

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// Past is slurm.Past.
type Past struct {
	Job, User string
	Run       int
	Submitted time.Time
	Used, Ran time.Duration
}

// Past returns what Slurm would no longer know of the job if its lease were
// erased, or if it were requeued. It reports false for one that has never started.
func (j *Job) Past(now time.Time) (Past, bool) {
	if j.Run() == 0 && j.Pending() {
		return Past{}, false
	}
	p := Past{Job: j.Label, User: j.Raw.UserName, Run: j.Run(), Submitted: time.Unix(j.Submitted(), 0)}
	switch {
	case j.Running():
		ran := now.Unix() - j.Raw.StartTime.Int() - int64(j.Report.PrologSeconds)
		p.Used, p.Ran = seconds(j.usedSeconds()), seconds(j.Lease.Charge(max(ran, 0)))
	case j.State.Completing && j.Lease.Run != j.Run() && j.Lease.Started != 0:
		// The end of the run shows only once it has wound up.
		ran := now.Unix() - j.Lease.Started - int64(j.Report.PrologSeconds)
		p.Run, p.Used, p.Ran = j.Lease.Run, seconds(j.Lease.UsedSeconds), seconds(j.Lease.Charge(max(ran, 0)))
	default:
		p.Used = seconds(j.usedSeconds())
	}
	return p, true
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

// Recall completes a reading, just decoded, of a job that has no lease. It does
// nothing if the past is that of another job, since Slurm uses ids again.
func (j *Job) Recall(p Past) {
	submitted := p.Submitted.Unix()
	sameJob := j.Raw.SubmitTime.Int() == submitted || j.Run() > 0 && j.Raw.SubmitTime.Int() > submitted
	if j.Leased || j.LeaseErr != nil || !sameJob || j.Raw.UserName != p.User || j.Run() < p.Run {
		return
	}
	used := p.Used
	if j.Run() > p.Run {
		used += p.Ran
	}
	j.Lease = jobrecord.Lease{Submitted: submitted}
	// A run that Slurm has started by itself has the whole time limit.
	if !j.Running() && j.Run() <= p.Run+1 {
		j.Lease.UsedSeconds = int64(used.Seconds())
		if j.Run() > p.Run {
			j.Lease.UsedSeconds = j.carriedOver(j.Lease.UsedSeconds, p.Run)
		}
	}
}
