package rounds

import (
	"math"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A balance is a job's time with one offer, alone or in a pair.
type balance struct {
	share float64
	// credit is the seconds that the job should have run, less those that it did.
	credit float64
	// ran is the seconds run since the shares were given, and owed the credit
	// at that time. Only the paper's mechanism reads them.
	ran, owed float64
}

// service is a job's time over all offers, in seconds.
type service struct {
	// served is how long it has held GPUs, and watched the time that
	// option.received is counted over. Only the second fades.
	served, watched float64
	// unserved is the part of its shares that has passed since it last held GPUs.
	unserved float64
	// margin is the lead that it takes to stop the job, and stride the unit of
	// its scores: about the length of a turn.
	margin, stride float64
}

const (
	// marginFactor scales the lead that it takes to stop a job. Completion
	// times hardly change from 3 to 7; the least follows the shares most closely.
	marginFactor = 3
	// A margin is sized for the service that the job has had and headStart
	// rounds more, and stops growing at longestMemory rounds.
	headStart, longestMemory = 5, 240
	// recentRounds is the time over which the received share is averaged.
	recentRounds = 30
)

// An accrual books the time between two snapshots.
type accrual struct {
	clock     *clock
	mechanism mechanism
	// fade is what is left of a second received, after that many seconds more.
	round, seconds, fade float64
}

func newAccrual(now *clock, m mechanism, seconds float64) accrual {
	round := now.round.Seconds()
	return accrual{clock: now, mechanism: m, round: round, seconds: seconds, fade: math.Exp(-seconds / (recentRounds * round))}
}

// margin returns the lead, in seconds of credit, that a rival needs to take the
// job's GPUs. Over a service of S seconds, a margin m costs about S/m restarts
// and an error of about m in the time received, so the sum is least when m
// grows as the square root of S times the cost of a restart.
func (a *accrual) margin(j *job) float64 {
	horizon := min(j.service.served+headStart*a.round, longestMemory*a.round)
	if deadline := j.profile.deadline; !deadline.IsZero() && deadline.After(a.clock.now) {
		horizon = min(horizon, deadline.Sub(a.clock.now).Seconds())
	}
	return marginFactor * math.Sqrt(j.standing.RestartCost.Seconds()*horizon)
}

// size works out the job's margin and stride.
func (a *accrual) size(j *job) {
	s := &j.service
	s.margin = a.margin(j)
	s.stride = max(s.margin, a.round, j.minRun.fromStart.Seconds())
}

// book brings the job's service up to the present snapshot.
func (a *accrual) book(j *job) {
	if a.size(j); !j.arrived {
		a.add(j, j.held())
	} else if j.service.served == 0 && j.seen.State == cluster.Running && j.claim != nil {
		j.service.served = a.clock.now.Sub(j.claim.granted).Seconds()
	}
}

// add adds the job's shares to its credit, and takes off what it ran on a claim, which may be nil.
func (a *accrual) add(j *job, held *claim) {
	s := &j.service
	s.watched = s.watched*a.fade + a.seconds
	for i := range j.options {
		o := &j.options[i]
		o.received *= a.fade
		if j.standing.LeftOut == "" {
			o.balances[alone].credit += o.balances[alone].share * a.seconds
			o.balances[paired].credit += o.balances[paired].share * a.seconds
			s.unserved += o.share() * a.seconds
		}
	}
	if held == nil {
		return
	}
	if s.unserved = 0; held.known() {
		o := j.option(held.offer)
		b, limit := &o.balances[held.mode()], a.mechanism.creditLimit(j)
		// Credit is cut only once the job runs, so one that waits overtakes all others in the end.
		b.ran, b.credit = b.ran+a.seconds, min(max(b.credit-a.seconds, -limit), limit)
		o.received += a.seconds
		s.served += a.seconds
	}
}

// held returns the claim whose GPUs the job has now, or nil.
func (j *job) held() *claim {
	if j.leaving == nil && j.status.state != cluster.Waiting {
		return j.claim
	}
	return j.leaving
}

func (a *accrual) bookPairs(pairs []pairShare) {
	for i := range pairs {
		if pairs[i].claim() != nil {
			pairs[i].ran += a.seconds
		}
	}
}
