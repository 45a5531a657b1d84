package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
)

const (
	// callBudget bounds the time that one call spends on a backlog, so that a
	// flood of submissions does not stall hand-overs. The first gets firstBudget.
	callBudget  = 500 * time.Millisecond
	firstBudget = 5 * time.Second
	// dependencyLag is how long Slurm may take to notice that a dependency is met.
	dependencyLag = 6 * time.Second
)

// A lane goes round the waiting jobs at a fixed rate, however many they are.
// Their owners' edits and releases show only in their own records.
type lane struct {
	limiter *rate.Limiter
	next    int
}

// newLanes returns a fast lane for jobs that wait for someone else, and a slow one for the rest.
func newLanes() [2]lane {
	return [...]lane{{limiter: rate.NewLimiter(5, 10)}, {limiter: rate.NewLimiter(2, 4)}}
}

// refresh reads the jobs that need it, the most urgent first, until the time is up.
func (c *Cluster) refresh(ctx context.Context, budget time.Duration) error {
	q, now := &c.queue, c.now()
	q.watchDependents(now)
	var changed, reporting, arrived, others []*job
	for _, j := range q.order {
		switch {
		case j.gone || j.unread > 0 && now.Before(j.retryAt):
		case j.record != nil && (j.stale || j.unlisted && !j.pending()):
			changed = append(changed, j)
		case j.record != nil && c.reportDue(j, now):
			reporting = append(reporting, j)
		case j.readAt.IsZero() && j.row.running:
			others = append(others, j)
		case j.stale || j.unlisted || j.readAt.IsZero():
			arrived = append(arrived, j)
		}
	}
	q.behind = true
	for _, batch := range []struct {
		jobs   []*job
		reason string
	}{
		{changed, "its state has changed"},
		{reporting, "follow its progress"},
		{bothEnds(others), "it is new"},
		{bothEnds(arrived), "it is new, or has changed"},
		{c.rotate(now), "look for its owner's edits"},
	} {
		for i, j := range batch.jobs {
			// Each batch gets a little, even if those before took all the time.
			if i >= 8 && c.now().Sub(now) > budget {
				budget = -1
				break
			}
			if err := c.read(ctx, j, batch.reason); err != nil {
				return err
			}
		}
	}
	q.behind = budget < 0
	c.readHints(ctx, now.Add(min(budget, callBudget)))
	return nil
}

// bothEnds orders a backlog so that neither its oldest job nor a newcomer waits for all of it.
func bothEnds(jobs []*job) []*job {
	mixed := make([]*job, len(jobs))
	for i := range mixed {
		if mixed[i] = jobs[i/2]; i%2 == 1 {
			mixed[i] = jobs[len(jobs)-1-i/2]
		}
	}
	return mixed
}

// reportDue reports whether a job may have news that its state does not show.
func (c *Cluster) reportDue(j *job, now time.Time) bool {
	age := now.Sub(j.readAt)
	switch {
	case j.starting() || j.ordered():
		return age >= 400*time.Millisecond
	case j.running() && j.inScope:
		// A young run is read more often, to see its wrapper come alive.
		young := now.Sub(j.raw.StartTime.Time()) / 4
		return age >= max(min(young, c.options.Round/2, time.Minute), 900*time.Millisecond)
	}
	return j.readAt.Before(j.watchUntil) && age >= 900*time.Millisecond
}

// rotate picks the next waiting jobs of each lane.
func (c *Cluster) rotate(now time.Time) []*job {
	q := &c.queue
	if q.overrun {
		return nil
	}
	var picked []*job
	for i := range q.lanes {
		l := &q.lanes[i]
		for range q.order {
			if l.limiter.TokensAt(now) < 1 {
				break
			}
			l.next = (l.next + 1) % len(q.order)
			j := q.order[l.next]
			if lane, interval := c.laneOf(j); lane == i && j.row.pending && !j.gone && !j.stale && !j.readAt.IsZero() && now.Sub(j.readAt) >= interval {
				l.limiter.AllowN(now, 1)
				picked = append(picked, j)
			}
		}
	}
	return picked
}

func (c *Cluster) laneOf(j *job) (lane int, interval time.Duration) {
	switch {
	case j.record == nil:
		return 1, 5 * time.Minute
	case !j.heldByUs() || j.report.Paused:
		return 0, 2 * time.Second
	}
	return 1, min(c.options.Round, 30*time.Second)
}

// watchDependents looks closely, for a while, at the jobs that name one that has ended.
func (q *queue) watchDependents(now time.Time) {
	names := map[string]bool{}
	for _, j := range q.ended {
		names[fmt.Sprint(j.id)] = true
		if j.record != nil {
			names[fmt.Sprint(j.raw.ArrayJobID.Int())], names[j.raw.UserName+" "+j.raw.Name] = true, true
		}
	}
	q.ended = nil
	if len(names) == 0 {
		return
	}
	for _, j := range q.order {
		if j.record == nil || !j.depends() {
			continue
		}
		ids := strings.FieldsFunc(j.raw.Dependency, func(r rune) bool { return r < '0' || r > '9' })
		if strings.Contains(j.raw.Dependency, "singleton") {
			ids = append(ids, j.raw.UserName+" "+j.raw.Name)
		}
		if slices.ContainsFunc(ids, func(id string) bool { return names[id] }) {
			j.watchUntil = now.Add(dependencyLag)
		}
	}
}

// readHints looks for the wrapper in the batch scripts of jobs that have never
// run. A hint only improves a job's first placement, so a failure is passed
// over, and after a flood of submissions the hints come slowly.
func (c *Cluster) readHints(ctx context.Context, deadline time.Time) {
	hints := c.queue.hints
	if c.config == nil || c.queue.overrun || hints.TokensAt(c.now()) < 2 {
		return
	}
	lacking := slices.DeleteFunc(slices.Clone(c.queue.order), func(j *job) bool {
		return j.gone || j.hinted || j.record == nil || !j.inScope || j.unfit != "" || !j.pending() || !j.raw.BatchFlag || j.report.Phase != ""
	})
	for _, j := range bothEnds(lacking) {
		if !c.now().Before(deadline) {
			return
		}
		if array := c.arrayOf(j); array != nil && array.hinted {
			j.hint, j.hinted = array.hint, true
			continue
		}
		if !hints.AllowN(c.now(), 1) {
			return
		}
		script, err := c.wire.Show(ctx, j.why("look for gavel-srun in its batch script"), "write", "batch_script", fmt.Sprint(j.id), "-")
		if j.hinted = true; err != nil {
			return
		}
		j.hint, _ = jobspec.FromScript(script, time.Unix(j.submitted(), 0))
	}
}

// profile returns the wrapper's report or, before there is one, the hint.
func (j *job) profile() *jobrecord.Report {
	if j.report.Phase == "" {
		return &j.hint
	}
	return &j.report
}
