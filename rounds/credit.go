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
	near := 0
	for _, share := range shares {
		t := p.types.index(share.GPUType)
		if t < 0 || !usable(share.Fraction) {
			continue
		}
		a, b := p.lookUp(share.Job, &near).takerOf(t), p.lookUp(share.Partner, &near).takerOf(t)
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

// lookUp returns a job, or nil. Shares mostly come in the order of the jobs,
// so it looks near the last one first: in a long queue the map is far slower.
func (p *Planner) lookUp(id cluster.JobID, near *int) *job {
	if id == 0 {
		return nil
	}
	for _, j := range p.jobs[*near:min(*near+2, len(p.jobs))] {
		if j.id == id {
			*near = j.order
			return j
		}
	}
	j := p.byID[id]
	if j != nil {
		*near = j.order
	}
	return j
}

// takerOf returns the job if it can use a share of the type, and else nil.
func (j *job) takerOf(gpuType int) *job {
	if j == nil || j.standing.LeftOut != "" || j.options[gpuType].best == 0 {
		return nil
	}
	return j
}

const (
	// marginFactor scales the lead that it takes to stop a job. Completion
	// times hardly change from 3 to 7; the least follows the shares most closely.
	marginFactor = 3
	// A margin is sized for the service that the job has had and headStart
	// rounds more, and stops growing at longestMemory rounds.
	headStart, longestMemory = 5, 240
	// creditBound, in strides, is the most credit that a job keeps once it runs, and the most debt.
	creditBound = 3
	// recentRounds is the time over which the received share is averaged.
	recentRounds = 30
)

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
