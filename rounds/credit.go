package rounds

import (
	"cmp"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A Share is the fraction of time that a job, or a pair, should run on one GPU type.
type Share struct {
	// Partner is 0 for a job's time alone.
	Job, Partner cluster.JobID
	GPUType      string
	Fraction     float64
}

// An account is a job's time on one GPU type, alone or in a pair.
type account struct {
	share float64
	// credit is the seconds that the job should have run, less those that it did.
	credit float64
	// ran is the seconds run since the shares were given, and owed the credit
	// at that time. Only the paper's mechanism reads them.
	ran, owed float64
}

type pairShare struct {
	members    [2]*job
	gpuType    int
	share, ran float64
}

// Allot replaces all shares. Credit carries over. Shares of jobs that have
// gone are dropped, and a pair's passes to the member that is left.
func (p *Planner) Allot(shares []Share) {
	for _, j := range p.jobs {
		j.allotted = true
		for t := range j.options {
			for mode := range j.options[t].accounts {
				a := &j.options[t].accounts[mode]
				*a = account{credit: a.credit, owed: a.credit}
			}
		}
	}
	p.pairs = p.pairs[:0]
	for _, share := range shares {
		t := p.types.index(share.GPUType)
		if t < 0 || !usable(share.Fraction) {
			continue
		}
		a, b := p.taker(share.Job, t), p.taker(share.Partner, t)
		if a != nil && b != nil && a != b {
			a.options[t].accounts[paired].share += share.Fraction
			b.options[t].accounts[paired].share += share.Fraction
			p.pairs = append(p.pairs, pairShare{members: [2]*job{a, b}, gpuType: t, share: share.Fraction})
		} else if j := cmp.Or(a, b); j != nil {
			j.options[t].accounts[alone].share += share.Fraction
		}
	}
	// The order of the shares must not show in the plan.
	slices.SortFunc(p.pairs, func(a, b pairShare) int {
		return cmp.Or(cmp.Compare(a.members[0].order, b.members[0].order),
			cmp.Compare(a.members[1].order, b.members[1].order), cmp.Compare(a.gpuType, b.gpuType))
	})
	p.stale = true
}

// taker returns the job with that id, if it can use a share of the type.
func (p *Planner) taker(id cluster.JobID, gpuType int) *job {
	if j := p.byID[id]; j != nil && id != 0 && j.standing.LeftOut == "" && j.options[gpuType].best > 0 {
		return j
	}
	return nil
}

var (
	// marginFactor scales the lead that it takes to stop a job.
	marginFactor = tune("MF", 3)
	// longestMemory, in rounds, is where a job's margin stops growing.
	longestMemory = tune("LM", 240)
	// creditBound, in units of a job's stride, is the most credit that it keeps
	// once it runs, and the most debt.
	creditBound = tune("CB", 3)
	headStart   = tune("HS", 5)
)

// recentRounds is the time over which the received share is averaged.
const recentRounds = 30

// margin returns the lead, in seconds of credit, that a rival needs to take the
// job's GPUs. Over a service of S seconds, a margin m costs about S/m restarts
// and an error of about m in the time received, so the sum is least when m
// grows as the square root of S times the cost of a restart.
func (p *Planner) margin(j *job) float64 {
	horizon := min(j.served+headStart*p.options.Round.Seconds(), longestMemory*p.options.Round.Seconds())
	if deadline := j.Profile.Deadline; !deadline.IsZero() && deadline.After(p.now) {
		horizon = min(horizon, deadline.Sub(p.now).Seconds())
	}
	return marginFactor * math.Sqrt(j.standing.RestartCost.Seconds()*horizon)
}

// fade returns what is left of a second received, after that many more.
func (p *Planner) fade(seconds float64) float64 {
	return math.Exp(-seconds / (recentRounds * p.options.Round.Seconds()))
}

// accrue adds the job's shares to its credit, and takes off what it ran.
func (p *Planner) accrue(j *job, seconds, fade float64) {
	j.margin = p.margin(j)
	j.stride = max(j.margin, p.options.Round.Seconds(), p.minRun(j).Seconds())
	if j.arrived {
		j.arrived = false
		if j.served == 0 && j.State == cluster.Running && j.seat != nil {
			j.served = p.now.Sub(j.seat.granted).Seconds()
		}
		return
	}
	held := j.leaving
	if held == nil && j.State != cluster.Waiting {
		held = j.seat
	}
	bound := creditBound * j.stride
	j.watched = j.watched*fade + seconds
	for t := range j.options {
		o := &j.options[t]
		o.received *= fade
		if j.standing.LeftOut == "" {
			o.accounts[alone].credit += o.accounts[alone].share * seconds
			o.accounts[paired].credit += o.accounts[paired].share * seconds
			j.unserved += (o.accounts[alone].share + o.accounts[paired].share) * seconds
		}
		if held == nil || held.gpuType != t {
			continue
		}
		a := &o.accounts[held.mode()]
		a.ran += seconds
		a.credit -= seconds
		if p.options.Mechanism == Credit {
			// Credit is cut only once the job runs, so one that waits overtakes all others in the end.
			a.credit = min(max(a.credit, -bound), bound)
		}
		o.received += seconds
		j.served += seconds
	}
	if held != nil {
		j.unserved = 0
	}
}

func (p *Planner) accruePairs(seconds float64) {
	for i := range p.pairs {
		if pair := &p.pairs[i]; pair.seat() != nil {
			pair.ran += seconds
		}
	}
}

// seat returns the seat that the pair has on its type, or nil.
func (pair *pairShare) seat() *seat {
	if s := pair.members[0].seat; s != nil && s == pair.members[1].seat && s.gpuType == pair.gpuType {
		return s
	}
	return nil
}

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
