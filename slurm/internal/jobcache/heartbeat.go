package jobcache

import (
	"context"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// heartbeatSample is how many of the jobs that a controller keeps waiting FindHeartbeat looks at.
const heartbeatSample = 16

// Heartbeat is slurm.Heartbeat.
type Heartbeat struct {
	Controller string
	Time       time.Time
}

// OtherController returns the newest heartbeat of another controller in any job that was read.
func (c *Cache) OtherController() Heartbeat { return c.otherController }

// FindHeartbeat reads the oldest waiting jobs, and returns the newest heartbeat
// in them. A controller gives up after the budget, since it will come to the
// other jobs anyway.
func (c *Cache) FindHeartbeat(ctx context.Context, budget time.Duration) (Heartbeat, error) {
	var last Heartbeat
	found, deadline := 0, c.config.Now().Add(budget)
	for _, j := range c.jobs {
		if found == heartbeatSample || c.config.Controller != "" && c.config.Now().After(deadline) {
			break
		}
		if !j.row.state.Pending {
			continue
		}
		if err := c.Read(ctx, j, "look for a controller's heartbeat"); err != nil {
			return Heartbeat{}, err
		}
		if j.Live() && j.Record.KeptWaiting() {
			last, found = newer(last, j.Record.Lease), found+1
		}
	}
	return last, nil
}

func newer(beat Heartbeat, l jobrecord.Lease) Heartbeat {
	if at := time.Unix(l.Beat, 0); l.Beat != 0 && at.After(beat.Time) {
		return Heartbeat{Controller: l.Controller, Time: at}
	}
	return beat
}
