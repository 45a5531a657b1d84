package scheduler

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// Eight GPUs are to change hands, so each second of delay puts the account that is cut 8 GPU seconds ahead.
func TestAnEditOfSharesCountsFromWhenItWasMade(t *testing.T) {
	const delay = 2 * shortRound
	for name, edit := range map[string]func(*site){
		"the tree is read late": func(s *site) {
			s.AccountsRead = s.Time.Add(-delay) // the edit is halfway between two reads
			s.Run(delay)
			s.Accounts[3].Shares, s.AccountsRead = 9, s.Time
		},
		"the solve is slow": func(s *site) {
			s.solver.now = func(ctx context.Context, problem policy.Problem) (policy.Allocation, error) {
				time.Sleep(time.Second)
				return policy.Solve(ctx, problem)
			}
			s.Accounts[3].Shares = 9
			s.Run(delay - s.Tick)
			time.Sleep(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				options := siteOptions("hierarchical")
				options.SolveTimeout = time.Minute
				s := newSite(t, options, gpuNode("v", "v100", 16))
				s.Accounts = twoAccounts()
				a, b := s.submitMany(16, owned("a", "alice")), s.submitMany(16, owned("b", "bob"))
				s.Run(10 * shortRound)

				lead := func() float64 { return 0.75*s.ran(a...) - 0.25*s.ran(b...) }
				before := lead()
				edit(s)
				s.Run(30 * shortRound)
				if ahead := lead() - before; math.Abs(ahead) > 8*s.Tick.Seconds() {
					t.Errorf("the account that was cut is %.0f GPU seconds ahead", ahead)
				}
			})
		})
	}
}

// The first account is due all the fast GPUs, so what it has missed there cannot be made up.
func TestNewSharesDoNotPayWhatTheOldOnesCouldNot(t *testing.T) {
	options := siteOptions("hierarchical")
	options.MinRun = 5 * shortRound
	s := newSite(t, options, gpuNode("k", "k80", 4), gpuNode("v", "v100", 4))
	s.Accounts = twoAccounts()
	s.submitMany(8, owned("b", "bob"), speedup(1))
	s.Step()
	a := s.submitMany(8, owned("a", "alice"), speedup(10))
	s.Run(30 * shortRound)

	s.Accounts[3].Shares = 3000
	before := s.ran(a...)
	s.Run(30 * shortRound)
	if ran := s.ran(a...) - before; ran > 5*shortRound.Seconds() {
		t.Errorf("with next to no shares, it has had %.0f GPU seconds; its five GPUs should go within a round", ran)
	}
}
