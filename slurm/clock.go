package slurm

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/slurmclock"
)

// slurmctldClock is the clock of a real connection.
type slurmctldClock struct{ *slurmclock.Clock }

func (slurmctldClock) Sleep(d time.Duration) { time.Sleep(d) }

// Now returns slurmctld's time, which is that of Snapshots, Plans and Heartbeats. The span
// between two results, or two Snapshots' times, is not changed by a step of any clock.
func (c *Cluster) Now() time.Time { return c.clock.Now() }
