package scheduling

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestAccountsAreServedByTheirShares(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "v2"}, JobSubmit: sandbox.GavelJobSubmit(t)})
	setShares := func(research, prod int) {
		s.Run("root", fmt.Sprintf(`
			sacctmgr -i modify account research set fairshare=%d
			sacctmgr -i modify account prod set fairshare=%d`, research, prod))
	}
	setShares(3, 1)
	research := submit(s, 7, sandbox.Training{User: "bob", Model: steep, GPUs: 1})
	prod := submit(s, 14, sandbox.Training{User: "alice", Model: flat, GPUs: 1, Sbatch: "--account prod"})
	// Runs are long beside a hand-over, which is time that neither account has.
	s.StartController("policy: hierarchical\nmin_run: 30s")

	// On one type of GPU, service is GPU time, whatever the model's speed.
	service := func(ids []string, from, to time.Time) float64 {
		return timeByType(s, ids, from, to)["v100"].Seconds()
	}
	running := func(ids []string) int {
		return len(strings.Fields(s.Run("root", "squeue -h -t running -o %i -j "+strings.Join(ids, ","))))
	}
	// Rounds hand out whole GPUs, so the ratio holds over many of them: at least
	// eight here, and more where a slow machine needs them.
	expect := func(name string, larger, smaller []string) {
		s.Await(name+" to hold six of the eight GPUs", func() bool {
			return running(larger) == 6 && running(smaller) == 2
		})
		from := time.Now()
		s.AwaitRounds(7)
		s.Await(name+" to have three times the service", func() bool {
			s.AwaitRounds(1)
			to := time.Now()
			// An account can overshoot for a dozen rounds after a change, so only the last minute counts.
			if start := to.Add(-time.Minute); start.After(from) {
				from = start
			}
			ratio := service(larger, from, to) / service(smaller, from, to)
			t.Logf("%s has had %.2f times the service over %.0f s", name, ratio, to.Sub(from).Seconds())
			return math.Abs(ratio/3-1) <= 0.1
		})
	}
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
