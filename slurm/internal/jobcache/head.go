package jobcache

import (
	"cmp"
	"slices"
	"time"
)

const (
	// The head of the queue is the first headPerPartition jobs of each partition, and headJobs at most.
	headPerPartition, headJobs = 8, 48
	// headInterval is the period of Slurm's backfill scheduler, unless a site has changed it.
	headInterval = 30 * time.Second
)

// queueHead has the waiting GPU jobs for which Slurm is most likely to be
// clearing nodes. Its plans for them change without a change of their state.
type queueHead struct {
	jobs []*Job
	at   time.Time
}

// ExpireHead has the jobs at the head of the queue read again.
func (c *Cache) ExpireHead() {
	var waiting []*Job
	for _, j := range c.jobs {
		if o := j.Outline(); !j.gone && o != nil && o.Pending && !o.Blocked {
			waiting = append(waiting, j)
		}
	}
	slices.SortStableFunc(waiting, func(a, b *Job) int { return cmp.Compare(b.Outline().Priority, a.Outline().Priority) })
	c.head = queueHead{at: c.config.Now()}
	taken := map[string]int{}
	for _, j := range waiting {
		partitions := j.Outline().Place.Partitions
		if taken[partitions]++; taken[partitions] <= headPerPartition && len(c.head.jobs) < headJobs {
			j.headDue, c.head.jobs = true, append(c.head.jobs, j)
		}
	}
}

// HeadIsFresh reports whether all of them have been read since.
func (c *Cache) HeadIsFresh() bool {
	return !slices.ContainsFunc(c.head.jobs, func(j *Job) bool { return j.headDue && !j.gone })
}
