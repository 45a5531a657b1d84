package rounds

import (
	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A cycle makes one plan. It keeps its memory for the next, and its backfill reservations.
type cycle struct {
	draft    draft
	reserved backfillReservations
	bids     []bid
}

// A jobCycle is what one cycle has found out about a job.
type jobCycle struct {
	// before is the claim that it had when the cycle began.
	before *claim
	// chosen is set once one of its bids has won. Outbid is set before that,
	// if its bid to stay lost.
	chosen, outbid bool
	// deferred is its best bid for a move that gains nothing, which counts once it is outbid.
	deferred *bid
	// capped is set if it was refused for the cap on fixed jobs.
	capped bool
	// shutOut is set if it found no room although it was not outbid, and
	// counted once that has been added to its backfillWait.
	shutOut, counted bool
	// stuck is gpuCount.stuck, once probed is set.
	stuck, probed bool
	// inQuota is set once one of its bids fits its group's quota.
	inQuota bool
	// levels holds its place in each line, from 1, or 0 if it is not in that line.
	// Jobs that tie have one level. FirstBid is the position of its best bid.
	levels   [lineKinds]int
	firstBid int
	// standsBy is set if it does, to where it is kept meanwhile, and stoodBy if it did in the cycle before.
	standsBy *cluster.Placement
	stoodBy  bool
}

// A claimCycle is the same for a claim.
type claimCycle struct {
	// rank is that of its bid to stay.
	rank int
	// open is set if it may be given up, and gone once it has been. One that is kept is safe from rivals.
	open, gone, kept bool
}

// An outcome is what a cycle leaves for the forecasts of waiting jobs.
type outcome struct {
	// fixedRoom is how many more GPUs fixed jobs may take.
	fixedRoom int
	// unfixed counts, for each type, the GPUs that no fixed job holds.
	unfixed []int
	// cutoffs holds the lowest score that won each type, if the cycle ended a round.
	cutoffs  map[int]float64
	reserved backfillReservations
	lines    *lines
	gate     *gate
}

// A setting is what a cycle goes by besides the bidders.
type setting struct {
	mechanism mechanism
	census    census
	order     ordering
	rivals    *rivals
	// fixedCap is the most GPUs that fixed jobs may hold. Where Slurm starts them,
	// they may hold standByCap, which counts the GPUs of outside jobs too.
	fixedCap, standByCap int
	// toClear holds the nodes whose jobs must leave, if they may be stopped.
	toClear map[string]string
}

// run gives out the GPUs: those that are free or may be pre-empted, and at the end
// of a round also those whose jobs may be stopped. The result is in the jobs' claims.
func (c *cycle) run(in bidders, s setting) outcome {
	d := &c.draft
	d.begin(in, s.rivals, s.fixedCap)
	d.lines.form(in.jobs, s.census, s.order, d)

	var cutoffs map[int]float64
	if in.clock.atRoundEnd || in.nodes.HasRoom() || s.census.brief || s.census.preempting && len(d.victims) > 0 {
		cutoffs = c.giveOut(in, s)
	} else {
		c.reserved.serve(d)
	}
	var last *standByPass
	if s.census.arrays || s.census.brief {
		last = newStandByPass(in, c.reserved)
	}
	fixed := allowance{gpus: s.standByCap - (s.fixedCap - d.fixed.gpus)}
	d.commit(in.jobs)
	if s.census.arrays {
		last.letArraysStandBy(s.fixedCap < in.nodes.GPUs())
	}
	if s.census.brief {
		last.letBriefJobsStandBy(c.bids, &fixed)
	}
	standBy(in, &s, c.reserved, fixed)
	return outcome{fixedRoom: d.fixed.gpus, unfixed: d.unfixed, cutoffs: cutoffs, reserved: c.reserved, lines: &d.lines, gate: &d.gate}
}

func (c *cycle) giveOut(in bidders, s setting) (cutoffs map[int]float64) {
	d, m, round := &c.draft, s.mechanism, in.clock.round.Seconds()
	f := &finder{nodes: in.nodes, clock: in.clock, reserved: &c.reserved, failed: map[searchKey]bool{}}
	d.evict(s.toClear)
	c.bids = m.rank(c.bids[:0], in)
	d.lines.reorder(c.bids)
	d.noteRanks(c.bids)

	// Two kinds of job pass the ranking.
	c.reserved.serve(d)
	placeInteractive(d, f, c.bids)

	// The best bids win by the count of GPUs, and displace the worst.
	winners, cutoffs := choose(d, f, c.bids)
	placeWinners(d, f, c.bids, winners)

	// What is still free goes to whoever can use it.
	placeRest(d, f, c.bids)
	fillSpare(d, f, in.jobs, round)
	if m.upgrades() {
		if reseat(d, f) {
			placeRest(d, f, c.bids)
			fillSpare(d, f, in.jobs, round)
		}
		upgrade(d, f, round)
	}
	gather(d, f)
	m.review(d, in.jobs, s.toClear)

	c.reserved.make(d, c.bids, m.overdueScore())
	return cutoffs
}
