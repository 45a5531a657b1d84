package rounds

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// starvedRounds is how much of its share a job goes without before it is put
// first. The authors have no such rule: where solves come often, their
// priorities start afresh before a small share has ever led.
const starvedRounds = 8

// paperMechanism is the scheduler of the Gavel paper, as a baseline. It takes restarts to be free.
type paperMechanism struct {
	// round is in seconds.
	round    float64
	agnostic bool
}

func (paperMechanism) minRun(time.Duration) minRun { return minRun{} }
func (paperMechanism) creditLimit(*job) float64    { return math.Inf(1) }
func (paperMechanism) overdueScore() float64       { return 0 }
func (paperMechanism) upgrades() bool              { return false }

func (paperMechanism) review(*draft, []*job, map[string]string) {}

func (m paperMechanism) secondsToWin(_ *job, b *balance, _ float64) float64 {
	return (1/b.share - 1) * m.round
}

// A paperBid is a bid with what breaks its ties.
type paperBid struct {
	bid         bid
	owed, share float64
}

// rank follows the authors' scheduler: one type after another, and within a type
// by share over time received since the shares were given, then by the time owed
// from before, then by share. Jobs with no share of a type come last in it, but
// ahead of the next type.
func (m paperMechanism) rank(bids []bid, in bidders) []bid {
	ofType, ranked := make([]paperBid, 0, len(in.jobs)), make([]*paperBid, 0, len(in.jobs))
	for _, t := range m.typeOrder(in) {
		ofType, ranked = m.appendBids(ofType[:0], in, t), ranked[:0]
		for i := range ofType {
			ranked = append(ranked, &ofType[i])
		}
		slices.SortFunc(ranked, (*paperBid).compare)
		for _, b := range ranked {
			bids = append(bids, b.bid)
		}
	}
	return bids
}

func (a *paperBid) compare(b *paperBid) int {
	switch {
	case a.bid.score != b.bid.score:
		return cmp.Compare(b.bid.score, a.bid.score)
	case a.owed != b.owed:
		return cmp.Compare(b.owed, a.owed)
	case a.share != b.share:
		return cmp.Compare(b.share, a.share)
	}
	return cmp.Compare(a.bid.members[0].order, b.bid.members[0].order)
}

func (m paperMechanism) appendBids(bids []paperBid, in bidders, gpuType int) []paperBid {
	for _, j := range in.jobs {
		o := j.option(j.asked(gpuType))
		b := bidFor(o, [2]*job{j}, 0)
		// A job bids for spare GPUs of a type that it has no share of.
		wants := o.balances[alone].share > 0 || o.spare && (j.allotted || j.interactive())
		if j.runsAloneOn(o) {
			if b.claim = j.claim; !b.claim.mayStay(m.round, in.advisor) {
				continue
			}
		} else if !j.bids() || o.best == 0 || !wants {
			continue
		}
		bids = append(bids, m.scored(b, o.balances[alone]))
	}
	for i := range in.pairs {
		pair := &in.pairs[i]
		if c := pair.claim(); pair.offer.gpuType == gpuType && (c != nil && c.mayStay(m.round, in.advisor) || pair.bids()) {
			both := balance{share: pair.share, ran: pair.ran}
			for _, j := range pair.members {
				both.owed += j.option(pair.offer).balances[paired].owed
			}
			b := bidFor(pair.members[0].option(pair.offer), pair.members, 0)
			b.claim = c
			bids = append(bids, m.scored(b, both))
		}
	}
	return bids
}

func (m paperMechanism) scored(b bid, of balance) paperBid {
	// Each starts with half a round, so that none divides by zero.
	b.score = of.share / (of.ran + m.round/2)
	if j := b.members[0]; j.interactive() {
		b.score = interactiveScore
	} else if of.share > 0 && j.service.unserved > starvedRounds*m.round {
		b.score = j.service.unserved
	}
	return paperBid{b, of.owed, of.share}
}

// typeOrder puts first the types that most jobs like best. Where jobs have no
// liking in common, as under an agnostic policy, the order changes by the round.
func (m paperMechanism) typeOrder(in bidders) []int {
	order := rand.New(rand.NewPCG(uint64(in.clock.number), 0)).Perm(len(in.nodes.Types())) //nolint:gosec // no secret
	if m.agnostic {
		return order
	}
	liking := make([]float64, len(order))
	for _, j := range in.jobs {
		if len(j.spare) > 0 {
			for i := range j.options {
				liking[j.options[i].offer.gpuType] += j.options[i].best / j.option(j.spare[0]).best
			}
		}
	}
	slices.SortFunc(order, func(t, u int) int { return cmp.Or(cmp.Compare(liking[u], liking[t]), cmp.Compare(t, u)) })
	return order
}
