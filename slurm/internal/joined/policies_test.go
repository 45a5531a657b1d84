package joined

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// lasting makes a job need so many seconds of a V100. Its script and its reports state its steps and speeds.
func lasting(seconds int) func(*slurmtest.Job) {
	return func(j *slurmtest.Job) {
		steps := float64(seconds) * j.Speeds["v100"]
		j.Work, j.Declares = seconds, true
		j.Script = fmt.Sprintf("#!/bin/sh\ngavel-srun --signal USR1 --steps %v --throughputs k80=%v,v100=%v python train.py\n", steps, j.Speeds["k80"], j.Speeds["v100"])
		j.Says = func(r *jobrecord.Report) { r.TotalSteps = steps }
	}
}

func TestSRPTFinishesTheShortestJobFirst(t *testing.T) {
	long(t)
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		long := s.submit(lasting(1200))
		s.newService("policy: srpt").start()
		s.pass(2 * time.Minute)
		middle, short := s.submit(lasting(600)), s.submit(lasting(300))
		s.await("the short job to end", 10*time.Minute, short.Ended)
		before := long.Seconds["v100"]
		if got := middle.Seconds["v100"]; got > 60 || before > 240 {
			t.Errorf("by then the middle job has worked %d s, and the long one %d s", got, before)
		}
		s.await("the middle job to end", 12*time.Minute, middle.Ended)
		if got := long.Seconds["v100"] - before; got > 0 {
			t.Errorf("the long job has worked %d s while a shorter one waited", got)
		}
		s.await("the long job to end", 20*time.Minute, long.Ended)
		checkNoWorkLost(t, s)
	})
}

// twoAccounts submits four jobs for each of two accounts of equal shares. Those of "steep", which it returns, are three
// times as fast on a V100 as on a K80, and those of "flat" gain nothing from it.
func twoAccounts(s *site) (steep []*slurmtest.Job) {
	s.slurm.Shares = sharesWith(map[string]float64{"steep": 0, "flat": 0})
	submit := func(account string, v100 float64) *slurmtest.Job {
		return s.submit(func(j *slurmtest.Job) {
			j.UserName, j.Account, j.Speeds = "of-"+account, account, map[string]float64{"k80": 1, "v100": v100}
		}, lasting(7200))
	}
	for range 4 {
		steep = append(steep, submit("steep", 3))
		submit("flat", 1)
	}
	return steep
}

// span is many turns long.
const span = 20 * time.Minute

// checkV100s compares how many of the two V100s some jobs have had on average, leaving out the hand-overs.
func checkV100s(s *site, who string, jobs []*slurmtest.Job, want float64) {
	s.t.Helper()
	worked := func(jobs []*slurmtest.Job) (seconds float64) {
		for _, j := range jobs {
			seconds += float64(j.Seconds["v100"])
		}
		return seconds
	}
	if got := 2 * worked(jobs) / worked(s.slurm.Jobs); !(math.Abs(got-want) < 0.09) {
		s.t.Errorf("%s had %.2f V100s, want %.2f", who, got, want)
	}
}

// In the market both types cost the same, so one account buys the two V100s and the other the two K80s.
// Hierarchical has the first give up part of that gain, so that both are 1.2 times as fast as on their slices.
func TestInTheMarketAnAccountKeepsWhatItsBudgetBuys(t *testing.T) {
	long(t)
	for policy, want := range map[string]float64{"market": 2, "hierarchical": 1.6} {
		t.Run(policy, func(t *testing.T) {
			scenario(t, nil, func(t *testing.T, s *site) {
				steep := twoAccounts(s)
				s.newService("policy: " + policy).start()
				s.pass(span)
				checkV100s(s, "steep", steep, want)
				checkNoWorkLost(t, s)
			})
		})
	}
}

// The account's 1.6 V100s are 1.2 times what its jobs' slices are worth. A job that is a week old needs nearly
// all of that surplus to end with the ratio of the young ones.
func TestAnFTFAccountServesItsOldestJobFromItsOwnShare(t *testing.T) {
	long(t)
	for policy, want := range map[string]float64{"ftf": 0.59, "fairness": 0.4} {
		t.Run(policy, func(t *testing.T) {
			scenario(t, nil, func(t *testing.T, s *site) {
				steep := twoAccounts(s)
				old := steep[3]
				old.SubmitTime = rest.N(s.slurm.Clock.Add(-7 * 24 * time.Hour).Unix())
				s.newService("policy: hierarchical", "accounts: {steep: {policy: "+policy+"}}").start()
				s.pass(span)
				checkV100s(s, "the old job", []*slurmtest.Job{old}, want)
				checkV100s(s, "its account", steep, 1.6)
				checkNoWorkLost(t, s)
			})
		})
	}
}
