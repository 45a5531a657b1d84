package scheduler

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// A mechanism says how and when the policy is solved. It is the scheduler's
// half of Options.Mechanism; the rounds have the other.
type mechanism interface {
	solveFunc(*policy.Solver) solveFunc
	// mayReplace reports whether shares of that age may be solved for again.
	mayReplace(age time.Duration, roundEnded bool) bool
	// allotsBetweenSolves reports whether a new job gets a share before the next solution.
	allotsBetweenSolves() bool
}

func mechanismOf(options Options, needs policy.Needs) mechanism {
	if rounds.Mechanism(options.Mechanism) == rounds.Paper && !needs.Sizes {
		return paperMechanism{round: options.Round}
	}
	return creditMechanism{}
}

// creditMechanism follows every change at once, since credit carries over.
type creditMechanism struct{}

func (creditMechanism) solveFunc(s *policy.Solver) solveFunc { return s.Solve }
func (creditMechanism) mayReplace(time.Duration, bool) bool  { return true }
func (creditMechanism) allotsBetweenSolves() bool            { return true }

// paperMechanism is the baseline: the scheduler of the Gavel paper. Its
// priorities start afresh with new shares, so it keeps them for several rounds.
type paperMechanism struct{ round time.Duration }

// paperSolveRounds is the least time between two of its solves, in rounds: the
// authors take 1,920 s, with rounds of 360 s.
const paperSolveRounds = 1920.0 / 360

func (paperMechanism) solveFunc(s *policy.Solver) solveFunc { return s.SolveAsPaper }
func (paperMechanism) allotsBetweenSolves() bool            { return false }

func (m paperMechanism) mayReplace(age time.Duration, roundEnded bool) bool {
	return roundEnded && age.Seconds() >= paperSolveRounds*m.round.Seconds()
}
