// Package slurm is all that knows Slurm: it reads a Snapshot and enacts a Plan.
//
// Every step follows from what Slurm shows now. What is kept in memory is a
// cache, so the process can be killed between any two requests.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/enact"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/misses"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

// readBudget bounds the time that a Snapshot spends on a backlog, so that a
// flood of submissions does not stall hand-overs. The first gets firstBudget.
const (
	readBudget  = 500 * time.Millisecond
	firstBudget = 5 * time.Second
)

// client is a *rest.Client, or in tests a Slurm that misbehaves.
type client interface {
	site.Client
	jobcache.Client
	enact.Client
}

type clock interface {
	Now() time.Time
	Sleep(time.Duration)
}

// Cluster is a connection to Slurm. It is for one goroutine at a time.
type Cluster struct {
	round time.Duration
	mode  cluster.Mode
	clock clock

	siteReader *site.Reader
	jobs       *jobcache.Cache
	builder    *snapshot.Builder
	enactor    *enact.Enactor
	writes     enact.Config

	// view is nil unless the last Snapshot succeeded, and has not been enacted.
	view *snapshot.View
	// started is set by the first Snapshot that succeeds.
	started bool
	// readBacklog is set while jobs wait to be read, and parkBacklog while many wait to be parked.
	readBacklog, parkBacklog bool
	lostHandOvers, misses    int
}

func newCluster(options Options, client client, settings rest.Settings, clock clock) *Cluster {
	warn, limits, refusals, setbacks := warnOnce(options.Warn), misses.Limits{}, misses.Refusals{}, misses.Setbacks{}
	s := site.New(site.Scope{Partitions: options.Partitions, PilotUsers: options.PilotUsers, PilotAccounts: options.PilotAccounts}, settings)
	c := &Cluster{clock: clock, siteReader: site.NewReader(s, client, clock.Now, warn), builder: snapshot.NewBuilder(s, limits, refusals, setbacks, warn)}
	requests := overlap.New(options.ConcurrentRequests)
	c.jobs = jobcache.New(jobcache.Config{
		Client: client, Requests: requests, Site: s, Controller: options.Controller, Now: clock.Now, Warn: warn,
		OnGPUsChanged: c.siteReader.ExpireNodes, OnRunEnded: limits.Ease, OnJobEnded: refusals.Forget,
	})
	c.writes = enact.Config{
		Client: client, Requests: requests, Jobs: c.jobs, Site: s, Reader: c.siteReader, Controller: options.Controller, DryRun: options.DryRun,
		Now: clock.Now, Sleep: clock.Sleep, Warn: warn,
	}
	c.enactor = enact.New(c.writes, limits, refusals, setbacks)
	c.SetRound(options.Round)
	c.SetMode(options.Mode)
	c.SetResize(options.Resize)
	c.SetGPUMemory(options.GPUMemory)
	return c
}

// SetRound changes Options.Round.
func (c *Cluster) SetRound(round time.Duration) { c.round = cmp.Or(round, 6*time.Minute) }

// SetMode changes Options.Mode.
func (c *Cluster) SetMode(mode cluster.Mode) { c.mode = cmp.Or(mode, cluster.Full) }

// SetResize changes Options.Resize.
func (c *Cluster) SetResize(resize bool) { c.builder.Resizes = resize }

// SetGPUMemory changes Options.GPUMemory.
func (c *Cluster) SetGPUMemory(bytes map[string]float64) { c.writes.Site.SetGPUMemory(bytes) }

// LostHandOvers counts the cooperative moves since Connect that found their GPUs gone.
func (c *Cluster) LostHandOvers() int { return c.lostHandOvers }

// Misses counts the jobs since Connect that Slurm did not start where a plan had placed them.
func (c *Cluster) Misses() int { return c.misses }

// Snapshot reads the cluster. It writes nothing, and its work is bounded: after
// a flood of submissions, the new jobs appear over several calls. After an
// error, Enact does nothing until a Snapshot succeeds.
func (c *Cluster) Snapshot(ctx context.Context) (s cluster.Snapshot, err error) {
	c.view = nil
	if err := c.survey(ctx); err != nil {
		return s, err
	}
	effort := jobcache.Effort{Mode: c.mode, Round: c.round, Budget: readBudget, UrgentOnly: c.parkBacklog}
	if !c.started {
		effort.Budget = firstBudget
	}
	if c.readBacklog, err = c.jobs.Refresh(ctx, effort); err != nil {
		return s, err
	}
	c.siteReader.ReadLimits(ctx, c.mode, c.round, c.jobs.Records())
	// The nodes come last, so that they are never older than a job's start or end.
	if err := c.siteReader.ReadNodes(ctx); err != nil {
		return s, err
	}
	c.started = true
	s, c.view = c.builder.Build(c.jobs.Jobs(), c.clock.Now(), c.mode, c.round)
	return s, nil
}

// survey lists the jobs, and reads what is needed to make sense of one.
func (c *Cluster) survey(ctx context.Context) error {
	if err := c.jobs.Poll(ctx, c.round); err != nil {
		return err
	}
	return c.siteReader.ReadRules(ctx, c.round)
}

// Enact takes the steps towards a plan that are possible now, and never waits.
// The plan must follow from the last Snapshot. While busy is true, hand-overs or
// a backlog are under way, and the next Snapshot should follow soon. An error
// about one job does not keep the others from their steps.
func (c *Cluster) Enact(ctx context.Context, plan cluster.Plan) (busy bool, err error) {
	if c.view == nil {
		return false, errors.New("no step is taken without a fresh snapshot")
	}
	result, err := c.enactor.Enact(ctx, c.view, plan, c.round)
	c.view, c.parkBacklog = nil, result.ParkBacklog
	c.lostHandOvers, c.misses = c.lostHandOvers+result.LostHandOvers, c.misses+result.Misses
	return (result.Busy || c.readBacklog) && !result.Aborted && !c.writes.DryRun, err
}

// LeftAlone lists the waiting GPU jobs of the managed partitions that are left
// to Slurm, as of the last Snapshot.
func (c *Cluster) LeftAlone() []Listed {
	var list []Listed
	for _, j := range c.jobs.Jobs() {
		if reason := c.builder.LeftToSlurm(j); reason != "" {
			list = append(list, listed(j.Record, reason))
		}
	}
	return list
}

// LastHeard returns the newest heartbeat. A controller leaves one only while
// it keeps a job waiting or moves one, which is also the only time that its death matters.
// Once Snapshots are being taken, it sends no request, and reports only on
// other controllers, from the leases that have been read.
func (c *Cluster) LastHeard(ctx context.Context) (Heartbeat, error) {
	if c.started {
		return Heartbeat(c.jobs.OtherController()), nil
	}
	if err := c.survey(ctx); err != nil {
		return Heartbeat{}, err
	}
	var guarded []cluster.JobID
	for _, g := range c.writes.Site.Guards() {
		guarded = append(guarded, g.Job)
	}
	beat, err := c.jobs.FindHeartbeat(ctx, firstBudget, guarded)
	return Heartbeat(beat), err
}

// ReleaseAll lifts every begin time and hold of Gavel's, in any partition, restores every pending
// job's request, and ends every move. It needs nothing but Slurm. An error names
// the jobs that could not be freed; the others are freed all the same.
func (c *Cluster) ReleaseAll(ctx context.Context) (Released, error) { return c.release(ctx, false) }

// RestoreAll is ReleaseAll, and also has each job that runs at another size than
// it asked for save and requeue itself. It waits for that, and then restores the job.
func (c *Cluster) RestoreAll(ctx context.Context) (Released, error) { return c.release(ctx, true) }

func (c *Cluster) release(ctx context.Context, restoreSizes bool) (Released, error) {
	c.view = nil
	jobs, err := enact.ReleaseAll(ctx, c.writes, c.mode, c.round, restoreSizes)
	var released Released
	for _, j := range jobs.Freed {
		released.Freed = append(released.Freed, listed(j, ""))
	}
	for _, j := range jobs.Pinned {
		reason := "is still stopping for a move"
		if !j.Moving() {
			reason = "runs pinned to " + cmp.Or(j.Lease.Pinned.Nodes, "one GPU type")
		}
		released.Pinned = append(released.Pinned, listed(j, reason))
	}
	return released, err
}

func listed(j *record.Job, reason string) Listed {
	return Listed{ID: j.ID(), Label: j.Label, Name: j.Raw.Name, User: j.Raw.UserName, Reason: reason}
}
