package rounds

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
	// capped is set if it was refused for the cap on fixed jobs.
	capped bool
	// shutOut is set if it found no room although it was not outbid, and
	// counted once that has been added to its backfillWait.
	shutOut, counted bool
	// inQuota is set once one of its bids fits its group's quota.
	inQuota bool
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
}

// run gives out the GPUs: those that are free, and at the end of a round also
// those whose jobs may be stopped. The result is in the jobs' claims. Jobs on
// the nodes to be cleared lose theirs, if they may be stopped.
func (c *cycle) run(in bidders, m mechanism, fixedCap int, toClear map[string]string) outcome {
	d, round := &c.draft, in.clock.round.Seconds()
	c.reserved = c.reserved.begin(len(in.nodes.Types()))
	d.begin(in.jobs, in.nodes, in.clock, fixedCap)

	var cutoffs map[int]float64
	if in.clock.atRoundEnd || in.nodes.HasRoom() {
		f := &finder{nodes: in.nodes, clock: in.clock, reserved: c.reserved, failed: map[searchKey]bool{}}
		d.evict(toClear)
		c.bids = m.rank(c.bids[:0], in)
		d.noteRanks(c.bids)

		// Two kinds of job pass the ranking.
		placeInteractive(d, f, c.bids)
		c.reserved.serve(d)

		// The best bids win by the count of GPUs, and displace the worst.
		var winners []winner
		winners, cutoffs = choose(d, f, c.bids)
		placeWinners(d, f, c.bids, winners)

		// What is still free goes to whoever can use it.
		placeRest(d, f, c.bids)
		fillSpare(d, f, in.jobs, round)
		if m.upgrades() {
			upgrade(d, f, round)
		}
		gather(d, f)

		c.reserved.make(d, c.bids, m.overdueScore())
	}
	d.commit(in.jobs)
	return outcome{fixedRoom: d.fixed.gpus, unfixed: d.unfixed, cutoffs: cutoffs, reserved: c.reserved}
}
