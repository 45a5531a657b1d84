package snapshot

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
)

// outsideJobs lists the GPU jobs that compete for the nodes and are not in the view, oldest first.
func outsideJobs(jobs []*jobcache.Job, view *View, now time.Time) []cluster.OutsideJob {
	var others []*jobcache.Job
	for _, j := range jobs {
		if !j.Gone() && (j.Record == nil || view.Seen(j) == nil) && j.Outline() != nil {
			others = append(others, j)
		}
	}
	slices.SortStableFunc(others, func(a, b *jobcache.Job) int { return cmp.Compare(a.Outline().Submitted, b.Outline().Submitted) })

	var list []cluster.OutsideJob
	hetJobs := map[int64]int{} // where in the list each waiting one is
	for _, j := range others {
		job, competes := describeOutside(j, view.Rules, now)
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
func describeOutside(j *jobcache.Job, rules *Rules, now time.Time) (_ cluster.OutsideJob, competes bool) {
	o, s := j.Outline(), rules.site
	job := cluster.OutsideJob{ID: j.ID, Label: o.Label, User: o.User, Rank: cluster.Rank{Priority: o.Priority}, TimeLeft: o.TimeLimit}
	if j.Record != nil && j.Record.InScope {
		job.LeftToSlurm = rules.leftToSlurm[j]
	}
	job.Partition, job.Tier = s.HighestTier(o.Place.Partitions)
	if !o.Pending {
		job.State, job.Placement, job.TimeLeft = cluster.Running, s.OutsidePlacement(o), timeLeft(o.TimeLimit, time.Unix(o.Started, 0), now)
		return job, !job.Placement.IsZero()
	}
	need, place := o.Need, o.Place
	if rules.cooperative {
		place.Partitions = s.OpenTo(place.Partitions, o.Account, o.QOS, o.TimeLimit)
	}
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
