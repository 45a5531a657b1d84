package jobcache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

const (
	// smallQueue is the number of rows up to which every poll lists all jobs.
	smallQueue = 500
	// lookAhead is how many unused ids a poll of a larger queue asks about.
	lookAhead = 32
	// idsPerRequest keeps a URL short.
	idsPerRequest = 200
	// firstFederated is the least id of a job of a federation. Slurmrestd takes such an id for an unknown one.
	firstFederated = 1 << 26
)

// InFederation is the warning for a cluster that is in one.
const InFederation = "this cluster is in a federation, whose jobs Gavel leaves to Slurm"

// row is the state of a record, as cheaply listed.
type row struct {
	state record.State
	// tasks counts the array tasks that share the record.
	tasks int
	// label is that of the last of them.
	label string
}

// listing is what decides whether the next poll must list all jobs, and where it looks for new ones.
type listing struct {
	// at and rows are the time and the length of the last full list.
	at   time.Time
	rows int
	// newest is the id that Slurm gave out last, and highest the highest seen.
	newest, highest cluster.JobID
	// flooded is set if more new jobs may lie past the look-ahead.
	flooded bool
}

func (l *listing) due(now time.Time, round time.Duration) bool {
	interval := min(round, 30*time.Second)
	if l.flooded {
		interval = 2 * time.Second
	}
	return l.rows <= smallQueue || now.Sub(l.at) >= interval
}

// noteIDs takes the highest id of a poll, and the highest of its new jobs.
func (l *listing) noteIDs(highest, newest cluster.JobID) {
	// Ids wrap around: an arrival far below the mark is the first of the next lap.
	if highest > l.highest {
		l.highest, l.newest = highest, highest
	} else if newest > l.newest || newest != 0 && newest+1_000_000 < l.newest {
		l.newest = newest
	}
}

// ExpectNewJobs has all jobs listed again soon, after many were made at once.
func (c *Cache) ExpectNewJobs() { c.listing.flooded = true }

// Poll finds the jobs that are new, changed or finished. A large queue is
// listed whole about once a round; in between, it is enough to ask about the
// jobs that hold GPUs, and the ids that Slurm will hand out next.
func (c *Cache) Poll(ctx context.Context, round time.Duration) error {
	if c.listing.due(c.config.Now(), round) {
		return c.PollAll(ctx)
	}
	var watched []*Job
	var ids []string
	for _, j := range c.jobs {
		// The id of an array would bring all its tasks, so those that share a record wait for the next full list.
		if r := j.Record; j.Live() && !r.Unsplit() && (!r.Pending() || r.Starting() || r.Moving() || r.Lease.StandBy) {
			id := fmt.Sprint(j.ID)
			if j.ofArray {
				id = r.Label
			}
			watched, ids = append(watched, j), append(ids, id)
		}
	}
	if len(ids) > max(idsPerRequest, c.listing.rows/2) {
		return c.PollAll(ctx)
	}
	horizon := c.listing.newest + lookAhead
	for id := c.listing.newest + 1; id <= horizon; id++ {
		ids = append(ids, fmt.Sprint(id))
	}
	var states []rest.JobState
	for part := range slices.Chunk(ids, idsPerRequest) {
		some, err := c.config.Client.JobStates(ctx, rest.Why{Reason: "watch the running jobs, and look for new ones"}, part)
		if err != nil {
			return err
		}
		states = append(states, some...)
	}
	err := c.absorb(states, watched)
	c.listing.flooded = c.listing.flooded || c.listing.newest > horizon-lookAhead/2
	return err
}

// PollAll lists the state of every job.
func (c *Cache) PollAll(ctx context.Context) error {
	start := c.config.Now()
	states, err := c.config.Client.JobStates(ctx, rest.Why{Reason: "list the states of all jobs"}, nil)
	if err != nil {
		return err
	}
	c.listing.at, c.listing.rows, c.listing.flooded = start, len(states), false
	return c.absorb(states, c.jobs)
}

// absorb takes in rows that were asked for the expected jobs, among others.
func (c *Cache) absorb(states []rest.JobState, expected []*Job) error {
	rows, err := rowsByID(states)
	if err != nil {
		return err
	}
	// A missing row proves nothing, since a failed read can look like an empty list.
	for _, j := range expected {
		_, listed := rows[j.ID]
		j.unlisted = !listed
	}
	var highest, newest cluster.JobID
	for id, now := range rows {
		if id >= firstFederated {
			c.config.Warn(InFederation)
			continue
		}
		highest = max(highest, id)
		switch j := c.byID[id]; {
		case j == nil && (now.state.Pending || now.state.Running):
			j = &Job{ID: id, row: now}
			c.byID[id], c.jobs = j, append(c.jobs, j)
			newest = max(newest, id)
		case j == nil || j.row == now:
		case now.state.Finished():
			c.drop(j)
		default:
			// An edit that gives a job GPUs shows in the next squeue, if there is to be one.
			j.row, j.stale = now, j.stale || !j.lacksGPUs() || !c.listsRegularly()
		}
	}
	c.listing.noteIDs(highest, newest)
	c.jobs = slices.DeleteFunc(c.jobs, (*Job).Gone)
	slices.SortFunc(c.jobs, func(a, b *Job) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

func rowsByID(states []rest.JobState) (map[cluster.JobID]row, error) {
	rows := make(map[cluster.JobID]row, len(states))
	for _, state := range states {
		own := state.JobID[:strings.IndexAny(state.JobID+"_", "_+")]
		number, err := strconv.ParseUint(own, 10, 32)
		if err != nil || len(state.State) == 0 {
			return nil, fmt.Errorf("%w: unreadable state of job %q", rest.ErrUnavailable, state.JobID)
		}
		id := cluster.JobID(number)
		rows[id] = row{state: record.StateOf(state.State), tasks: rows[id].tasks + 1, label: state.JobID}
	}
	return rows, nil
}
