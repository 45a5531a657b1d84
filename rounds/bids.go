package rounds

// A bid asks for an offer, for a job or a pair.
type bid struct {
	score   float64
	members [2]*job
	offer   offer
	// claim is set if the bid is to stay there. If not, footprint counts the
	// GPUs that it would take, or keep from others.
	claim     *claim
	footprint int
}

// bidFor asks for an option of the first member.
func bidFor(o *option, members [2]*job, score float64) bid {
	return bid{score: score, members: members, offer: o.offer, footprint: o.bestFit().Footprint}
}

// interactiveScore is above any credit.
const interactiveScore = 1e9

func (b *bid) jobs() []*job {
	if b.members[1] == nil {
		return b.members[:1]
	}
	return b.members[:]
}

// tier returns that of the claim for a bid to stay, and else the lowest of the members'.
func (b *bid) tier() int {
	if b.claim != nil {
		return b.claim.tier()
	}
	members := b.jobs()
	return min(members[0].rank.Tier, members[len(members)-1].rank.Tier)
}

// gainsNothing reports whether the bid would move a job between types that look alike, as
// no speed of it is known. The policy divides its time between such types at will.
func (b *bid) gainsNothing() bool {
	j, c := b.members[0], b.members[0].claim
	if c == nil || !j.standing.Relative || b.members[1] != nil || c.mode() != alone || !c.known() {
		return false
	}
	from, to := j.option(c.offer), j.option(b.offer)
	return from.best == to.best && from.spare && c.offer.gpus == b.offer.gpus
}

// urgent reports whether the bid is for someone who waits at a terminal.
func (b *bid) urgent() bool { return b.score > interactiveScore/2 }

// score returns what the job will be owed on a balance after another round
// without it, in units of its stride. Young jobs have short strides, and so
// both get and yield their GPUs sooner than old ones. The round is in seconds.
func (j *job) score(b *balance, round float64) float64 {
	return (b.credit + b.share*round) / j.service.stride
}

// pooling returns what the scores of the job's bids are multiplied by. A fixed job starts only
// once, so its largest share counts for all of its shares, and the others in proportion.
func (j *job) pooling() float64 {
	var total, largest float64
	for i := 0; j.standing.Fixed && i < len(j.options); i++ {
		share := j.options[i].balances[alone].share
		total, largest = total+share, max(largest, share)
	}
	if largest == 0 {
		return 1
	}
	return total / largest
}

// stayScore returns the score of a bid to stay.
func (c *claim) stayScore(round float64) (score float64) {
	for _, j := range c.members {
		score += j.score(&j.option(c.offer).balances[c.mode()], round) + j.service.margin/j.service.stride
	}
	return score / float64(len(c.members))
}

// urgency orders the jobs that wait for spare GPUs, by all that they are owed.
func (j *job) urgency(round float64) (score float64) {
	for i := range j.options {
		balances := &j.options[i].balances
		score += j.score(&balances[alone], round) + j.score(&balances[paired], round)
	}
	return score
}

// bids reports whether the job can be given a new claim in this cycle.
func (j *job) bids() bool { return j.eligible() && (j.claim == nil || j.claim.cycle.open) }

func (p *pairShare) bids() bool {
	for _, j := range p.members {
		if !j.bids() || !j.seen.Movable || !j.profile.share {
			return false
		}
		if o := j.option(p.offer); o.offer != p.offer || o.best == 0 || o.shape.Exclusive() {
			return false
		}
	}
	return p.claim() == nil
}

// mayBid reports whether a job may have its option at that score: only while
// it is owed time, unless it may have those GPUs when they are spare.
func (o *option) mayBid(score float64) bool { return score > 0 || o.spare }

// mayStay reports whether a claim is open, and any good to its members.
func (c *claim) mayStay(round float64, advisor Advisor) bool {
	if !c.cycle.open {
		return false
	}
	for _, j := range c.members {
		if o := j.option(c.offer); o.barred || j.mustResize(c) || o.best > 0 && !o.mayBid(c.stayScore(round)) {
			return false
		}
	}
	return c.mode() == alone || advisor.WorthSharing(c.members[0].seen, c.members[1].seen, c.placement.GPUType)
}
