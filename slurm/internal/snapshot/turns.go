package snapshot

import (
	"cmp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// passTurns lets one user's movable jobs take turns under a limit. For each user, the
// job that has run longest gives way, if that makes room for the first that is blocked.
func (a *admission) passTurns(in *intake, running, blocked []*candidate) {
	since := in.now.Add(-turnRounds * in.rules.round)
	next := map[string]*candidate{}
	for _, c := range blocked {
		if c.seen.Movable && next[c.seen.User] == nil && c.seen.Rank.Queued.Before(since) {
			next[c.seen.User] = c
		}
	}
	if len(next) == 0 {
		return
	}
	running = slices.SortedStableFunc(slices.Values(running), func(x, y *candidate) int { return x.seen.Started.Compare(y.seen.Started) })
	for _, c := range running {
		waiter := next[c.seen.User]
		if waiter == nil || !c.seen.Movable || c.seen.Started.After(since) || waiter.seen.Rank.Tier < c.seen.Rank.Tier || waiter.demand.Place.GRES != "" {
			continue
		}
		o := in.rules.offerTo(waiter, in.ledger, c.present)
		if request, _ := in.rules.narrow(waiter, o, in.now); len(o.runs) > 0 && in.open.fitWith(&request, c.seen.Placement) {
			c.seen.GiveWay = "it takes turns with job " + waiter.seen.Label + ", since " + waiter.seen.Reason
			a.gaveWay[c.job.ID] = in.now
			delete(in.admitted, c.job.ID)
			delete(next, c.seen.User)
		}
	}
}

// passOverUnplaced sends a job to the back that has kept its room for two rounds beside idle GPUs.
// The planner knows of a reason why it cannot start, and the next in line may have none.
func (a *admission) passOverUnplaced(in *intake, waiting, placed []*candidate, contested bool) {
	last := a.unplaced
	if a.unplaced = nil; !contested {
		return
	}
	a.unplaced = map[cluster.JobID]time.Time{}
	var beingLeft []string
	for _, c := range placed {
		if c.seen.State == cluster.Stopping {
			beingLeft = append(beingLeft, record.NodeNames(c.seen.Placement)...)
		}
	}
	for _, c := range waiting {
		id, request := c.job.ID, &c.seen.Request
		if !in.admitted[id] || !in.fitsAtOnce(request) || slices.ContainsFunc(beingLeft, func(node string) bool { return in.open.on(node, request) }) {
			continue
		}
		if since := cmp.Or(last[id], in.now); in.now.Sub(since) < 2*in.rules.round {
			a.unplaced[id] = since
		} else {
			a.gaveWay[id] = in.now
			delete(in.admitted, id)
		}
	}
}

// forgetTurns keeps the jobs that are leaving their room to another, or wait since they did.
func (a *admission) forgetTurns(byState map[cluster.State][]*candidate) {
	last := a.gaveWay
	a.gaveWay = map[cluster.JobID]time.Time{}
	if len(last) == 0 {
		return
	}
	for _, c := range slices.Concat(byState[cluster.Stopping], byState[cluster.Waiting]) {
		if at, left := last[c.job.ID]; left {
			a.gaveWay[c.job.ID] = at
		}
	}
}
