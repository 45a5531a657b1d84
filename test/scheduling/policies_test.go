package scheduling

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestAccountsAreServedByTheirShares(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1"}})
	setShares := func(research, prod int) {
		s.Run("root", fmt.Sprintf(`
			sacctmgr -i modify account research set fairshare=%d
			sacctmgr -i modify account prod set fairshare=%d`, research, prod))
		s.Await("the controller to see the shares", func() bool {
			for _, account := range s.Status().Accounts {
				if account.Name == "prod" {
					return account.Shares == float64(prod)
				}
			}
			return false
		})
	}
	s.StartController("policy: hierarchical\nround: 4s")
	model := sandbox.Model{Name: "even", V100: 10, P100: 7, K80: 5}
	research := submit(s, 7, sandbox.Training{User: "bob", Model: model, GPUs: 1})
	prod := submit(s, 14, sandbox.Training{User: "alice", Model: model, GPUs: 1, Sbatch: "--account prod"})

	// All jobs have one GPU and one model, so service is in proportion to steps.
	service := func(ids []string, from, to time.Time) float64 {
		spent := timeByType(s, ids, from, to)
		return spent["v100"].Seconds()*model.V100 + spent["k80"].Seconds()*model.K80
	}
	// Rounds hand out whole GPUs, so the ratio holds over many of them: at least
	// twelve here, and more where a slow machine needs them.
	expect := func(name string, larger, smaller []string) {
		s.AwaitRounds(3)
		from := time.Now()
		s.AwaitRounds(11)
		s.Await(name+" to have three times the service", func() bool {
			s.AwaitRounds(1)
			to := time.Now()
			ratio := service(larger, from, to) / service(smaller, from, to)
			t.Logf("%s has had %.2f times the service over %.0f s", name, ratio, to.Sub(from).Seconds())
			return math.Abs(ratio/3-1) <= 0.1
		})
	}
	setShares(3, 1)
	expect("research", research, prod)
	setShares(1, 3)
	expect("prod", prod, research)
}

func TestOnlyATightDeadlineBuysTheFastType(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1"}, JobSubmit: sandbox.GavelJobSubmit(t)})
	s.StartController("policy: min-cost-slo\nprices: {v100: 2.48, k80: 0.45}")
	// A step costs 0.25 on a V100 and 0.15 on a K80.
	model := sandbox.Model{Name: "priced", V100: 10, P100: 5, K80: 3}
	others := submit(s, 2, sandbox.Training{Model: model, GPUs: 1, Steps: 100_000})
	// It needs 1,800 s of a V100, or 6,000 s of a K80.
	urgent := s.Submit(sandbox.Training{User: "bob", Model: model, GPUs: 1, Steps: 18_000, Wrapper: "--deadline 32m"})
	awaitSteps(s, append(others, urgent)...)

	s.AwaitJob(urgent, "a V100", func(job sandbox.Job) bool { return job.State == "RUNNING" && job.GPUType() == "v100" })
	from := time.Now()
	s.AwaitRounds(4)
	if spent := timeByType(s, []string{urgent}, from, time.Now()); spent["v100"] <= 3*spent["k80"] {
		t.Errorf("the job with the deadline had %v", spent)
	}
	for _, id := range others {
		if spent := timeByType(s, []string{id}, time.Time{}, time.Time{}); spent["v100"] > 0 || spent["k80"] == 0 {
			t.Errorf("job %s, without a deadline, had %v", id, spent)
		}
	}
}
