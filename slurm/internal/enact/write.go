package enact

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// errOvertaken ends a step quietly: the job has started, ended or changed hands meanwhile.
var errOvertaken = errors.New("the job has changed")

// A writer changes jobs in Slurm, and knows nothing of plans.
//
// Slurm's updates are not atomic, so each request does one thing, and their
// order keeps one rule: the lease tells of a change before it is made, and
// until after it is undone. Each write replaces the job's Record.
type writer struct {
	client   Client
	requests *overlap.Group
	jobs     *jobcache.Cache
	site     *site.Site
	now      func() time.Time
	warn     func(format string, args ...any)

	controller string
	round      time.Duration
	// requeueDelay is the site's, in seconds.
	requeueDelay int64
	// firstNice puts a job first in its tier.
	firstNice           int64
	cooperative, dryRun bool
}

func newWriter(config Config, mode cluster.Mode, round time.Duration) *writer {
	return &writer{
		client: config.Client, requests: config.Requests, jobs: config.Jobs, site: config.Site, now: config.Now, warn: config.Warn,
		controller: config.Controller, round: round, requeueDelay: config.Site.Settings().RequeueDelay(),
		firstNice: record.FirstNice(config.Site.Settings()), cooperative: mode == cluster.Cooperative, dryRun: config.DryRun,
	}
}

// An explanation is what a lease tells the job's owner.
type explanation struct {
	reason string
	// expected is when the job should next run, in Unix seconds; 0 if unknown.
	expected int64
}

// explainedLease returns the job's lease, brought up to date, with an explanation.
func explainedLease(r *record.Job, e explanation) jobrecord.Lease {
	l := r.RenewedLease()
	l.Reason, l.Expected = e.reason, e.expected
	return l
}

func (w *writer) writeLease(ctx context.Context, j *jobcache.Job, l jobrecord.Lease, reason string) error {
	return w.storeLease(ctx, j, w.stamp(l), rest.JobUpdate{}, reason)
}

// stamp adds the heartbeat, and what the config says.
func (w *writer) stamp(l jobrecord.Lease) jobrecord.Lease {
	l.RoundSeconds, l.Controller, l.Beat = w.round.Seconds(), w.controller, w.now().Unix()
	l.GPUMemory, l.Since = w.site.GPUMemory(l.GPUType), w.jobs.Since().Unix()
	return l
}

// storeLease puts a lease beside the site's own text, in one request with another update.
func (w *writer) storeLease(ctx context.Context, j *jobcache.Job, l jobrecord.Lease, with rest.JobUpdate, reason string) error {
	text, err := jobrecord.Write(j.Record.Raw.AdminComment, l)
	if err != nil {
		return err
	}
	with.AdminComment = &text
	return w.update(ctx, j, with, reason)
}

// eraseLease leaves a job that is out of scope without a Record.
func (w *writer) eraseLease(ctx context.Context, j *jobcache.Job) error {
	return w.update(ctx, j, rest.JobUpdate{AdminComment: new(jobrecord.Strip(j.Record.Raw.AdminComment))}, "erase its lease")
}

func (w *writer) update(ctx context.Context, j *jobcache.Job, u rest.JobUpdate, reason string) (err error) {
	u.Tasks = cmp.Or(u.Tasks, j.Record.TasksToKeep())
	why := j.Why(reason)
	if w.requests.Send(func() { err = w.client.Update(ctx, why, int64(j.ID), u) }); err == nil {
		w.jobs.Apply(j, u)
	}
	return err
}

// confirm reads a job back, and ends the step unless it is as expected.
func (w *writer) confirm(ctx context.Context, j *jobcache.Job, expected func(*record.Job) bool) error {
	if w.dryRun {
		return nil
	}
	run := j.Record.Run()
	if err := w.jobs.Read(ctx, j, "check what a write did"); err != nil {
		return err
	}
	if r := j.Record; !j.Live() || r.LeaseErr != nil || r.Run() != run || !expected(r) {
		return errOvertaken
	}
	return nil
}

// whyRefused turns a refusal into errOvertaken if the job has just started.
func (w *writer) whyRefused(ctx context.Context, j *jobcache.Job, err error) error {
	if errors.Is(err, rest.ErrRefused) {
		return cmp.Or(w.confirm(ctx, j, (*record.Job).Pending), err)
	}
	return err
}

// fatal reports whether further requests would fail in the same way. A denial
// does not count, since Slurm can deny access to one job alone.
func fatal(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, rest.ErrUnavailable) || errors.Is(err, rest.ErrToken) ||
		errors.Is(err, rest.ErrConfig))
}
