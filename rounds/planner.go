// Package rounds turns a policy's shares of time into a Plan: which jobs run
// now, and on which nodes. It does no I/O and reads no clock.
//
// A job, or a pair, bids for a GPU type and wins a seat: GPUs on a board that
// mirrors the nodes. The bids are ranked by credit, the time that a job is owed.
//
// For each Snapshot, call Observe, then SetGroups and Allot if there is
// anything new to give them, then Plan.
package rounds

import (
	"fmt"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A Mechanism ranks the jobs at the end of a round.
type Mechanism string

// The mechanisms.
const (
	// Credit ranks by the time that a job is owed, and weighs in the cost of a restart.
	Credit Mechanism = "credit"
	// Paper is the Gavel paper's: share over time received, with restarts taken to be free.
	Paper Mechanism = "paper"
)

// Options are a site's choices.
type Options struct {
	Mechanism Mechanism
	Round     time.Duration
	// MinRun is the least time that a job runs before it is stopped; 0 means
	// a round. MaxRestartShare lengthens it until a restart takes no more than
	// that fraction of a run. Paper has neither.
	MinRun          time.Duration
	MaxRestartShare float64
	// MaxFixedShare caps the fraction of GPUs held by jobs that cannot be stopped.
	MaxFixedShare float64
	// Agnostic makes Paper serve the GPU types in changing order, not fastest first.
	Agnostic bool
}

func (o Options) check() error {
	switch {
	case o.Mechanism != Credit && o.Mechanism != Paper:
		return fmt.Errorf("unknown mechanism %q: choose %s or %s", o.Mechanism, Credit, Paper)
	case o.Round <= 0:
		return fmt.Errorf("the round must be longer than 0, not %v", o.Round)
	case o.MinRun < 0:
		return fmt.Errorf("the minimum run must not be negative, as %v is", o.MinRun)
	case !(o.MaxRestartShare > 0 && o.MaxRestartShare <= 1):
		return fmt.Errorf("the maximum restart share must be above 0 and at most 1, not %v", o.MaxRestartShare)
	case !(o.MaxFixedShare >= 0 && o.MaxFixedShare <= 1):
		return fmt.Errorf("the maximum fixed share must be from 0 to 1, not %v", o.MaxFixedShare)
	}
	return nil
}

// A Planner remembers what each job is owed, and the hand-overs in flight.
// Its methods must not be called at the same time.
type Planner struct {
	options Options
	advisor Advisor

	types     typeList
	board     *board
	catalogue catalogue

	now       time.Time
	round     int
	roundEnds time.Time
	// atRoundEnd is set from the end of a round until the next plan.
	atRoundEnd bool

	// jobs follow the order of the last snapshot. spareJobs is their next home.
	jobs, spareJobs []*job
	byID            map[cluster.JobID]*job
	// observed counts the snapshots.
	observed int
	// inherited holds restored history until its jobs are seen.
	inherited map[cluster.JobID]jobHistory

	pairs []pairShare
	// groups are by name. Top is above them all, and deepest the depth of the lowest.
	groups  map[string]*group
	top     *group
	deepest int
	// reservations are indexed by GPU type.
	reservations []reservation
	// cutoffs holds, for each type, the score that it last took to get GPUs.
	cutoffs []float64

	// stale is set if the last plan no longer answers the snapshot.
	stale, readvise bool
	decisions       []cluster.Decision
	pass            pass
}

// New returns a planner with no history, or says which option is wrong.
func New(options Options, advisor Advisor) (*Planner, error) {
	p := &Planner{advisor: advisor, byID: map[cluster.JobID]*job{}, pass: pass{misses: map[miss]bool{}}}
	if err := p.SetOptions(options); err != nil {
		return nil, err
	}
	return p, nil
}

// SetOptions changes the options and keeps the history. After an error the old options stay.
func (p *Planner) SetOptions(options Options) error {
	if err := options.check(); err != nil {
		return err
	}
	if latest := p.now.Add(options.Round); p.roundEnds.After(latest) {
		p.roundEnds = latest
	}
	p.options = options
	p.Readvise()
	return nil
}

// Readvise makes the next Observe ask the Advisor about every job again.
func (p *Planner) Readvise() { p.readvise = true }

// Round returns the number of the present round, from 1, and its end.
func (p *Planner) Round() (number int, ends time.Time) { return p.round, p.roundEnds }

// Plan returns where each job of the last snapshot should be. Free GPUs are
// filled at once; jobs are stopped only when a round has ended. The plan is
// valid until the next call.
func (p *Planner) Plan() cluster.Plan {
	if p.stale || p.atRoundEnd {
		p.replan()
		p.explain()
		p.stale, p.atRoundEnd = false, false
	}
	return cluster.Plan{Decisions: p.decisions}
}

// slack forgives the rounding of a caller that computes its times.
const slack = time.Millisecond

// advance moves the clock, and returns the seconds to account for.
func (p *Planner) advance(now time.Time) (seconds float64) {
	round := p.options.Round
	elapsed := now.Sub(p.now)
	p.now = now
	if p.roundEnds.IsZero() || p.roundEnds.Sub(now) > round+slack { // the first call, or the clock was set back
		p.round, p.roundEnds = max(p.round, 1), now.Add(round)
		return 0
	}
	if over := now.Sub(p.roundEnds) + slack; over >= 0 {
		ended := over/round + 1
		p.round += int(ended)
		p.roundEnds = p.roundEnds.Add(ended * round)
		p.atRoundEnd = true
	}
	// What ran during a long silence is not known.
	return min(max(elapsed, 0), 2*round).Seconds()
}

func (p *Planner) roundBegan() time.Time { return p.roundEnds.Add(-p.options.Round) }
