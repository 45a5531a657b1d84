package rounds

import (
	"cmp"
	"math"
	"slices"
)

// A bid asks for GPUs of one type, for a job or a pair.
type bid struct {
	score   float64
	members [2]*job
	// seat is set if the bid is to stay there.
	seat    *seat
	gpuType int
}

func (b *bid) jobs() []*job {
	if b.members[1] == nil {
		return b.members[:1]
	}
	return b.members[:]
}

// interactiveScore is above any credit.
const interactiveScore = 1e9

// score returns what the job will be owed on a type after another round
// without it, in units of its stride. Young jobs have short strides, and so
// both get and yield their GPUs sooner than old ones.
func (p *Planner) score(j *job, gpuType, mode int) float64 {
	a := &j.options[gpuType].accounts[mode]
	return (a.credit + a.share*p.options.Round.Seconds()) / j.stride
}

// holdScore returns the score of a bid to stay.
func (p *Planner) holdScore(s *seat) (score float64) {
	for _, j := range s.members {
		score += p.score(j, s.gpuType, s.mode()) + j.margin/j.stride
	}
	return score / float64(len(s.members))
}

// rankByCredit returns all bids, best first.
func (p *Planner) rankByCredit(bids []bid) []bid {
	for _, j := range p.jobs {
		if j.seat.leads(j) && j.seat.open && p.mayStay(j.seat) {
			bids = append(bids, bidToStay(j.seat, p.holdScore(j.seat)))
		}
		if j.bids() {
			bids = p.bidAlone(bids, j)
		}
	}
	for i := range p.pairs {
		pair := &p.pairs[i]
		a, b, t := pair.members[0], pair.members[1], pair.gpuType
		if !pair.bids() {
			continue
		}
		if score := (p.score(a, t, paired) + p.score(b, t, paired)) / 2; a.mayBid(t, score) && b.mayBid(t, score) {
			bids = append(bids, bid{score: score, members: pair.members, gpuType: t})
		}
	}
	slices.SortFunc(bids, func(a, b bid) int {
		if a.score != b.score {
			return cmp.Compare(b.score, a.score)
		}
		return compareBidders(&a, &b)
	})
	return bids
}

// compareBidders breaks ties: first who would stay, then the older job.
func compareBidders(a, b *bid) int {
	if stays := a.seat != nil; stays != (b.seat != nil) {
		if stays {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.members[0].order, b.members[0].order), cmp.Compare(a.gpuType, b.gpuType))
}

func bidToStay(s *seat, score float64) bid {
	return bid{score: score, members: [2]*job{s.members[0], s.partner(s.members[0])}, seat: s, gpuType: s.gpuType}
}

// bidAlone adds the job's bids for GPUs of its own that it does not have.
func (p *Planner) bidAlone(bids []bid, j *job) []bid {
	if j.Request.Interactive && j.seat == nil {
		for i, t := range j.spare {
			bids = append(bids, bid{score: interactiveScore - float64(j.order) - float64(i)/float64(len(j.spare)), members: [2]*job{j}, gpuType: t})
		}
		return bids
	}
	for t := range j.options {
		o := &j.options[t]
		if o.best == 0 || j.seat != nil && j.seat.gpuType == t && j.seat.mode() == alone {
			continue
		}
		if t == j.trial && !o.tried && j.Movable {
			bids = append(bids, bid{score: p.trialScore(j), members: [2]*job{j}, gpuType: t})
		} else if score := p.score(j, t, alone); o.accounts[alone].share > 0 && j.mayBid(t, score) {
			bids = append(bids, bid{score: score, members: [2]*job{j}, gpuType: t})
		}
	}
	return bids
}

// trialScore puts a trial just ahead of the job's other bids. A job that is
// running is due, so its trial can also displace a rival that is not behind.
func (p *Planner) trialScore(j *job) float64 {
	best := math.Inf(-1)
	if j.seat != nil {
		best = max(p.holdScore(j.seat), 2)
	}
	for t := range j.options {
		best = max(best, p.score(j, t, alone))
	}
	return math.Nextafter(best, math.Inf(1))
}

// bids reports whether the job can be given a new seat in this plan.
func (j *job) bids() bool { return j.idle() && (j.seat == nil || j.seat.open) }

func (pair *pairShare) bids() bool {
	for _, j := range pair.members {
		if !j.bids() || !j.Movable || !j.Profile.Share || j.shape.gpus != 1 || j.shape.exclusive || j.options[pair.gpuType].best == 0 {
			return false
		}
	}
	return pair.seat() == nil
}

// mayBid reports whether the job may have GPUs of a type at that score: only
// while it is owed time, unless it may have them when they are spare.
func (j *job) mayBid(gpuType int, score float64) bool {
	return score > 0 || slices.Contains(j.spare, gpuType)
}

// mayStay reports whether a seat is any good to its members.
func (p *Planner) mayStay(s *seat) bool {
	for _, j := range s.members {
		if o := &j.options[s.gpuType]; o.barred || o.best > 0 && !j.mayBid(s.gpuType, p.holdScore(s)) {
			return false
		}
	}
	return s.mode() == alone || p.advisor.WorthSharing(s.members[0].Job, s.members[1].Job, s.placement.GPUType)
}

// urgency orders the jobs that wait for spare GPUs, by all that they are owed.
func (p *Planner) urgency(j *job) (score float64) {
	for t := range j.options {
		score += p.score(j, t, alone) + p.score(j, t, paired)
	}
	return score
}
