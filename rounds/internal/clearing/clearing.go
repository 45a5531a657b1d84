// Package clearing frees nodes for a job that is left to Slurm. Gavel refills
// each GPU as it comes free, so such a job could otherwise wait for ever.
//
// Once the job has waited a while, enough nodes take no new work. When only
// movable jobs remain there and all have had their minimum run, they are stopped.
package clearing

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	// waitRounds is how long such a job waits first, and keepRounds how long the
	// nodes then wait for fixed jobs to end. Both double with each failed
	// attempt, up to maxDoublings.
	waitRounds, keepRounds, maxDoublings = 3, 10, 6
	// backfillPatience covers three passes of Slurm's backfill scheduler, which
	// alone starts heterogeneous jobs.
	backfillPatience = 90 * time.Second
)

// A Tick is what a Clearer goes by.
type Tick struct {
	Snapshot   cluster.Snapshot
	Round      time.Duration
	RoundEnded bool
	// StoppableAt says when the i-th of Snapshot.Jobs, which has GPUs, can be made to leave them.
	StoppableAt func(i int) time.Time
	// Eligible reports whether the i-th could be given GPUs.
	Eligible func(i int) bool
}

// A Clearer makes one attempt at a time. Its zero value is ready to use.
type Clearer struct {
	waits   map[cluster.JobID]wait
	attempt attempt
	// lastEnded is when the attempt before ended.
	lastEnded time.Time
}

// A wait is the record of one job that is left to Slurm.
type wait struct {
	// since is when it began to wait, or was last looked at for an attempt; zero while it is blocked.
	since    time.Time
	failures int
}

// An attempt is the nodes that are kept free for one job; it has none if there is no attempt.
type attempt struct {
	job   cluster.JobID
	nodes map[string]string
	until time.Time
	// stopping is set once the movable jobs have to leave.
	stopping bool
}

// KeptFree returns the nodes that must get no new work, each with the reason. It is read-only.
func (c *Clearer) KeptFree() map[string]string { return c.attempt.nodes }

// ToClear returns those nodes once their jobs are to be stopped, and nil before.
func (c *Clearer) ToClear() map[string]string {
	if c.attempt.stopping {
		return c.attempt.nodes
	}
	return nil
}

// Observe ends, begins and advances the attempt.
func (c *Clearer) Observe(t Tick) {
	now := t.Snapshot.Time
	waiting := c.noteWaits(t.Snapshot)
	if c.attempt.nodes != nil && (c.waits[c.attempt.job].since.IsZero() || now.After(c.attempt.until)) {
		c.end(now)
	}
	if i := slices.IndexFunc(waiting, func(j *cluster.OutsideJob) bool { return j.ID == c.attempt.job }); i >= 0 &&
		!c.attempt.stopping && outranked(t, waiting[i], slices.Collect(maps.Keys(c.attempt.nodes))) {
		c.attempt = attempt{} // which is no failure
	}
	if c.attempt.nodes == nil && now.Sub(c.lastEnded) >= waitRounds*t.Round {
		c.attempt = c.begin(t, waiting)
	}
	if a := &c.attempt; a.nodes != nil && !a.stopping && t.RoundEnded && usageOf(t).canClear(a.nodes, now) {
		a.stopping, a.until = true, now.Add(t.Round+backfillPatience)
	}
}

// noteWaits updates the records, and returns the waiting jobs in the order in which Slurm would start them.
func (c *Clearer) noteWaits(snapshot cluster.Snapshot) (waiting []*cluster.OutsideJob) {
	before := c.waits
	c.waits = nil
	for i := range snapshot.Outside {
		j := &snapshot.Outside[i]
		if j.LeftToSlurm == "" {
			continue
		}
		w := before[j.ID]
		if j.State == cluster.Waiting {
			w.since, waiting = cmp.Or(w.since, snapshot.Time), append(waiting, j)
		} else {
			w.since = time.Time{}
		}
		if c.waits == nil {
			c.waits = make(map[cluster.JobID]wait, len(before))
		}
		c.waits[j.ID] = w
	}
	slices.SortStableFunc(waiting, func(a, b *cluster.OutsideJob) int {
		return a.Compare(b.Rank)
	})
	return waiting
}

func (c *Clearer) end(now time.Time) {
	if w, unstarted := c.waits[c.attempt.job]; unstarted {
		c.waits[c.attempt.job] = wait{since: now, failures: min(w.failures+1, maxDoublings)}
	}
	c.attempt, c.lastEnded = attempt{}, now
}

// begin returns an attempt for the first job that has waited long enough and for which the cluster has the nodes.
func (c *Clearer) begin(t Tick, waiting []*cluster.OutsideJob) attempt {
	now := t.Snapshot.Time
	var use usage
	for _, j := range waiting {
		w := c.waits[j.ID]
		if now.Sub(w.since) < waitRounds*t.Round<<w.failures {
			continue
		}
		c.waits[j.ID] = wait{since: now, failures: w.failures}
		if use == nil {
			use = usageOf(t)
		}
		picked := pick(t.Snapshot.Nodes, use, j.Needs, w.failures)
		if len(picked) == 0 || outranked(t, j, picked) {
			continue
		}
		a := attempt{job: j.ID, nodes: map[string]string{}, until: now}
		for _, name := range picked {
			a.nodes[name] = "kept free for job " + j.Label + ", which is left to Slurm"
			// Minimum runs do not count against the attempt, or a long one would foil it.
			a.until = later(a.until, use[name].stoppableAt)
		}
		a.until = a.until.Add(max(keepRounds*t.Round, backfillPatience) << w.failures)
		return a
	}
	return attempt{}
}

// outranked reports whether a job that has not run yet comes before an outside one for any of some nodes.
func outranked(t Tick, outside *cluster.OutsideJob, nodes []string) bool {
	for i := range t.Snapshot.Jobs {
		j := &t.Snapshot.Jobs[i]
		if j.State == cluster.Waiting && j.Run == 0 && j.Rank.Compare(outside.Rank) < 0 && t.Eligible(i) &&
			slices.ContainsFunc(nodes, func(name string) bool { return j.Request.Nodes == nil || j.Request.Nodes[name] }) {
			return true
		}
	}
	return false
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
