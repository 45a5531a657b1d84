package slurm

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// limits remembers why Slurm would not start jobs. A QOS or association limit
// shows only on a released job, and trying every job of a large queue against
// it would leave GPUs idle, so one refusal speaks for all like jobs.
type limits map[subject]*refusal

// subject is one job, or all jobs of a user in an account and a QOS.
type subject struct {
	job                cluster.JobID
	user, account, qos string
}

type refusal struct {
	reason string
	// It concerns jobs of at least this many GPUs, on these types; on all if there are none.
	gpus  int
	types []string
	// until is when to try again, and wait how long the last pause was.
	until time.Time
	wait  time.Duration
}

func groupOf(r *record) subject {
	return subject{user: r.raw.UserName, account: r.raw.Account, qos: r.raw.QOS}
}

// isLimit tells a state_reason that more waiting for GPUs will not cure.
func isLimit(reason string) bool {
	return containsAny(reason, "QOS", "Assoc", "Max", "Limit", "Partition", "Licenses", "Account", "BurstBuffer", "Invalid")
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// refuse records the reason of a job that did not start.
func (l limits) refuse(j *job, now time.Time, round time.Duration) {
	reason, who := j.raw.StateReason, subject{job: j.id}
	if containsAny(reason, "GRES", "Jobs") && !containsAny(reason, "PerJob", "PerNode", "Min") {
		who = groupOf(j.record)
	}
	r := l[who]
	if r == nil {
		r = &refusal{}
		l[who] = r
	}
	if !now.Before(r.until) {
		r.gpus, r.types = j.demand.gpus, nil
		r.wait = min(max(2*r.wait, round, 10*time.Second), 10*max(round, 6*time.Second))
		r.until = now.Add(r.wait)
	}
	// The limit may be on one type only.
	if r.reason, r.gpus = reason, min(r.gpus, j.demand.gpus); strings.Contains(reason, "GRES") {
		r.types = append(r.types, j.lease.GPUType)
	} else {
		r.gpus, r.types = 0, nil
	}
}

// narrow takes the refused types out of a request, and gives the reason if none is left.
func (l limits) narrow(j *job, request *cluster.Request, s *site) string {
	if len(l) == 0 {
		return ""
	}
	for _, who := range []subject{{job: j.id}, groupOf(j.record)} {
		r := l[who]
		if r == nil || r.reason == "" || request.GPUs < r.gpus {
			continue
		}
		open := request.Types
		if len(open) == 0 {
			open = s.fit(j.demand).types
		}
		if open = without(open, r.types); len(r.types) == 0 || len(open) == 0 {
			return "Slurm holds it back: " + r.reason
		}
		request.Types = open
	}
	return ""
}

// ease forgets the refusals that may have been due to a job that has now left its GPUs.
func (l limits) ease(r *record) {
	maps.DeleteFunc(l, func(who subject, held *refusal) bool {
		return who.job != 0 && !containsAny(held.reason, "PerJob", "PerNode", "Partition", "Invalid") ||
			who.user == r.raw.UserName || who.job == 0 && (who.account == r.raw.Account || strings.Contains(held.reason, "Grp"))
	})
}

// expire ends each pause, but remembers its length for a while.
func (l limits) expire(now time.Time) {
	maps.DeleteFunc(l, func(_ subject, r *refusal) bool {
		if !now.Before(r.until) {
			r.reason = ""
		}
		return now.After(r.until.Add(r.wait))
	})
}
