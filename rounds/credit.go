package rounds

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// creditStrides is the most credit that a job keeps once it runs, and the most debt.
const creditStrides = 3

// creditMechanism ranks by the time that a job is owed, and weighs in the cost of a restart.
type creditMechanism struct {
	round, leastRun time.Duration
	maxRestartShare float64
}

func (m creditMechanism) minRun(restartCost time.Duration) minRun {
	paysOff := min(restartCost.Seconds()/m.maxRestartShare, forever.Seconds())
	least := minRun{fromStart: max(m.leastRun, time.Duration(paysOff*float64(time.Second)))}
	if m.leastRun == 0 {
		least.fromGrant = m.round
	}
	return least
}

func (creditMechanism) creditLimit(j *job) float64 { return creditStrides * j.service.stride }

// Such a bid gets its chance by itself, unless minimum runs keep overlapping.
func (creditMechanism) overdueScore() float64 { return creditStrides }

func (m creditMechanism) secondsToWin(j *job, b *balance, cutoff float64) float64 {
	return (cutoff/j.pooling() - j.score(b, m.round.Seconds())) * j.service.stride / b.share
}

func (creditMechanism) upgrades() bool { return true }

func (creditMechanism) review(*draft, []*job, map[string]string) {}

func (m creditMechanism) rank(bids []bid, in bidders) []bid {
	round := m.round.Seconds()
	for _, j := range in.jobs {
		if c := j.claim; c.ledBy(j) && c.mayStay(round, in.advisor) {
			bids = append(bids, bid{score: c.stayScore(round), members: [2]*job{j, c.partner(j)}, offer: c.offer, claim: c})
		}
		if j.bids() {
			bids = appendBidsAlone(bids, j, round)
		}
	}
	for i := range in.pairs {
		pair := &in.pairs[i]
		if !pair.bids() {
			continue
		}
		a, b := pair.members[0], pair.members[1]
		ofA, ofB := a.option(pair.offer), b.option(pair.offer)
		score := (a.score(&ofA.balances[paired], round) + b.score(&ofB.balances[paired], round)) / 2
		if ofA.mayBid(score) && ofB.mayBid(score) {
			bids = append(bids, bidFor(ofA, pair.members, score))
		}
	}
	slices.SortFunc(bids, func(a, b bid) int {
		switch {
		case a.score > b.score:
			return -1
		case a.score < b.score:
			return 1
		}
		return breakTie(&a, &b)
	})
	in.groups.demoteOverQuota(bids, in.jobs, in.nodes, round)
	return bids
}

// breakTie puts first who would stay, then the older job.
func breakTie(a, b *bid) int {
	if stays := a.claim != nil; stays != (b.claim != nil) {
		if stays {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.members[0].order, b.members[0].order), cmp.Compare(a.offer.gpuType, b.offer.gpuType))
}

// appendBidsAlone adds the job's bids for GPUs of its own that it does not have.
func appendBidsAlone(bids []bid, j *job, round float64) []bid {
	members := [2]*job{j}
	if j.interactive() && j.claim == nil {
		for i, spare := range j.spare {
			bids = append(bids, bidFor(j.option(spare), members, interactiveScore-float64(j.order)-float64(i)/float64(len(j.spare))))
		}
		return bids
	}
	pooling := j.pooling()
	for i := range j.options {
		o := &j.options[i]
		if o.best == 0 || j.runsAloneOn(o) {
			continue
		}
		if b := &o.balances[alone]; o.trial && !o.tried && j.seen.Movable {
			bids = append(bids, bidFor(o, members, trialScore(j, round)))
		} else if score := pooling * j.score(b, round); b.share > 0 && o.mayBid(score) {
			bids = append(bids, bidFor(o, members, score))
		}
	}
	return bids
}

// trialScore puts a trial just ahead of the job's other bids. A job that is
// running is due, so its trial can also displace a rival that is not behind.
func trialScore(j *job, round float64) float64 {
	best := math.Inf(-1)
	if j.claim != nil {
		best = max(j.claim.stayScore(round), 2)
	}
	for i := range j.options {
		best = max(best, j.score(&j.options[i].balances[alone], round))
	}
	return math.Nextafter(best, math.Inf(1))
}
