package snapshot

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
)

// outsideJobs lists the GPU jobs that Slurm may start on the nodes by itself, or has, oldest first.
func outsideJobs(jobs []*jobcache.Job, view *View, now time.Time) []cluster.OutsideJob {
	var others []*jobcache.Job
	for _, j := range jobs {
		if seen := view.Seen(j); !j.Gone() && (seen == nil || seen.State <= cluster.Blocked && view.Rules.Elsewhere(j) != "") && j.Outline() != nil {
			others = append(others, j)
		}
	}
	slices.SortStableFunc(others, func(a, b *jobcache.Job) int { return cmp.Compare(a.Outline().Submitted, b.Outline().Submitted) })

	var list []cluster.OutsideJob
	hetJobs := map[int64]int{} // where in the list each waiting one is
	for _, j := range others {
		job, competes := describeOutside(j, view, now)
		if !competes {
			continue
		}
		if het := j.Outline().HetJob; het != 0 && job.State != cluster.Running {
			if at, listed := hetJobs[het]; listed {
				list[at] = withComponent(list[at], job)
				continue
			}
			hetJobs[het] = len(list)
		}
		list = append(list, job)
	}
	return list
}

// describeOutside also reports whether the job runs on the managed nodes, or could.
func describeOutside(j *jobcache.Job, view *View, now time.Time) (_ cluster.OutsideJob, competes bool) {
	o, rules := *j.Outline(), view.Rules
	s, job := rules.site, cluster.OutsideJob{ID: j.ID, Label: o.Label, User: o.User, TimeLeft: o.TimeLimit}
	job.Priority, job.Queued = rules.priority(o.Priority, o.Nice), time.Unix(o.Queued, 0)
	if view.Seen(j) != nil {
		// Its begin time and its partitions may be those of Gavel's making.
		o.Place.Partitions, o.Eligible, job.Rank = rules.Elsewhere(j), 0, view.Seen(j).Rank
	} else if j.Record != nil && j.Record.InScope {
		job.LeftToSlurm = rules.leftToSlurm[j]
	}
	if !o.Pending {
		job.Partition, job.Tier = s.HighestTier(o.Place.Partitions)
		job.State, job.Placement, job.TimeLeft = cluster.Running, s.OutsidePlacement(&o), timeLeft(o.TimeLimit, time.Unix(o.Started, 0), now)
		job.CPUsPerNode, job.MemoryMBPerNode = int(o.Totals.CPUs/o.Totals.Nodes), o.Totals.MemoryMB/o.Totals.Nodes
		job.Preemption.Class = rules.class(job.Partition, o.QOS, o.Preemptable)
		return job, !job.Placement.IsZero()
	}
	need, place := o.Need, o.Place
	place.Partitions = s.OpenTo(place.Partitions, o.Account, o.QOS, o.TimeLimit)
	job.Partition, job.Tier = s.HighestTier(cmp.Or(place.Partitions, o.Place.Partitions))
	if need.Nodes = s.Allowed(place, now, o.TimeLimit); len(need.Nodes) == 0 && job.LeftToSlurm == "" {
		return job, false
	}
	if len(need.Nodes) == len(s.Nodes()) {
		need.Nodes = nil
	}
	if o.Blocked || o.Eligible > now.Unix() {
		job.State = cluster.Blocked
	} else {
		job.State, job.Needs = cluster.Waiting, []cluster.Need{need}
	}
	return job, true
}

// withComponent adds to a heterogeneous job, which starts only when all its components can.
func withComponent(whole, part cluster.OutsideJob) cluster.OutsideJob {
	whole.LeftToSlurm, whole.Needs = cmp.Or(whole.LeftToSlurm, part.LeftToSlurm), append(whole.Needs, part.Needs...)
	if whole.State == cluster.Blocked || part.State == cluster.Blocked {
		whole.State, whole.Needs = cluster.Blocked, nil
	}
	return whole
}
