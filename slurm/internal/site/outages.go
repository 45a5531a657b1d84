package site

import (
	"maps"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// A node that comes back is told to end the runs that it had. If one of those jobs runs there again
// by then, slurmctld takes the answer for the end of the new run's steps, and never hears of the job's own end.
// Slurm's delay after a requeue prevents that, and Gavel lifts the delay.

// settleTime is how long after its return a node may still be answering for lost runs.
const settleTime = 30 * time.Second

// outages has when each node was last seen down, for as long as that matters.
type outages map[string]time.Time

func (o outages) note(nodes []*Node, now time.Time) {
	maps.DeleteFunc(o, func(_ string, at time.Time) bool { return now.Sub(at) >= settleTime })
	for _, n := range nodes {
		if n.down {
			o[n.Name] = now
		}
	}
}

// MayJustHaveLostRun reports whether a job may have lost its last run, no longer than Slurm's requeue delay before an instant.
func (s *Site) MayJustHaveLostRun(r *record.Job, at time.Time) bool {
	return r.MayHaveLostRun() && at.Unix() <= r.Raw.SubmitTime.Int()+s.settings.RequeueDelay()
}

// Unsettled lists the nodes that are back in service, and that a job may have lost its last run on a moment ago.
func (s *Site) Unsettled(r *record.Job, now time.Time) (names []string) {
	if len(s.outages) == 0 || !s.MayJustHaveLostRun(r, now) {
		return nil
	}
	for name := range s.outages {
		if n := s.Node(name); n != nil && !n.down {
			names = append(names, name)
		}
	}
	return names
}
