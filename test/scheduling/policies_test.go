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
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1"}, JobSubmit: sandbox.GavelJobSubmit(t)})
	setShares := func(research, prod int) {
		s.Run("root", fmt.Sprintf(`
			sacctmgr -i modify account research set fairshare=%d
			sacctmgr -i modify account prod set fairshare=%d`, research, prod))
	}
	setShares(3, 1)
	research := submit(s, 7, sandbox.Training{User: "bob", Model: steep, GPUs: 1})
	prod := submit(s, 14, sandbox.Training{User: "alice", Model: flat, GPUs: 1, Sbatch: "--account prod"})
	// Runs are long beside a hand-over, which is time that neither account has.
	s.StartController("policy: hierarchical\nmin_run: 15s")

	// Service is what an account's part of each type is worth at its own speeds. Parts are of the time
	// that anyone has trained there, since hand-overs take more of a type for which more jobs queue.
	service := func(m sandbox.Model, own, others map[string]time.Duration) float64 {
		part := func(gpuType string) float64 { return float64(own[gpuType]) / float64(own[gpuType]+others[gpuType]) }
		return (m.V100*part("v100") + m.K80*part("k80")) / (m.V100 + m.K80)
	}
	// All time counts, and the ratio must stay: it also passes through the right value on the way to an overshoot.
	expect := func(from time.Time, want float64) {
		for right := 0; right < 6; {
			s.AwaitRounds(1)
			to := time.Now()
			ofResearch, ofProd := timeByType(s, research, from, to), timeByType(s, prod, from, to)
			ratio := service(steep, ofResearch, ofProd) / service(flat, ofProd, ofResearch)
			t.Logf("over %.0f s, research has had %.3f times the service of prod", to.Sub(from).Seconds(), ratio)
			if right++; !(math.Abs(ratio/want-1) <= 0.1) {
				right = 0
			}
			if to.Sub(from) > 6*time.Minute {
				t.Fatalf("want %.3f", want)
			}
		}
	}
	expect(time.Now(), 3)
	setShares(1, 3)
	expect(time.Now(), 1.0/3)
}

func TestOnlyATightDeadlineBuysTheFastType(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1"}, JobSubmit: sandbox.GavelJobSubmit(t)})
	s.StartController("policy: min-cost-slo\nprices: {v100: 2.48, k80: 0.45}")
	// A step costs 0.25 on a V100 and 0.15 on a K80.
	model := sandbox.Model{Name: "priced", V100: 10, P100: 5, K80: 3}
	others := submit(s, 2, sandbox.Training{Model: model, GPUs: 1, Steps: 100_000})
	// It needs 1,800 s of a V100, or 6,000 s of a K80. It has the same owner, so its
	// run there spares the others a trial of the V100.
	urgent := s.Submit(sandbox.Training{Model: model, GPUs: 1, Steps: 18_000, Wrapper: "--deadline 32m"})
	awaitSteps(s, append(others, urgent)...)

	s.AwaitJob(urgent, "a V100", func(job sandbox.Job) bool { return job.State == "RUNNING" && job.GPUType() == "v100" })
	from := time.Now()
	s.AwaitRounds(4)
	if spent := timeByType(s, []string{urgent}, from, time.Now()); spent["v100"] <= 3*spent["k80"] {
		t.Errorf("the job with the deadline had %v", spent)
	}
	for _, id := range others {
		if spent := timeByType(s, []string{id}, time.Time{}, time.Time{}); spent["v100"] > 0 || spent["k80"] == 0 {
			t.Errorf("job %s, without a deadline, had %v\n%s", id, spent, s.Slurmctl("explain", id))
		}
	}
}
