package jobcache

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	// The head of the queue is the first headPerPartition jobs of each partition, and headJobs at most.
	headPerPartition, headJobs = 8, 48
	// headInterval is the period of Slurm's backfill scheduler, unless a site has changed it.
	headInterval = 30 * time.Second
	// headPause spaces out the readings that follow the ends of jobs.
	headPause = 2 * time.Second
)

// queueHead has the waiting GPU jobs that are most likely to start next. Their
// priorities, and Slurm's plans for them, change without a change of their state.
type queueHead struct {
	jobs []*Job
	at   time.Time
}

// ExpireHead has the jobs at the head of the queue read again.
func (c *Cache) ExpireHead() {
	type entry struct {
		job      *Job
		priority int64
		queue    queueKey
	}
	var waiting []entry
	for _, j := range c.jobs {
		switch r := j.Record; {
		case j.gone, r != nil && (r.Unsplit() || j.brief) && r.KeptWaiting(): // an array is dear to read, and a brief job soon gone
		case r != nil && r.Parked(): // there may be very many, so none gets an Outline
			if r.Pending() && !r.Held() && !r.Depends() {
				waiting = append(waiting, entry{j, j.standing.Priority, queueKey{r.Raw.Partition, true}})
			}
		case j.Outline() != nil && j.Outline().Pending && !j.Outline().Blocked:
			waiting = append(waiting, entry{j, j.Outline().Priority, queueKey{j.Outline().Place.Partitions, false}})
		}
	}
	slices.SortStableFunc(waiting, func(a, b entry) int { return cmp.Compare(b.priority, a.priority) })
	c.head = queueHead{at: c.config.Now()}
	taken := map[queueKey]int{}
	for _, e := range waiting {
		if taken[e.queue]++; taken[e.queue] <= headPerPartition && len(c.head.jobs) < headJobs {
			e.job.headDue, c.head.jobs = true, append(c.head.jobs, e.job)
		}
	}
}

// A queueKey tells apart the queues that each have a head.
type queueKey struct {
	partitions string
	parked     bool
}

// due also holds in full mode once a job has ended, since its GPUs go by the priorities of that moment.
func (h *queueHead) due(now time.Time, effort Effort, jobsEnded bool) bool {
	age := now.Sub(h.at)
	return age >= min(effort.Round, headInterval) || jobsEnded && effort.Mode != cluster.Cooperative && age >= headPause
}

// HeadIsFresh reports whether all of them have been read since.
func (c *Cache) HeadIsFresh() bool {
	return !slices.ContainsFunc(c.head.jobs, func(j *Job) bool { return j.headDue && !j.gone })
}
