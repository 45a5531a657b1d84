// Package slurmclock tells slurmctld's time on another host.
//
// Slurm starts, requeues and ends jobs by that clock alone, so no other may be written
// to Slurm or compared with a time from it. slurmctld stamps its replies about jobs, nodes,
// partitions and reservations with its own "now". Slurm calls that field last_update.
package slurmclock

import (
	"sync"
	"time"
)

// Clock follows slurmctld's to within a second. Until it has observed a reply it is this
// host's. The zero Clock is ready, and is safe for concurrent use.
type Clock struct {
	mu sync.Mutex
	// At the instant set, by this host's monotonic clock, slurmctld's showed shown.
	set, shown time.Time
}

// Now returns what time.Now would on slurmctld's host. So a step of either host's clock does not
// change the span between two results, while a result and a time from Slurm compare by the date.
// A time that was derived from a result before a step keeps its old date.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	return withMonotonic(c.at(now), now)
}

// OnHost returns the instant of a time from Slurm, for comparing with time.Now.
func (c *Clock) OnHost(t time.Time) time.Time { return time.Now().Add(t.Sub(c.Now())) }

// Skew is how far slurmctld's clock is ahead of this host's.
func (c *Clock) Skew() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	return c.at(now).Sub(now)
}

// Observe takes the stamp of a reply, in Unix seconds, and the results of time.Now from before
// and after the request. A stamp of 0 is none. The clock moves by the least that agrees
// with the reply, so a slow one does no harm, and a host whose clock is right keeps to it.
func (c *Clock) Observe(stamp int64, sent, received time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch second := time.Unix(stamp, 0); {
	case stamp <= 0 || sent.Before(c.set): // it may be from before a step that another reply has shown
	case c.at(received).Before(second):
		c.set, c.shown = received, second
	case !c.at(sent).Before(second.Add(time.Second)):
		c.set, c.shown = received, second.Add(time.Second-time.Nanosecond+received.Sub(sent))
	case c.set.IsZero():
		c.set, c.shown = sent, c.at(sent)
	}
}

// at returns slurmctld's date at an instant.
func (c *Clock) at(instant time.Time) time.Time {
	if c.set.IsZero() {
		return instant.Round(0)
	}
	return c.shown.Add(instant.Sub(c.set))
}
