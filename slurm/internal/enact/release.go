package enact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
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

// Released is slurm.Released, with a reading of each job.
type Released struct{ Freed, Pinned []*record.Job }

// A releaser frees jobs, and lists them.
type releaser struct {
	config   Config
	write    *writer
	guards   *guards
	released Released
	// denied has an error for each job that Slurm denies access to. Trying again would not help.
	denied []error
	// resumed is set when a job in a cooperative move has been let start, or a resized one is stopping. Both count as progress.
	resumed bool
	// signalled has when each resized job was last told to stop. It is nil if those are to run on.
	signalled map[cluster.JobID]time.Time
}

// ReleaseAll lifts every begin time and hold of Gavel's, restores every pending job's request,
// and takes down the guards. It needs no Snapshot. With restoreSizes, it first stops the jobs that run at another size than they asked for.
func ReleaseAll(ctx context.Context, config Config, mode cluster.Mode, round time.Duration, restoreSizes bool) (Released, error) {
	if err := config.Jobs.PollAll(ctx); err != nil {
		return Released{}, err
	}
	r := releaser{config: config, write: newWriter(config, mode, round), guards: newGuards(config)}
	if restoreSizes {
		r.signalled = map[cluster.JobID]time.Time{}
	}
	err := r.freeAll(ctx)
	for _, list := range [][]*record.Job{r.released.Freed, r.released.Pinned} {
		slices.SortStableFunc(list, func(a, b *record.Job) int { return cmp.Compare(a.ID(), b.ID()) })
	}
	if !fatal(ctx, err) {
		err = errors.Join(err, r.guards.removeAll(ctx))
	}
	return r.released, err
}

// freeAll tries again until every job is free, or none has been for a while.
func (r *releaser) freeAll(ctx context.Context) error {
	config := r.config
	left := waitingFirst(config.Jobs.MayBeMarked(ctx))
	for deadline := config.Now().Add(releasePatience); ; config.Sleep(releasePause) {
		last := config.Now().After(deadline) || ctx.Err() != nil
		before := len(left)
		var err error
		if left, err = r.freeEach(ctx, left, last); len(left) < before || r.resumed {
			deadline, r.resumed = config.Now().Add(releasePatience), false
		}
		if fatal(ctx, err) && (last || !errors.Is(err, rest.ErrUnavailable)) {
			return errors.Join(append(r.denied, fmt.Errorf("%d jobs may still be parked: %w", len(left), err))...)
		}
		if len(left) == 0 || last {
			return errors.Join(append(r.denied, err)...)
		}
	}
}

// waitingFirst sorts the jobs in case the release is cut short: those known to wait under a lease,
// then those known to run under one, and then the rest.
func waitingFirst(jobs []*jobcache.Job) []*jobcache.Job {
	rank := func(j *jobcache.Job) int {
		switch r := j.Record; {
		case r == nil || !r.Leased:
			return 2
		case r.Pending() || r.Ordered() || r.Moving():
			return 0
		}
		return 1
	}
	slices.SortStableFunc(jobs, func(a, b *jobcache.Job) int { return rank(a) - rank(b) })
	return jobs
}

// freeEach returns the jobs that need another try. It stops at an outage, and
// puts the job that met it last, in case the fault is that job's alone.
func (r *releaser) freeEach(ctx context.Context, jobs []*jobcache.Job, last bool) ([]*jobcache.Job, error) {
	var left []*jobcache.Job
	var errs []error
	var outage error
	begun := 0
	overlap.Each(r.config.Requests, jobs, func(job **jobcache.Job) bool {
		begun++
		switch j, err := *job, r.free(ctx, *job, last); {
		case fatal(ctx, err):
			left, outage = append(left, j), err
		case errors.Is(err, rest.ErrRights):
			r.denied = append(r.denied, fmt.Errorf("job %s: %w", j.Why("").Job, err))
		case err != nil:
			left, errs = append(left, j), append(errs, fmt.Errorf("job %s: %w", j.Why("").Job, err))
		}
		return outage == nil
	})
	return slices.Concat(jobs[begun:], left), cmp.Or(outage, errors.Join(errs...))
}

// free sets one job free as far as Slurm allows. The last try waits for nothing.
func (r *releaser) free(ctx context.Context, j *jobcache.Job, last bool) error {
	if err := r.write.jobs.Read(ctx, j, "look for Gavel's marks on it"); err != nil || !j.Live() {
		return err
	}
	read := j.Record
	if read.Pending() && read.Moving() && !read.Held() && !last {
		if err := r.endMove(ctx, j); !errors.Is(err, rest.ErrRefused) {
			return cmp.Or(err, errInFlight)
		}
	}
	leaving := read.State.Completing || read.Ordered() && read.Reports(jobrecord.Saving, jobrecord.Saved)
	var err error
	switch {
	case read.LeaseErr != nil && read.Held():
		return errors.New(read.Unsupported + "; release it with scontrol")
	case !read.Leased:
		return nil
	case read.Pending():
		if err = r.write.giveBack(ctx, j, explanation{}); err == nil {
			r.released.Freed = append(r.released.Freed, read)
		}
	case !last && r.signalled != nil && mayStopForSize(read, r.write.now()):
		err = cmp.Or(r.stopForSize(ctx, j), errInFlight)
	case !last && (leaving || read.Moving() && read.Ordered() && r.write.now().Before(read.OrderEnd())):
		// A wrapper may have begun to save, and not said so yet.
		return errInFlight
	case leaving && read.Moving():
		// Its stop cannot be undone, so it stays first in the queue.
		r.released.Pinned = append(r.released.Pinned, read)
		err = r.eraseHeartbeat(ctx, j)
	default:
		if err = r.letRun(ctx, j); err == nil && j.Record != nil && j.Record.Pinned() {
			r.released.Pinned = append(r.released.Pinned, j.Record)
		}
	}
	if errors.Is(err, rest.ErrNoJob) {
		return nil
	}
	return err
}

// letRun undoes what can be undone on a job that is not pending.
func (r *releaser) letRun(ctx context.Context, j *jobcache.Job) error {
	w := r.write
	if j.Record.Lease.Held || j.Record.Ordered() {
		if err := w.withdrawOrder(ctx, j); err != nil {
			return err
		}
		// Requeued just before the order was withdrawn, it would wait for its old nodes.
		if err := w.confirm(ctx, j, func(read *record.Job) bool { return !read.Pending() }); err != nil {
			return err
		}
	}
	if j.Record.Lease.Move.Stage != "" {
		if err := w.settle(ctx, j); err != nil || j.Record == nil || !j.Record.Leased {
			return err
		}
	}
	if err := w.leaveGuard(ctx, j); err != nil {
		return err
	}
	if !j.Record.Pinned() {
		return w.eraseLease(ctx, j)
	}
	if err := w.restoreNice(ctx, j); err != nil {
		return err
	}
	return r.eraseHeartbeat(ctx, j)
}

func (r *releaser) eraseHeartbeat(ctx context.Context, j *jobcache.Job) error {
	if l := j.Record.Lease; l.Beat != 0 {
		l.Controller, l.Beat, l.Since = "", 0, 0
		return r.write.storeLease(ctx, j, l, rest.JobUpdate{}, "erase the heartbeat")
	}
	return nil
}
