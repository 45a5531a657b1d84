package policy_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

func withFTFAccounts(p policy.Problem) policy.Problem {
	p.Accounts = slices.Clone(p.Accounts)
	for i := range p.Accounts {
		p.Accounts[i].Policy = "ftf"
	}
	return p
}

// parts returns each job's part of the cluster, with the jobs of an account sized as given.
func (w *whole) parts(size func(policy.Job) float64) []float64 {
	sized := &whole{Problem: w.Problem}
	sized.Jobs, sized.Accounts = slices.Clone(w.Jobs), withFTFAccounts(w.Problem).Accounts
	for m, job := range w.Jobs {
		sized.Jobs[m].Weight = size(job)
	}
	parts := make([]float64, len(w.Jobs))
	sized.handDown(policy.Account{}, 1, make([]bool, len(w.Jobs)), parts)
	return parts
}

// byAccount returns each account's service, and the worst finish-time ratio among its jobs.
func (w *whole) byAccount(r result) (service, worst map[string]float64) {
	service, worst = map[string]float64{}, map[string]float64{}
	for m, part := range w.parts(func(j policy.Job) float64 { return cmp.Or(j.Slice, 1) }) {
		job, isolated := w.Jobs[m], w.equal(m)*min(1, part*w.total/w.size(m))
		ratio := (job.ElapsedSeconds + job.RemainingSteps/r.throughput[m]) / (job.ElapsedSeconds + job.RemainingSteps/isolated)
		service[job.Account] += w.size(m) * r.throughput[m] / w.equal(m)
		worst[job.Account] = max(worst[job.Account], ratio)
	}
	return service, worst
}

// On one type, service is GPUs, so what an account does with its own changes nothing for the others.
func TestFTFAccountsKeepTheirSharesAndLowerTheWorstRatio(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRecipe(t, 100)
		r.Types, r.Pairs, r.Queues, r.Accounts = 1, "", false, max(r.Accounts, 1)
		w := newWhole(r.problem("hierarchical"))
		want, before := w.byAccount(w.evaluate(t, solve(t, w.Problem)))
		got, after := w.byAccount(w.evaluate(t, solve(t, withFTFAccounts(w.Problem))))
		for account := range want {
			near(t, "the service of "+account, got[account], want[account])
			if after[account] > min(before[account], 1)*(1+1e-6) {
				t.Fatalf("the worst ratio in %s is %v, and %v with fairness", account, after[account], before[account])
			}
		}
	})
}

func TestFTFAccountsOnUnlikeGPUs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRecipe(t, 60)
		r.Accounts = max(r.Accounts, 1)
		w := newWhole(withFTFAccounts(r.problem("hierarchical")))
		w.checkPareto(t, w.evaluate(t, solve(t, w.Problem)))
	})
}

func TestBusyFTFAccountsGetServiceByTheirWeights(t *testing.T) {
	w := newWhole(withFTFAccounts(recipe{Seed: 1, Jobs: 300, Types: 3, Load: 8, Accounts: 5, Depth: 1}.problem("hierarchical")))
	service, _ := w.byAccount(w.evaluate(t, solve(t, w.Problem)))
	for _, a := range w.Accounts {
		near(t, "the service for each weight of "+a.Name, service[a.Name]/a.Weight, service[w.Accounts[0].Name]/w.Accounts[0].Weight)
	}
}

func TestOneFTFAccountIsThePolicyFTF(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRecipe(t, 60)
		r.Accounts = 1
		w := newWhole(r.problem("ftf"))
		got := w.evaluate(t, solve(t, withFTFAccounts(r.problem("hierarchical")))).throughput
		for m, want := range w.evaluate(t, solve(t, w.Problem)).throughput {
			if math.Abs(got[m]-want) > 1e-5*w.top[m] {
				t.Fatalf("job %d has throughput %v, want %v", m, got[m], want)
			}
		}
	})
}

// Two equal jobs have had a slice of half a GPU each for 1,000 s, but one has run for 700 s and the other for 300.
// The first had been held for a day before that.
func TestAnFTFAccountMakesUpForAWait(t *testing.T) {
	at := func(elapsed float64, done ...float64) policy.Problem {
		p := policy.Problem{Policy: "hierarchical", GPUs: map[string]int{"a": 1}, Accounts: []policy.Account{{Name: "lab", Policy: "ftf"}}}
		for i, steps := range done {
			p.Jobs = append(p.Jobs, policy.Job{
				ID: fmt.Sprint(i), Account: "lab", Throughputs: map[string]float64{"a": 1},
				ElapsedSeconds: elapsed, DoneSteps: steps, RemainingSteps: 2000 - steps,
			})
		}
		p.Jobs[0].ElapsedSeconds += 86400
		return p
	}
	var solver policy.Solver
	for _, step := range []struct {
		problem policy.Problem
		want    float64
	}{
		{at(0, 0, 0), 0.5},
		// Another queue in between erases nothing.
		{withFTFAccounts(recipe{Seed: 1, Jobs: 1, Types: 1, Load: 1, Uniform: true, Accounts: 1, Depth: 1}.problem("hierarchical")), 1},
		// Both then end in 3,000 s, as on their slices.
		{at(1000, 700, 300), 1300.0 / 3000},
	} {
		a, err := solver.Solve(t.Context(), step.problem)
		if err != nil {
			t.Fatal(err)
		}
		var share float64
		for _, part := range a.Entries[0].Shares {
			share += part
		}
		near(t, "the first job's share", share, step.want)
	}
}
