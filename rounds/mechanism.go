package rounds

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A mechanism is all in which Credit, Paper and the following of a policy that resizes differ.
type mechanism interface {
	// rank appends all bids to an empty list, best first.
	rank(bids []bid, b bidders) []bid
	// minRun returns how long a job with that restart cost runs before it may be stopped.
	minRun(restartCost time.Duration) minRun
	// creditLimit returns the most seconds of credit that a running job keeps, and the most debt.
	creditLimit(j *job) float64
	// overdueScore is the score from which a bid is worth a backfill
	// reservation although every job in its way can be stopped.
	overdueScore() float64
	// secondsToWin forecasts when a balance will have won GPUs, given the lowest score that last did.
	secondsToWin(j *job, b *balance, cutoff float64) float64
	// upgrades reports whether running jobs move to idle faster GPUs without a bid.
	upgrades() bool
	// review has the last word on a draft.
	review(d *draft, jobs []*job, toClear map[string]string)
}

func (o Options) mechanism() mechanism {
	credit := creditMechanism{round: o.Round, leastRun: o.MinRun, maxRestartShare: o.MaxRestartShare}
	switch {
	case o.resizes():
		return directMechanism{credit}
	case o.Mechanism == Paper:
		return paperMechanism{round: o.Round.Seconds(), agnostic: o.Agnostic}
	}
	return credit
}

// A minRun is the least time that a job keeps its GPUs, from the grant of its claim and from its start.
type minRun struct{ fromGrant, fromStart time.Duration }

// bidders is what a mechanism ranks. It changes none of it but the groups' tallies.
type bidders struct {
	jobs    []*job
	pairs   []pairShare
	groups  *groupTree
	nodes   *placement.Map
	advisor Advisor
	clock   *clock
	// unseen is nil if jobs has all that run.
	unseen *unseen
}
