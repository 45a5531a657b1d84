package slurm

import (
	"context"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

const (
	// heartbeatCarriers is how many of the oldest jobs that Gavel keeps waiting
	// have their leases renewed each round. With one, its cancellation would
	// look like the controller's death.
	heartbeatCarriers = 2
	// heartbeatSample is how many such jobs LastHeard looks at.
	heartbeatSample = 16
)

// kept reports whether the job waits because a controller has made it.
func (r *record) kept() bool {
	return r.pending() && r.lease.Beat != 0 && (r.lease.Held && r.heldByUs() || r.parked() && r.depends() && !r.held())
}

// needsNote reports whether a waiting job's lease is due for a heartbeat, or
// for a new reason. Reasons are rewritten at a bounded rate, and once a round at most.
func (c *Cluster) needsNote(t *turn, now time.Time) bool {
	age, round := now.Sub(time.Unix(t.lease.Beat, 0)), c.options.Round
	if c.options.DryRun {
		return false
	}
	// Writing over another controller's heartbeat lets it see ours.
	if t.carrier && (age >= min(round, time.Minute) || t.lease.Controller != c.options.Controller) {
		return true
	}
	drift := time.Duration(t.lease.Expected-unix(t.want.Expected)) * time.Second
	outdated := t.lease.Reason != t.explanation() || drift.Abs() > round
	return outdated && age >= round && c.explanations.TokensAt(now) >= 1
}

// note renews the heartbeat and the reason in a waiting job's lease.
func (c *Cluster) note(ctx context.Context, t *turn) error {
	reason := "heartbeat"
	if !t.carrier {
		reason = "tell its owner why it waits"
		c.explanations.AllowN(c.now(), 1)
	}
	l := t.renewed()
	l.Reason, l.Expected = t.explanation(), unix(t.want.Expected)
	return c.writeLease(ctx, t.job, l, reason)
}

// LastHeard returns the newest heartbeat. A controller leaves one only while
// it keeps a job waiting, which is also the only time that its death matters.
// Once Snapshots are being taken, it sends no request, and reports only on
// other controllers, from the leases that have been read.
func (c *Cluster) LastHeard(ctx context.Context) (Heartbeat, error) {
	if c.site.byName != nil {
		return c.rival, nil
	}
	if err := c.survey(ctx); err != nil {
		return Heartbeat{}, err
	}
	var last Heartbeat
	found, deadline := 0, c.now().Add(firstBudget)
	for _, j := range c.queue.order {
		// A controller that is starting will come to the other jobs anyway.
		if found == heartbeatSample || c.options.Controller != "" && c.now().After(deadline) {
			break
		}
		if !j.row.pending {
			continue
		}
		if err := c.read(ctx, j, "look for a controller's heartbeat"); err != nil {
			return Heartbeat{}, err
		}
		if !j.gone && j.record != nil && j.kept() {
			last, found = newer(last, j.lease), found+1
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
