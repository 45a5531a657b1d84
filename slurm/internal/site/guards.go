package site

import (
	"context"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Guard is a reservation of Gavel's, which keeps nodes for a job that moves.
// It makes no node unavailable to Gavel itself.
type Guard struct {
	Name string
	Job  cluster.JobID
	// Nodes are sorted.
	Nodes []string
	End   time.Time
}

// Guards lists those that had not lapsed at the last reading.
func (s *Site) Guards() []Guard { return s.guards }

// ReadGuards asks Slurm for them now.
func (r *Reader) ReadGuards(ctx context.Context) ([]Guard, error) {
	listed, err := r.client.Reservations(ctx)
	return guardsAmong(listed, r.now()), err
}

func guardsAmong(listed []rest.Reservation, now time.Time) []Guard {
	var guards []Guard
	for _, raw := range listed {
		if id, isGuard := record.GuardedJob(raw.Name); isGuard && raw.EndTime.Time().After(now) {
			guards = append(guards, Guard{Name: raw.Name, Job: id, Nodes: record.SortedHosts(raw.NodeList), End: raw.EndTime.Time()})
		}
	}
	return guards
}
