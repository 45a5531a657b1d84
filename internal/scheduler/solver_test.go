package scheduler

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

func (s *site) targets() (all []map[string]float64) {
	for _, job := range s.Explain().Jobs {
		all = append(all, job.Target)
	}
	return all
}

func TestRoundsGoOnWithoutASolve(t *testing.T) {
	const limit = 5 * time.Second
	for want, broken := range map[string]solveFunc{
		"out of memory": func(context.Context, policy.Problem) (policy.Allocation, error) {
			return policy.Allocation{}, errors.New("out of memory")
		},
		"panicked": func(context.Context, policy.Problem) (policy.Allocation, error) { panic("a bug") },
		"longer than its limit": func(ctx context.Context, _ policy.Problem) (policy.Allocation, error) {
			<-ctx.Done()
			return policy.Allocation{}, ctx.Err()
		},
		"its limit of 5s": func(context.Context, policy.Problem) (policy.Allocation, error) {
			time.Sleep(10 * limit) // ignores its context
			return policy.Allocation{}, errors.New("too late")
		},
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				options := siteOptions("las")
				options.SolveTimeout = limit
				s := newSite(t, options, gpuNode("k", "k80", 3), gpuNode("v", "v100", 1))
				s.Submit(1, speedup(4))
				s.Step()

				s.solver.now = broken
				s.Submit(1, speedup(9))
				began := time.Now()
				s.Look()
				if diff := cmp.Diff([]string{"v100", "k80"}, s.types()); diff != "" || time.Since(began) > briefWait {
					t.Errorf("types after %v (-want +got):\n%s", time.Since(began), diff)
				}
				time.Sleep(limit + time.Second)
				s.Look()
				if diff := cmp.Diff([]map[string]float64{{"v100": 1}, {"k80": 0.75, "v100": 0.25}}, s.targets()); diff != "" {
					t.Errorf("shares (-want +got):\n%s", diff)
				}
				if warnings := s.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], want) {
					t.Errorf("warnings: %q", warnings)
				}

				time.Sleep(10 * limit)
				synctest.Wait()
				s.solver.now = policy.Solve
				s.Run(2 * shortRound)
				if explained := s.Explain(); explained.Solve.Failures != 1 || explained.Solve.Err != "" || len(explained.Warnings) > 0 {
					t.Errorf("after the fault: %+v", explained)
				}
			})
		})
	}
}

func TestAccountsKeepTheirSharesWithoutASolve(t *testing.T) {
	s := newSite(t, siteOptions("hierarchical"), gpuNode("k", "k80", 4), gpuNode("v", "v100", 4))
	s.solver.now = func(context.Context, policy.Problem) (policy.Allocation, error) {
		return policy.Allocation{}, errors.New("out of memory")
	}
	s.Accounts = twoAccounts()
	b, a := s.submitMany(14, owned("b", "bob")), s.submitMany(7, owned("a", "alice"))
	s.Run(shortRound)
	checkNear(t, "the ratio of service in the first round", s.ran(a...)/s.ran(b...), 3, 0.01)
	s.Run(30 * shortRound)
	checkNear(t, "the ratio of service", s.ran(a...)/s.ran(b...), 3, 0.1)
}

func TestSlowSolveCountsWhenItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := siteOptions("fifo")
		options.SolveTimeout = time.Minute
		s := newSite(t, options, gpuNode("v", "v100", 1))
		s.solver.now = func(ctx context.Context, problem policy.Problem) (policy.Allocation, error) {
			time.Sleep(time.Second)
			return policy.Solve(ctx, problem)
		}
		s.submitMany(2)
		s.Step()
		meanwhile := s.targets()
		time.Sleep(2 * time.Second)
		s.Step()
		want := [][]map[string]float64{{{"v100": 0.5}, {"v100": 0.5}}, {{"v100": 1}, {}}}
		if diff := cmp.Diff(want, [][]map[string]float64{meanwhile, s.targets()}); diff != "" {
			t.Errorf("shares during and after the solve (-want +got):\n%s", diff)
		}
	})
}

func TestJobThatThePolicyRefusesGetsAnEqualShare(t *testing.T) {
	s := newSite(t, siteOptions("las"), gpuNode("v", "v100", 1))
	s.solver.now = func(ctx context.Context, problem policy.Problem) (policy.Allocation, error) {
		if problem.Jobs[0].ID == "1" {
			return policy.Allocation{}, policy.JobErrors{{ID: "1", Reason: "it is odd"}}
		}
		return policy.Solve(ctx, problem)
	}
	s.submitMany(2)
	s.Step()
	if diff := cmp.Diff([]map[string]float64{{"v100": 0.5}, {"v100": 1}}, s.targets()); diff != "" {
		t.Errorf("shares (-want +got):\n%s", diff)
	}
	if warnings := s.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "job 1") {
		t.Errorf("warnings: %q", warnings)
	}
}
