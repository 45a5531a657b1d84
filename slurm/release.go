package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

const (
	// releasePatience is how long ReleaseAll waits for jobs in mid-move, and
	// for Slurm to come back, after it last made progress.
	releasePatience = 15 * time.Second
	releasePause    = 250 * time.Millisecond
)

// errInFlight means that a job is about to be pending, and can be restored then.
var errInFlight = errors.New("it is still being requeued")

// ReleaseAll lifts every hold of Gavel's, in any partition, and restores every
// pending job's request. It needs nothing but Slurm. An error names the jobs
// that could not be freed; the others are freed all the same.
func (c *Cluster) ReleaseAll(ctx context.Context) (Released, error) {
	c.ledger = nil
	var released Released
	if err := c.sweep(ctx); err != nil {
		return released, err
	}
	left := slices.Clone(c.queue.order)
	for deadline := c.now().Add(releasePatience); ; c.sleep(releasePause) {
		last := c.now().After(deadline) || ctx.Err() != nil
		before := len(left)
		var err error
		if left, err = c.freeEach(ctx, left, last, &released); len(left) < before {
			deadline = c.now().Add(releasePatience)
		}
		if fatal(ctx, err) && (last || !errors.Is(err, ErrUnavailable)) {
			return released, fmt.Errorf("%d jobs may still be held: %w", len(left), err)
		}
		if len(left) == 0 || last {
			return released, err
		}
	}
}

// freeEach returns the jobs that need another try. It stops at an outage, and
// puts the job that met it last, in case the fault is that job's alone.
func (c *Cluster) freeEach(ctx context.Context, jobs []*job, last bool, released *Released) ([]*job, error) {
	var left []*job
	var errs []error
	for i, j := range jobs {
		err := c.free(ctx, j, last, released)
		if fatal(ctx, err) {
			return slices.Concat(jobs[i+1:], left, []*job{j}), err
		}
		if err != nil {
			left, errs = append(left, j), append(errs, fmt.Errorf("job %s: %w", j.why("").Job, err))
		}
	}
	return left, errors.Join(errs...)
}

// free sets one job free as far as Slurm allows. The last try waits for nothing.
func (c *Cluster) free(ctx context.Context, j *job, last bool, released *Released) error {
	if err := c.read(ctx, j, "look for Gavel's marks on it"); err != nil || j.gone || j.record == nil {
		return err
	}
	t, listed := &turn{job: j}, j.listed("")
	var err error
	switch {
	case j.sealed != nil && j.held():
		return errors.New(j.unfit + "; release it with scontrol")
	case !j.leased:
		return nil
	case j.pending():
		if err = c.giveBack(ctx, t); err == nil {
			released.Freed = append(released.Freed, listed)
		}
	case !last && (j.completing() || j.ordered() && j.reports(jobrecord.Saving, jobrecord.Saved)):
		return errInFlight
	default:
		if err = c.letRun(ctx, t); err == nil && j.record != nil && j.pinned() {
			listed.Reason = fmt.Sprintf("runs pinned to %s", j.lease.Pinned.Nodes)
			released.Pinned = append(released.Pinned, listed)
		}
	}
	if errors.Is(err, rest.ErrNoJob) {
		return nil
	}
	return err
}

// giveBack leaves a pending job as its owner submitted it.
func (c *Cluster) giveBack(ctx context.Context, t *turn) error {
	if t.pinned() && !t.held() {
		if err := c.holdFor(ctx, t, "it must not start while its request is restored"); err != nil {
			return err
		}
		if err := c.confirm(ctx, t.job, (*record).pending); err != nil {
			return err
		}
	}
	if t.pinned() {
		if err := c.unpin(ctx, t); err != nil {
			return err
		}
	}
	// A paused job passes to its owner's hold, which `gavel-srun --resume` can lift.
	handed := t.heldByUs() && t.report.Paused && c.wire.Command(ctx, t.why("it is paused"), "uhold", t.label) == nil
	var err error
	if t.heldByUs() && !handed {
		err = c.release(ctx, t.job, "give it back to Slurm")
	} else if c.delayed(t.record) && t.raw.EligibleTime.Time().After(c.now()) {
		err = c.update(ctx, t.job, rest.JobUpdate{BeginTime: t.earliest()}, "lift the begin time that Gavel caused")
	}
	if err != nil {
		return err
	}
	return c.eraseLease(ctx, t.job)
}

// letRun undoes what can be undone on a job that is not pending.
func (c *Cluster) letRun(ctx context.Context, t *turn) error {
	if t.lease.Held || t.ordered() {
		if err := c.withdraw(ctx, t); err != nil {
			return err
		}
		// Requeued just before the order was withdrawn, it would wait for its old nodes.
		if err := c.confirm(ctx, t.job, func(r *record) bool { return !r.pending() }); err != nil {
			return err
		}
	}
	if !t.pinned() {
		return c.eraseLease(ctx, t.job)
	}
	if t.running() && t.raw.Nice != t.asked.Nice {
		if err := c.update(ctx, t.job, rest.JobUpdate{Nice: new(t.asked.Nice)}, "restore its nice value"); err != nil {
			return err
		}
	}
	if l := t.lease; l.Beat != 0 {
		l.Controller, l.Beat = "", 0
		return c.storeLease(ctx, t.job, l, "erase the heartbeat")
	}
	return nil
}

func (c *Cluster) eraseLease(ctx context.Context, j *job) error {
	return c.update(ctx, j, rest.JobUpdate{AdminComment: new(jobrecord.Strip(j.raw.AdminComment))}, "erase its lease")
}
