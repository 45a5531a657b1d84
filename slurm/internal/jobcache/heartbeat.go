package jobcache

import (
	"context"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// heartbeatSample is how many of the jobs that a controller keeps waiting FindHeartbeat looks at.
const heartbeatSample = 16

// Heartbeat is slurm.Heartbeat.
type Heartbeat struct {
	Controller string
	Time       time.Time
	Silence    time.Duration
	Round      time.Duration
	Since      time.Time
}

// Since is when this controller started. That is taken from the first call, when Slurm's clock is known.
func (c *Cache) Since() time.Time {
	if c.since.IsZero() {
		c.since = c.config.Now().Truncate(time.Second)
	}
	return c.since
}

// OtherController returns the newest heartbeat of another controller in any job that was read.
func (c *Cache) OtherController() Heartbeat { return c.withSilence(c.otherController) }

func (c *Cache) withSilence(beat Heartbeat) Heartbeat {
	if beat.Controller != "" {
		beat.Silence = max(c.config.Now().Sub(beat.Time), 0)
	}
	return beat
}

// FindHeartbeat reads the jobs that have a guard and the oldest waiting ones, and
// returns the newest heartbeat in them. A controller gives up after the budget,
// since it will come to the other jobs anyway.
func (c *Cache) FindHeartbeat(ctx context.Context, budget time.Duration, guarded []cluster.JobID) (Heartbeat, error) {
	var last Heartbeat
	found, deadline := 0, c.config.Now().Add(budget)
	var candidates []*Job
	lastListing := c.squeue.number
	for _, j := range c.MayBeMarked(ctx) {
		switch {
		case slices.Contains(guarded, j.ID):
			candidates = slices.Insert(candidates, 0, j)
		case j.listing > lastListing && j.beatless:
		case j.row.state.Pending:
			candidates = append(candidates, j)
		}
	}
	for _, j := range candidates {
		if found == heartbeatSample || c.config.Controller != "" && c.config.Now().After(deadline) {
			break
		}
		if err := c.Read(ctx, j, "look for a controller's heartbeat"); err != nil {
			return Heartbeat{}, err
		}
		switch r := j.Record; {
		case !j.Live() || r.Lease.Beat == 0:
		case r.KeptWaiting() || r.Moving():
			last, found = newer(last, r.Lease), found+1
		case r.Pending() && r.Pinned() && r.Lease.Given.GPUType != "" && !r.LeaseIsCurrent():
			// Slurm has requeued it after a move. The controller owes it a write only since then.
			l := r.Lease
			l.Beat = max(l.Beat, r.Raw.SubmitTime.Int())
			last, found = newer(last, l), found+1
		}
	}
	return c.withSilence(last), nil
}

func newer(beat Heartbeat, l jobrecord.Lease) Heartbeat {
	if at := time.Unix(l.Beat, 0); l.Beat != 0 && at.After(beat.Time) {
		beat = Heartbeat{Controller: l.Controller, Time: at, Round: time.Duration(l.RoundSeconds * float64(time.Second))}
		if l.Since != 0 {
			beat.Since = time.Unix(l.Since, 0)
		}
	}
	return beat
}
