package misses

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// Limits remembers the QOS, association and licence limits that held jobs back.
// Such a limit shows only on a released job, and trying every job of a large
// queue against it would leave GPUs idle, so one miss speaks for all like jobs.
type Limits map[subject]*limit

// subject is one job, or all jobs of a user in an account and a QOS.
type subject struct {
	job                cluster.JobID
	user, account, qos string
}

type limit struct {
	// reason is Slurm's state_reason; empty once the pause is over.
	reason string
	// It concerns jobs of at least this many GPUs, on these types; on all if there are none.
	gpus  int
	types []string
	// until is when to try again, and pause how long the last wait for that was.
	until time.Time
	pause time.Duration
}

func likeJobs(j *record.Job) subject {
	return subject{user: j.Raw.UserName, account: j.Raw.Account, qos: j.Raw.QOS}
}

// Record notes the limit that a released job has met.
func (ls Limits) Record(j *record.Job, now time.Time, round time.Duration) {
	who := subject{job: j.ID()}
	// An exclusive job counts with all the GPUs of its nodes, so others that ask for as many may fit.
	if j.ReasonHas("GRES", "Jobs") && !j.ReasonHas("PerJob", "PerNode", "Min") && !j.Demand.Exclusive {
		who = likeJobs(j)
	}
	l := ls[who]
	if l == nil {
		l = &limit{}
		ls[who] = l
	}
	if !now.Before(l.until) {
		l.gpus, l.types = j.GPUs(), nil
		l.pause = min(max(2*l.pause, round, 10*time.Second), 10*max(round, 6*time.Second))
		l.until = now.Add(l.pause)
	}
	// The limit may be on one type only.
	if l.reason, l.gpus = j.Raw.StateReason, min(l.gpus, j.GPUs()); j.ReasonHas("GRES") {
		l.types = append(l.types, j.Lease.GPUType)
	} else {
		l.gpus, l.types = 0, nil
	}
}

// Narrow returns a job's request without the types on which it is at a limit.
// If none of the types that it fits on is left, it gives Slurm's reason.
func (ls Limits) Narrow(j *record.Job, r cluster.Request, fitting []string) (_ cluster.Request, reason string) {
	if len(ls) == 0 {
		return r, ""
	}
	for _, who := range []subject{{job: j.ID()}, likeJobs(j)} {
		l := ls[who]
		if l == nil || l.reason == "" || r.GPUs < l.gpus {
			continue
		}
		open := r.Types
		if len(open) == 0 {
			open = fitting
		}
		open = slices.DeleteFunc(slices.Clone(open), func(gpuType string) bool { return slices.Contains(l.types, gpuType) })
		if len(l.types) == 0 || len(open) == 0 {
			return r, l.reason
		}
		r.Types = open
	}
	return r, ""
}

// Ease forgets the limits that may have been reached by a run that is now over.
func (ls Limits) Ease(j *record.Job) {
	maps.DeleteFunc(ls, func(who subject, l *limit) bool {
		if who.job != 0 {
			// No other job's end lifts a limit on the job's own size or place.
			own := []string{"PerJob", "PerNode", "Partition", "Invalid"}
			return who.user == j.Raw.UserName || !slices.ContainsFunc(own, func(part string) bool { return strings.Contains(l.reason, part) })
		}
		return who.user == j.Raw.UserName || who.account == j.Raw.Account || strings.Contains(l.reason, "Grp")
	})
}

// Expire ends each pause that is over, but remembers its length for a while.
func (ls Limits) Expire(now time.Time) {
	maps.DeleteFunc(ls, func(_ subject, l *limit) bool {
		if !now.Before(l.until) {
			l.reason = ""
		}
		return now.After(l.until.Add(l.pause))
	})
}
