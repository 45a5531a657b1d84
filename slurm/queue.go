package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

const (
	// smallQueue is the number of rows up to which every poll lists all jobs.
	smallQueue = 500
	// lookAhead is how many unused ids a poll of a larger queue asks about.
	lookAhead = 32
	// idsPerRequest keeps a URL short.
	idsPerRequest = 200
)

// queue mirrors Slurm's unfinished jobs. Slurm's full job list is too large to
// fetch, so it polls their states, and reads a job only when there is cause.
type queue struct {
	jobs map[cluster.JobID]*job
	// order has the same jobs, by id; it may have gone ones until the next poll.
	order []*job

	sweptAt time.Time
	rows    int
	// newest is the id that Slurm gave out last, and highest the highest seen.
	newest, highest cluster.JobID
	// flooded is set if more new jobs may lie past the look-ahead.
	flooded bool

	// moved is set when a job has taken or left GPUs since the nodes were read.
	moved bool
	// behind is set while jobs wait to be read, and overrun while many wait to be held.
	behind, overrun bool
	// ended has the jobs that finished since their dependents were last looked for.
	ended []*job
	lanes [2]lane
	hints *rate.Limiter
}

func newQueue() queue {
	return queue{jobs: map[cluster.JobID]*job{}, lanes: newLanes(), hints: rate.NewLimiter(1, 300)}
}

// row is the state of a record, as cheaply listed.
type row struct {
	pending, running, completing bool
	// tasks counts the array tasks that share the record.
	tasks int
}

func rowOf(state rest.Words) row {
	return row{pending: state.Has("PENDING"), running: state.Has("RUNNING", "SUSPENDED"), completing: state.Has("COMPLETING"), tasks: 1}
}

func (r row) active() bool   { return r.running || r.completing }
func (r row) finished() bool { return !r.pending && !r.active() }

// poll finds the jobs that are new, changed or finished. A large queue is
// listed whole about once a round; in between, it is enough to ask about the
// jobs that hold GPUs, and the ids that Slurm will hand out next.
func (c *Cluster) poll(ctx context.Context) error {
	q := &c.queue
	interval := min(c.options.Round, 30*time.Second)
	if q.flooded {
		interval = 2 * time.Second
	}
	if q.rows <= smallQueue || c.now().Sub(q.sweptAt) >= interval {
		return c.sweep(ctx)
	}
	var watched []*job
	var ids []string
	for _, j := range q.order {
		if !j.gone && j.record != nil && (!j.pending() || j.starting()) {
			watched, ids = append(watched, j), append(ids, fmt.Sprint(j.id))
		}
	}
	horizon := q.newest + lookAhead
	for id := q.newest + 1; id <= horizon; id++ {
		ids = append(ids, fmt.Sprint(id))
	}
	var states []rest.JobState
	for part := range slices.Chunk(ids, idsPerRequest) {
		some, err := c.wire.JobStates(ctx, rest.Why{Reason: "watch the running jobs, and look for new ones"}, part)
		if err != nil {
			return err
		}
		states = append(states, some...)
	}
	err := c.absorb(states, watched)
	q.flooded = q.flooded || q.newest > horizon-lookAhead/2
	return err
}

// sweep lists the state of every job.
func (c *Cluster) sweep(ctx context.Context) error {
	q, start := &c.queue, c.now()
	states, err := c.wire.JobStates(ctx, rest.Why{Reason: "list the states of all jobs"}, nil)
	if err != nil {
		return err
	}
	q.sweptAt, q.rows, q.flooded = start, len(states), false
	return c.absorb(states, q.order)
}

// absorb takes in rows that were asked for the expected jobs, among others.
func (c *Cluster) absorb(states []rest.JobState, expected []*job) error {
	q := &c.queue
	rows, err := rowsByID(states)
	if err != nil {
		return err
	}
	// A missing row proves nothing, since a failed read can look like an empty list.
	for _, j := range expected {
		_, listed := rows[j.id]
		j.unlisted = !listed
	}
	var newest, highest cluster.JobID
	for id, now := range rows {
		highest = max(highest, id)
		switch j := q.jobs[id]; {
		case j == nil && (now.pending || now.running):
			j = &job{id: id, row: now}
			q.jobs[id], q.order = j, append(q.order, j)
			newest = max(newest, id)
		case j == nil || j.row == now:
		case now.finished():
			c.drop(j)
		default:
			j.row, j.stale = now, true
		}
	}
	// Ids wrap around: an arrival far below the mark is the first of the next lap.
	if highest > q.highest {
		q.highest, q.newest = highest, highest
	} else if newest > q.newest || newest != 0 && newest+1_000_000 < q.newest {
		q.newest = newest
	}
	q.order = slices.DeleteFunc(q.order, func(j *job) bool { return j.gone })
	slices.SortFunc(q.order, func(a, b *job) int { return cmp.Compare(a.id, b.id) })
	return nil
}

func rowsByID(states []rest.JobState) (map[cluster.JobID]row, error) {
	rows := make(map[cluster.JobID]row, len(states))
	for _, state := range states {
		own := state.JobID[:strings.IndexAny(state.JobID+"_", "_+")]
		id, err := strconv.ParseUint(own, 10, 32)
		if err != nil || len(state.State) == 0 {
			return nil, fmt.Errorf("%w: unreadable state of job %q", ErrUnavailable, state.JobID)
		}
		r := rowOf(state.State)
		r.tasks += rows[cluster.JobID(id)].tasks
		rows[cluster.JobID(id)] = r
	}
	return rows, nil
}

// read fetches one job, which may turn out to be gone.
func (c *Cluster) read(ctx context.Context, j *job, reason string) error {
	raw, err := c.wire.Job(ctx, j.why(reason), int64(j.id))
	if err != nil && !errors.Is(err, rest.ErrNoJob) {
		if j.stale, j.unread = true, j.unread+1; j.unread > 1 {
			j.retryAt = c.now().Add(time.Second << min(j.unread, 8))
		}
		return err
	}
	now := rowOf(raw.JobState)
	if now.finished() {
		c.drop(j)
		return nil
	}
	before, after := j.record, c.decode(raw, j.record)
	if before != nil && !before.pending() && (now.pending && !now.completing || int(raw.RestartCnt) != before.run()) {
		c.limits.ease(before)
	}
	wasActive := before != nil && !before.pending()
	if after != nil && (now.active() != wasActive || before != nil && before.run() != after.run()) {
		c.queue.moved = true
	}
	if after != nil && after.lease.Controller != c.options.Controller {
		c.rival = newer(c.rival, after.lease)
	}
	now.tasks = j.row.tasks
	j.row = now
	j.set(after, c.now())
	if j.outline = nil; after == nil {
		j.outline = outlineOf(&raw)
	}
	return nil
}

// drop forgets a finished job.
func (c *Cluster) drop(j *job) {
	j.gone = true
	delete(c.queue.jobs, j.id)
	if j.record != nil && !j.pending() {
		c.queue.moved = true
		c.limits.ease(j.record)
	}
	c.queue.ended = append(c.queue.ended, j)
}
