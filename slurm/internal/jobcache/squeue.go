package jobcache

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// One squeue shows which jobs have no GPUs, and which waiting jobs ask for the same.
// Of those, one is read as the model, and the records of the others are inferred
// from it and their own lines. That is enough to plan with, and to park them.

const (
	// manyJobs is the number of readings that cost Slurm about as much as an squeue.
	manyJobs = 32
	// squeueInterval is how often a queue of that many is listed, for its priorities and its owners' edits.
	squeueInterval = time.Minute
	// lineLife is how long a line can stand in for the reading before a job is parked.
	lineLife = 10 * time.Second
)

// squeue is what is kept of the last listing.
type squeue struct {
	// number counts the listings.
	number int
	at     time.Time
	took   time.Duration
	failed bool
	// models has the first reading since of a waiting job with each request.
	models map[modelKey]*rest.Job
}

type modelKey struct {
	request string
	array   int64
}

// listed is what squeue has shown of a Job.
type listed struct {
	// listing is the number of the last that had the job, and listedAt its time, unless the Record is behind that.
	listing  int
	listedAt time.Time
	// request is a hash of its line's Request.
	request uint64
	// unmarked is set if the line has no lease, and beatless if it has one that no controller has written, as job_submit.lua's.
	unmarked, beatless bool
	// line is kept until the job has been read or inferred, and inferred is set until it has been read.
	line     *rest.QueueLine
	inferred bool
}

var requestSeed = maphash.MakeSeed()

// Inferred reports whether the Record is made from a like job's. It then lacks the job's report.
func (j *Job) Inferred() bool { return j.inferred }

// JustListed reports whether the Record has what squeue showed a moment ago.
func (j *Job) JustListed(now time.Time) bool { return !j.stale && now.Sub(j.listedAt) < lineLife }

func (c *Cache) listsRegularly() bool { return len(c.jobs) >= manyJobs && !c.squeue.failed }

// squeueDue keeps Slurm's time on listings under a tenth, or a third while each spares many readings before a park.
func (c *Cache) squeueDue(now time.Time, effort Effort) bool {
	age := now.Sub(c.squeue.at)
	switch {
	case len(c.jobs) < manyJobs:
		return false
	case c.squeue.failed:
		return age >= max(10*c.squeue.took, squeueInterval)
	case effort.UrgentOnly && age >= lineLife/2 && c.squeue.took < lineLife/3:
		return age >= 3*c.squeue.took
	case age < max(10*c.squeue.took, time.Second):
		return false
	}
	unread := 0
	for _, j := range c.jobs {
		if !j.WasRead() && j.listing == 0 {
			unread++
		}
	}
	return age >= squeueInterval || unread >= manyJobs
}

// runSqueue never fails: without it, each job is read.
func (c *Cache) runSqueue(ctx context.Context) {
	start := c.config.Now()
	c.squeue.number++
	c.squeue.models = map[modelKey]*rest.Job{}
	err := c.config.Client.Queue(ctx, rest.Why{Reason: "list many jobs at once"}, func(line rest.QueueLine) {
		if j := c.byID[cluster.JobID(line.Own.JobID)]; j != nil && j.listing != c.squeue.number {
			j.listing, j.listedAt = c.squeue.number, start
			c.takeLine(j, line)
		}
	})
	if c.squeue.at, c.squeue.took, c.squeue.failed = start, c.config.Now().Sub(start), err != nil; err != nil && ctx.Err() == nil {
		c.config.Warn("without squeue, each job of the cluster is read by itself, which is slow with a long queue: %v", err)
	}
}

func (c *Cache) takeLine(j *Job, line rest.QueueLine) {
	lease, leaseErr := jobrecord.Read[jobrecord.Lease](line.Own.AdminComment)
	before := j.request
	j.request, j.unmarked = maphash.String(requestSeed, line.Request), errors.Is(leaseErr, jobrecord.ErrAbsent)
	j.beatless = leaseErr == nil && lease.Beat == 0
	j.ofArray = line.Own.ArrayJobID.Int() == line.Own.JobID
	switch r := j.Record; {
	case !line.GPUs && j.unmarked && r == nil && j.outline == nil:
		j.readAt, j.stale = j.listedAt, false
	case !j.WasRead():
		j.line = new(line)
	case r != nil && !r.Pending() || j.stale:
		// A running job's state shows what matters.
	case before != 0 && before != j.request, before == 0 && j.lacksGPUs():
		j.stale = true
	case r != nil && !r.Pinned() && r.Run() == int(line.Own.RestartCnt) && line.Own.JobState.Has("PENDING"):
		if raw := withOwn(r.Raw, &line.Own); !sameOwn(&raw, &r.Raw) {
			c.take(j, raw)
		}
	case r != nil:
		j.listedAt = time.Time{}
	}
}

// suitsInference leaves out a job that has run, whose report says much, and the record that an array's tasks share.
func suitsInference(raw *rest.Job) bool {
	return raw.JobState.Has("PENDING") && len(raw.JobState) == 1 && raw.RestartCnt == 0 && raw.HetJobID.Int() == 0 && raw.ArrayJobID.Int() != raw.JobID
}

func keyOf(line *rest.QueueLine) modelKey { return modelKey{line.Request, line.Own.ArrayJobID.Int()} }

// noteModel takes in the first reading of a job.
func (s *squeue) noteModel(j *Job, raw rest.Job) {
	if j.line == nil || j.listing != s.number || !suitsInference(&raw) || j.Record != nil && j.Record.Report.Paused {
		return
	}
	// The tasks of an array inherit its report.
	if raw.ArrayJobID.Int() == 0 {
		raw.Extra = ""
	}
	raw.StartTime, raw.ScheduledNodes = rest.Number{}, ""
	s.models[keyOf(j.line)] = &raw
}

// inferable reports whether a model of the job's request could stand in for its reading.
func (c *Cache) inferable(j *Job) bool {
	return j.line != nil && !j.stale && j.listing == c.squeue.number && suitsInference(&j.line.Own)
}

// splitOffAlike sets apart the jobs for which an earlier one in the list can be the model.
func (c *Cache) splitOffAlike(jobs []*Job) (first, alike []*Job) {
	seen := map[modelKey]bool{}
	for _, j := range jobs {
		if c.inferable(j) {
			key := keyOf(j.line)
			if seen[key] {
				alike = append(alike, j)
				continue
			}
			seen[key] = true
		}
		first = append(first, j)
	}
	return first, alike
}

// infer gives an unread job a record if there is a model for it, and reports whether there was.
func (c *Cache) infer(j *Job) bool {
	if !c.inferable(j) {
		return false
	}
	model, own := c.squeue.models[keyOf(j.line)], &j.line.Own
	if model == nil {
		return false
	}
	raw := withOwn(*model, own)
	raw.JobID, raw.ArrayTaskID = own.JobID, own.ArrayTaskID
	c.take(j, raw)
	j.readAt, j.line, j.inferred = j.listedAt, nil, true
	return true
}

func withOwn(raw rest.Job, own *rest.Job) rest.Job {
	raw.Name, raw.AdminComment, raw.Comment, raw.Dependency = own.Name, own.AdminComment, own.Comment, own.Dependency
	raw.SubmitTime, raw.EligibleTime, raw.AccrueTime = own.SubmitTime, own.EligibleTime, own.AccrueTime
	raw.Priority, raw.Nice, raw.StateReason = own.Priority, own.Nice, cmp.Or(own.StateReason, raw.StateReason)
	return raw
}

func sameOwn(a, b *rest.Job) bool {
	return a.Name == b.Name && a.AdminComment == b.AdminComment && a.Comment == b.Comment && a.Dependency == b.Dependency &&
		a.EligibleTime.Int() == b.EligibleTime.Int() && a.Priority.Int() == b.Priority.Int() && a.Nice == b.Nice && a.StateReason == b.StateReason
}

// MayBeMarked lists the jobs by id, but for any that squeue now shows to have no lease.
func (c *Cache) MayBeMarked(ctx context.Context) []*Job {
	unknown := 0
	for _, j := range c.jobs {
		if j.Record == nil || !j.Record.Leased {
			unknown++
		}
	}
	if unknown < manyJobs {
		return slices.Clone(c.jobs)
	}
	c.runSqueue(ctx)
	return slices.DeleteFunc(slices.Clone(c.jobs), func(j *Job) bool { return j.unmarked && j.listing == c.squeue.number })
}
