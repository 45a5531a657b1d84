package slurm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

const (
	// stepsPerTurn is the longest chain of steps that one job can need at once.
	stepsPerTurn = 4
	// maxLoose is how many loose jobs can be held well before a stopped job has left its GPUs.
	maxLoose = 16
	// failurePause spaces out the writes to a job after one has failed.
	failurePause = 2 * time.Second
)

// turn is one job's part in an Enact.
type turn struct {
	*job
	// seen is the job in the Snapshot; nil if it was not there.
	seen *cluster.Job
	// want is the plan for it. It keeps a job that the plan leaves out where it is.
	want cluster.Decision
	plan map[cluster.JobID]cluster.Decision
	// carrier is set for the jobs that carry the heartbeat.
	carrier bool
}

// Enact takes the steps towards a plan that are possible now, and never waits.
// The plan must follow from the last Snapshot. While busy is true, hand-overs or
// a backlog are under way, and the next Snapshot should follow soon. An error
// about one job does not keep the others from their steps.
func (c *Cluster) Enact(ctx context.Context, plan cluster.Plan) (busy bool, err error) {
	if c.ledger == nil {
		return false, errors.New("no step is taken without a fresh snapshot")
	}
	defer func() { c.ledger = nil }()
	urgent, loose, others := c.turns(plan)
	// GPUs that came free now would go to a loose job, not to the planned one.
	// So until those are held, no job is stopped, and what can wait does.
	if c.queue.overrun = len(loose) > maxLoose && !c.options.DryRun; c.queue.overrun {
		others = nil
	}
	busy = c.queue.behind || c.queue.overrun
	var errs []error
	for _, batch := range []struct {
		turns  []turn
		budget time.Duration
	}{{urgent, 4 * callBudget}, {loose, 3 * callBudget}, {others, callBudget}} {
		deadline := c.now().Add(batch.budget)
		for i := range batch.turns {
			t := &batch.turns[i]
			if c.next(t) == nil {
				busy = busy || t.underway()
				continue
			}
			if c.now().After(deadline) {
				busy = true
				break
			}
			err := c.advance(ctx, t)
			if busy = busy || t.underway(); err != nil {
				errs = append(errs, fmt.Errorf("job %s: %w", t.why("").Job, err))
			}
			if fatal(ctx, err) {
				return false, errors.Join(errs...)
			}
		}
	}
	return busy && !c.options.DryRun, errors.Join(errs...)
}

// turns pairs each job with its decision. The hand-overs are urgent, and a job
// that Slurm could start by itself is loose. Starts lead the urgent turns, or
// their GPUs would stand idle through all the stops at the end of a round.
func (c *Cluster) turns(plan cluster.Plan) (urgent, loose, others []turn) {
	placed := map[cluster.JobID]cluster.Decision{}
	decisions := make(map[cluster.JobID]*cluster.Decision, len(plan.Decisions))
	for i, d := range plan.Decisions {
		if decisions[d.Job] = &plan.Decisions[i]; !d.Placement.IsZero() {
			placed[d.Job] = d
		}
	}
	var leaving []turn
	carriers := 0
	now := c.now()
	others = make([]turn, 0, len(c.queue.order))
	for _, j := range c.queue.order {
		if j.gone || j.record == nil {
			continue
		}
		t := turn{job: j, seen: c.ledger.views[j], plan: placed}
		if d := decisions[j.id]; d != nil {
			t.want = *d
		} else if t.seen != nil {
			t.want.Placement = t.seen.Placement
		}
		if t.carrier = carriers < heartbeatCarriers && j.kept(); t.carrier {
			carriers++
		}
		switch {
		case t.carrier || j.pending() && !t.want.Placement.IsZero():
			urgent = append(urgent, t)
		case !j.pending() || j.pinned():
			leaving = append(leaving, t)
		case t.seen != nil && j.loose(now):
			loose = append(loose, t)
		default:
			others = append(others, t)
		}
	}
	return append(urgent, leaving...), loose, others
}

// loose leaves out a job that cannot be held, so that it does not put off every stop.
func (j *job) loose(now time.Time) bool {
	return !j.held() && !j.depends() && !j.hasDeadline() && j.raw.EligibleTime.Int() <= now.Unix()+5 && !now.Before(j.retryAt)
}

// underway reports whether the job is in a hand-over that may end at any moment.
func (t *turn) underway() bool {
	return !t.gone && t.record != nil && (t.stale || t.seen != nil && (t.starting() || t.ordered() || t.completing()))
}

// advance takes a job's steps, each decided on a reading made just before it.
func (c *Cluster) advance(ctx context.Context, t *turn) error {
	if c.options.DryRun {
		return c.rehearse(ctx, t)
	}
	for range stepsPerTurn {
		if err := c.read(ctx, t.job, "check it before a write"); err != nil {
			return err
		}
		step := c.next(t)
		if step == nil {
			return nil
		}
		switch err := step(c, ctx, t); {
		case errors.Is(err, errOvertaken), errors.Is(err, rest.ErrNoJob):
			t.stale = true
			return nil
		case err != nil:
			t.stale, t.retryAt = true, c.now().Add(failurePause)
			return err
		case t.stale || c.next(t) == nil:
			return nil
		}
	}
	return nil
}

// rehearse takes the steps of a dry run on a copy of the job, once for each new wish.
func (c *Cluster) rehearse(ctx context.Context, t *turn) error {
	wish := fmt.Sprint(t.run(), t.raw.JobState, t.want.Placement)
	if t.rehearsed == wish {
		return nil
	}
	t.rehearsed = wish
	job, stand := *t.job, *t
	stand.job = &job
	c.ledger.views[&job] = t.seen
	for range stepsPerTurn {
		step := c.next(&stand)
		if step == nil || job.stale {
			break
		}
		if err := step(c, ctx, &stand); err != nil {
			return err
		}
	}
	return nil
}
