package slurm

import (
	"context"
	"errors"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// errOvertaken ends a step quietly: the job has started, ended or changed hands meanwhile.
var errOvertaken = errors.New("the job has changed")

// writeLease stamps a lease with the heartbeat, and stores it beside the site's own text.
func (c *Cluster) writeLease(ctx context.Context, j *job, l jobrecord.Lease, reason string) error {
	l.RoundSeconds, l.Controller, l.Beat = c.options.Round.Seconds(), c.options.Controller, c.now().Unix()
	return c.storeLease(ctx, j, l, reason)
}

func (c *Cluster) storeLease(ctx context.Context, j *job, l jobrecord.Lease, reason string) error {
	text, err := jobrecord.Write(j.raw.AdminComment, l)
	if err != nil {
		return err
	}
	return c.update(ctx, j, rest.JobUpdate{AdminComment: &text}, reason)
}

// update sends one write, and brings our reading of the job into line with it.
func (c *Cluster) update(ctx context.Context, j *job, u rest.JobUpdate, reason string) error {
	if err := c.wire.Update(ctx, j.why(reason), int64(j.id), u); err != nil {
		return err
	}
	raw := predict(j.raw, u)
	if j.record, j.outline = c.decode(raw, j.record), nil; j.record == nil {
		j.outline = outlineOf(&raw)
	}
	return nil
}

// confirm reads a job back, and ends the step unless it is as expected.
func (c *Cluster) confirm(ctx context.Context, j *job, expected func(*record) bool) error {
	if c.options.DryRun {
		return nil
	}
	run := j.run()
	if err := c.read(ctx, j, "check what a write did"); err != nil {
		return err
	}
	if j.gone || j.record == nil || j.sealed != nil || j.run() != run || !expected(j.record) {
		return errOvertaken
	}
	return nil
}

// predict returns the job as Slurm will show it after an update.
func predict(raw rest.Job, u rest.JobUpdate) rest.Job {
	assign(&raw.AdminComment, u.AdminComment)
	assign(&raw.EligibleTime, u.BeginTime)
	assign(&raw.Nice, u.Nice)
	assign(&raw.TimeLimit, u.TimeLimit)
	assign(&raw.TimeMinimum, u.TimeMinimum)
	assign(&raw.TRESPerJob, u.TRESPerJob)
	assign(&raw.TRESPerNode, u.TRESPerNode)
	assign(&raw.TRESPerSocket, u.TRESPerSocket)
	assign(&raw.TRESPerTask, u.TRESPerTask)
	if u.RequiredNodes != nil {
		raw.RequiredNodes = strings.Join(*u.RequiredNodes, ",")
	}
	if u.Hold != nil {
		if raw.Priority, raw.StateReason = rest.N(1), "None"; *u.Hold {
			raw.Priority, raw.StateReason = rest.N(0), "JobHeldAdmin"
		}
	}
	return raw
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
