// Package jobcache mirrors Slurm's unfinished jobs. Slurm's full job list is too
// large to fetch, so it polls their states, and reads a job only when there is
// cause. Where that would be many jobs, squeue spares most readings. It sends no write.
package jobcache

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Client is the part of a *rest.Client that reads jobs.
type Client interface {
	JobStates(context.Context, rest.Why, []string) ([]rest.JobState, error)
	Job(context.Context, rest.Why, int64) (rest.Job, error)
	ArrayRecord(ctx context.Context, why rest.Why, id int64, label string) (rest.Job, error)
	Queue(context.Context, rest.Why, func(rest.QueueLine)) error
	Show(context.Context, rest.Why, ...string) (string, error)
}

// Config is what a Cache works with. Every field must be set, but for Controller.
type Config struct {
	Client Client
	// Requests lets readings overlap.
	Requests *overlap.Group
	Site     record.Site
	// Controller is this process's name in heartbeats.
	Controller string
	Now        func() time.Time
	Warn       func(format string, args ...any)

	// OnGPUsChanged is called when a job with a Record has taken or left GPUs.
	OnGPUsChanged func()
	// OnRunEnded is given the last reading of a run that is over.
	OnRunEnded func(*record.Job)
	// OnJobEnded is called when a job leaves the Cache.
	OnJobEnded func(cluster.JobID)
}

// Cache is the mirror.
type Cache struct {
	config Config
	byID   map[cluster.JobID]*Job
	// jobs is sorted by id. It may have gone ones until the next poll.
	jobs []*Job

	listing listing
	squeue  squeue
	// ended has the jobs that finished since their dependents were last looked for.
	ended       []*Job
	pollClasses [2]pollClass
	scriptReads *rate.Limiter
	// progressReads paces the readings of running jobs.
	progressReads *rate.Limiter
	briefRuns     briefRuns
	head          queueHead
	// otherController is the newest heartbeat of another controller in any job that was read.
	otherController Heartbeat
	since           time.Time
	pasts           pasts
}

// New returns an empty Cache.
func New(config Config) *Cache {
	return &Cache{
		config: config, byID: map[cluster.JobID]*Job{}, pollClasses: newPollClasses(), briefRuns: briefRuns{},
		scriptReads: rate.NewLimiter(1, 300), progressReads: rate.NewLimiter(40, 120),
	}
}

// Jobs lists the jobs by id, some of which may be Gone. The list holds until
// the next poll, and must not be changed.
func (c *Cache) Jobs() []*Job { return c.jobs }

// Job returns nil for an id that is unknown, or whose job has ended.
func (c *Cache) Job(id cluster.JobID) *Job { return c.byID[id] }

// Read fetches one job, which may turn out to be Gone.
func (c *Cache) Read(ctx context.Context, j *Job, reason string) error {
	raw, err := c.fetch(ctx, j, j.Why(reason))
	if err != nil && !errors.Is(err, rest.ErrNoJob) {
		if j.stale, j.failedReads = true, j.failedReads+1; j.failedReads > 1 {
			j.RestUntil(c.config.Now().Add(time.Second << min(j.failedReads, 8)))
		}
		return err
	}
	if record.StateOf(raw.JobState).Finished() {
		c.drop(j)
		return nil
	}
	c.take(j, raw)
	c.squeue.noteModel(j, raw)
	j.readAt, j.line, j.inferred, j.headDue, j.failedReads = c.config.Now(), nil, false, false, 0
	return nil
}

// fetch goes through squeue for the record that has an array's id, for which REST would send every task.
func (c *Cache) fetch(ctx context.Context, j *Job, why rest.Why) (raw rest.Job, err error) {
	labels := j.arrayLabels()
	c.config.Requests.Send(func() {
		for _, label := range labels {
			if raw, err = c.config.Client.ArrayRecord(ctx, why, int64(j.ID), label); err == nil {
				return
			} else if !errors.Is(err, rest.ErrNoJob) {
				break
			}
		}
		raw, err = c.config.Client.Job(ctx, why, int64(j.ID))
	})
	return raw, err
}

// take makes a reading of an unfinished job its latest.
func (c *Cache) take(j *Job, raw rest.Job) {
	before, state := j.Record, record.StateOf(raw.JobState)
	c.decode(j, raw)
	after := j.Record

	wasActive, restarted := before != nil && !before.Pending(), before != nil && before.Run() != int(raw.RestartCnt)
	if wasActive && (state.Pending && !state.Completing || restarted) {
		c.config.OnRunEnded(before)
	}
	if after != nil && (state.Active() != wasActive || restarted) {
		c.config.OnGPUsChanged()
	}
	if after != nil {
		j.noteStanding(after, c.config.Now())
		if after.Pending() && (before == nil || wasActive || restarted) {
			j.requeueSeen = c.config.Now()
		}
	}
	if after != nil && after.Lease.Controller != c.config.Controller {
		c.otherController = newer(c.otherController, after.Lease)
	}
	j.row.state, j.stale, j.unlisted = state, false, false
	if after == nil || !after.Reports(jobrecord.Saved) {
		j.savedAt = time.Time{}
	} else if j.savedAt.IsZero() {
		j.savedAt = c.config.Now()
	}
}

// Apply brings a job's Record into line with an update that Slurm has accepted.
func (c *Cache) Apply(j *Job, u rest.JobUpdate) { c.decode(j, record.Predict(j.Record.Raw, u)) }

func (c *Cache) decode(j *Job, raw rest.Job) {
	r := c.pasts.complete(record.Decode(raw, j.Record, c.config.Site))
	j.ofArray = raw.ArrayJobID.Int() == raw.JobID
	if j.Record, j.outline = r, nil; r == nil {
		j.outline = record.DecodeOutline(raw)
		return
	}
	// An owner can write one bad report after another.
	if r.ReportErr != nil && r.InScope && !j.warnedOfReport {
		j.warnedOfReport = true
		c.config.Warn("the report of job %s is ignored: %v", r.Label, r.ReportErr)
	}
	if r.LeaseErr != nil {
		c.config.Warn("job %s is not touched, since %s", r.Label, r.Unsupported)
	}
}

// drop forgets a finished job.
func (c *Cache) drop(j *Job) {
	j.gone = true
	delete(c.byID, j.ID)
	c.ended = append(c.ended, j)
	if j.Record != nil && !j.Record.Pending() {
		c.config.OnGPUsChanged()
		c.config.OnRunEnded(j.Record)
	}
	c.config.OnJobEnded(j.ID)
}
