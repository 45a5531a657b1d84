package jobcache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap"
)

const (
	// leastPerBatch jobs of each batch are read, even if those before took all the time.
	leastPerBatch = 8
	// dependencyLag is how long Slurm may take to notice that a dependency is met.
	dependencyLag = 6 * time.Second
)

// Effort bounds one Refresh.
type Effort struct {
	Mode  cluster.Mode
	Round time.Duration
	// Budget is the time to spend on a backlog.
	Budget time.Duration
	// UrgentOnly puts off the reads that look for owners' edits and for the wrapper.
	UrgentOnly bool
}

// A batch is the jobs that are to be read for one reason.
type batch struct {
	jobs   []*Job
	reason string
}

// Refresh reads the jobs that need it, the most urgent first, until the time is
// up. It reports whether some had to be left for the next call.
func (c *Cache) Refresh(ctx context.Context, effort Effort) (behind bool, err error) {
	start := c.config.Now()
	watchDependents(c.jobs, c.ended, start)
	if c.head.due(start, effort, slices.ContainsFunc(c.ended, func(j *Job) bool { return j.Outline() != nil && !j.Outline().Pending })) {
		c.ExpireHead()
	}
	c.briefRuns.update(c.jobs, c.ended, start, effort.Round)
	c.ended = nil
	if c.squeueDue(start, effort) {
		c.runSqueue(ctx)
		start = c.config.Now()
	}
	batches := c.dueBatches(start, effort.Round)
	if !effort.UrgentOnly {
		batches = append(batches, batch{c.takeWaiting(start, effort), "look for its owner's edits"})
	}
	for _, b := range batches {
		left, err := c.readBatch(ctx, b, start.Add(effort.Budget))
		if behind = behind || left; err != nil {
			return true, err
		}
	}
	if effort.Mode != cluster.Cooperative {
		budget := min(effort.Budget, scriptBudget)
		if behind || effort.UrgentOnly {
			budget = 0
		}
		c.readScripts(ctx, budget)
	}
	return behind, nil
}

// readBatch reports whether the deadline has left some unread. It reads none that can be inferred.
func (c *Cache) readBatch(ctx context.Context, b batch, deadline time.Time) (behind bool, err error) {
	reads := 0
	read := func(j **Job) bool {
		switch {
		case c.infer(*j):
		case reads >= leastPerBatch && c.config.Now().After(deadline):
			behind = true
		default:
			reads++
			failure := c.Read(ctx, *j, b.reason)
			err = cmp.Or(err, failure)
		}
		return err == nil
	}
	// Side by side, like jobs would all be read before the first could be their model.
	first, alike := c.splitOffAlike(b.jobs)
	if overlap.Each(c.config.Requests, first, read); err == nil {
		overlap.Each(c.config.Requests, alike, read)
	}
	return behind, err
}

// dueBatches sorts out the jobs that are new or may have changed.
func (c *Cache) dueBatches(now time.Time, round time.Duration) []batch {
	var changed, watched, running, head, newRunning, arrived []*Job
	for _, j := range c.jobs {
		switch {
		case j.gone || j.failedReads > 0 && j.Resting(now):
		case j.Record != nil && (j.stale || j.unlisted && !j.Record.Pending()):
			changed = append(changed, j)
		case j.Record != nil && changeDue(j, now):
			watched = append(watched, j)
		case j.Record != nil && progressDue(j, now, round):
			running = append(running, j)
		case j.readAt.IsZero() && j.row.state.Running:
			newRunning = append(newRunning, j)
		case j.stale || j.unlisted || j.readAt.IsZero():
			arrived = append(arrived, j)
		case j.headDue:
			head = append(head, j)
		}
	}
	// Thousands of running jobs take turns.
	slices.SortStableFunc(running, func(a, b *Job) int { return a.readAt.Compare(b.readAt) })
	running = running[:min(len(running), int(c.progressReads.TokensAt(now)))]
	c.progressReads.AllowN(now, len(running))
	return []batch{
		{changed, "its state has changed"},
		{append(watched, running...), "follow its progress"},
		{head, "see its priority, and Slurm's plan for it"},
		{bothEnds(newRunning), "it is new"},
		{bothEnds(arrived), "it is new, or has changed"},
	}
}

// bothEnds orders a backlog so that neither its oldest job nor a newcomer waits for all of it.
func bothEnds(jobs []*Job) []*Job {
	mixed := make([]*Job, len(jobs))
	for i := range mixed {
		if mixed[i] = jobs[i/2]; i%2 == 1 {
			mixed[i] = jobs[len(jobs)-1-i/2]
		}
	}
	return mixed
}

// changeDue reports whether a job is in a hand-over, or about to change in a way that its state does not show.
func changeDue(j *Job, now time.Time) bool {
	r, age := j.Record, now.Sub(j.readAt)
	if r.Starting() || r.Ordered() || r.Moving() {
		return age >= 400*time.Millisecond
	}
	return !r.Running() && j.readAt.Before(j.watchUntil) && age >= 900*time.Millisecond
}

// progressDue reports whether a running job may have a new report.
func progressDue(j *Job, now time.Time, round time.Duration) bool {
	r, interval := j.Record, min(round/2, time.Minute)
	if !r.Running() || !r.InScope || j.brief {
		return false
	}
	// A young run is read more often, to see its wrapper come alive, unless its nodes are still booting.
	if !r.Raw.JobState.Has("CONFIGURING") {
		interval = min(interval, now.Sub(r.Raw.StartTime.Time())/4)
	}
	return now.Sub(j.readAt) >= max(interval, 900*time.Millisecond)
}

// A pollClass goes round the waiting jobs at a fixed pace, however many they
// are. Their owners' edits and releases show only in their own records.
type pollClass struct {
	limiter *rate.Limiter
	next    int
}

// The fast class is for jobs that wait for someone else, and the slow one for the rest.
const (
	fastClass = iota
	slowClass
)

func newPollClasses() [2]pollClass {
	return [...]pollClass{fastClass: {limiter: rate.NewLimiter(5, 10)}, slowClass: {limiter: rate.NewLimiter(2, 4)}}
}

// pollClassOf also gives the least time between two readings of the job.
func pollClassOf(j *Job, effort Effort) (class int, interval time.Duration) {
	switch r := j.Record; {
	case r == nil && j.Outline() == nil:
		return slowClass, 5 * time.Minute
	case r == nil || effort.Mode == cluster.Cooperative || r.Lease.StandBy && (r.Unsplit() || j.brief):
	case !r.Parked() || r.Held() || r.Depends() || r.Report.Paused:
		return fastClass, 2 * time.Second
	}
	return slowClass, min(effort.Round, 30*time.Second)
}

// takeWaiting moves each class on to its next waiting jobs, and returns them.
func (c *Cache) takeWaiting(now time.Time, effort Effort) []*Job {
	var taken []*Job
	for i := range c.pollClasses {
		p := &c.pollClasses[i]
		for range c.jobs {
			if p.limiter.TokensAt(now) < 1 {
				break
			}
			p.next = (p.next + 1) % len(c.jobs)
			j := c.jobs[p.next]
			class, interval := pollClassOf(j, effort)
			if class == i && j.row.state.Pending && !j.gone && !j.stale && !j.readAt.IsZero() && now.Sub(j.readAt) >= interval {
				p.limiter.AllowN(now, 1)
				taken = append(taken, j)
			}
		}
	}
	return taken
}

// watchDependents looks closely, for a while, at the jobs that name one that has ended.
func watchDependents(jobs, ended []*Job, now time.Time) {
	if len(ended) == 0 {
		return
	}
	names := map[string]bool{}
	for _, j := range ended {
		names[fmt.Sprint(j.ID)] = true
		if r := j.Record; r != nil {
			names[fmt.Sprint(r.Raw.ArrayJobID.Int())], names[r.Raw.UserName+" "+r.Raw.Name] = true, true
		}
	}
	for _, j := range jobs {
		r := j.Record
		if r == nil || !r.Depends() {
			continue
		}
		ids := strings.FieldsFunc(r.Raw.Dependency, func(c rune) bool { return c < '0' || c > '9' })
		if strings.Contains(r.Raw.Dependency, "singleton") {
			ids = append(ids, r.Raw.UserName+" "+r.Raw.Name)
		}
		if slices.ContainsFunc(ids, func(id string) bool { return names[id] }) {
			j.watchUntil = now.Add(dependencyLag)
		}
	}
}
