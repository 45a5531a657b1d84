package site

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var decay = flag.Bool("decay", false, "also wait eight minutes for past usage to decay")

// Two accounts have equal shares, and more movable jobs than there are GPUs. A partition
// that bills dearly lets one use ten times its share in two seconds, and the other just its share.
func TestPastUsageCounts(t *testing.T) {
	t.Parallel()
	options := university("v1")
	options.JobSubmit = parkingScript(t)
	// Two GPUs for ever come to a usage of 173 with a half-life of a minute, which is Slurm's shortest.
	options.Conf = append(options.Conf, "PartitionName=past Nodes=v1 TRESBillingWeights=CPU=87")
	if *decay {
		options.Conf = append(options.Conf, "PriorityDecayHalfLife=1", "PriorityCalcPeriod=1")
	}
	s := sandbox.Start(t, options)
	s.Run("root", `sacctmgr -i add account heavy,light fairshare=10
		sacctmgr -i add user alice account=heavy; sacctmgr -i add user bob account=light`)
	s.Await("slurmctld to know the accounts", func() bool { return strings.Contains(s.Run("root", "sshare -anP -A light -o user"), "bob") })
	for _, id := range []string{
		s.Sbatch("alice", "-p", "past", "-A", "heavy", "-c10", "--wrap", "sleep 2"),
		s.Sbatch("bob", "-p", "past", "-A", "light", "-c1", "--wrap", "sleep 2"),
	} {
		s.AwaitState(id, "COMPLETED")
	}

	// Jobs that have not run yet start in Slurm's order. Its priorities follow the usage every few minutes, or at a restart.
	s.RestartDaemon("slurmctld")
	s.Await("the node to register", func() bool { return !strings.Contains(s.Run("root", "scontrol show node v1"), "SlurmdStartTime=None") })
	s.Await("Slurm to rank bob before alice", func() bool {
		return s.Run("root", "sshare -anP -A heavy,light -o fairshare,user | grep -E 'alice|bob' | sort -s -t'|' -k1,1r | head -n 1 | cut -d'|' -f2") == "bob"
	})

	// Both queues are full before any job starts.
	s.Run("root", "scontrol update node=v1 state=drain reason=test")
	s.StartController("round: 3s")
	var heavy, light []string
	for range 5 {
		heavy = append(heavy, s.Submit(sandbox.Training{User: "alice", Model: gainer, GPUs: 1, Sbatch: "-A heavy"}))
		light = append(light, s.Submit(sandbox.Training{User: "bob", Model: gainer, GPUs: 1, Sbatch: "-A light"}))
	}
	s.AwaitRounds(1)
	s.Run("root", "scontrol update node=v1 state=resume")
	s.Await("a first step", func() bool { return len(slices.Concat(s.Journals(slices.Concat(heavy, light))...)) > 0 })
	// heavyPart is that of the GPU time in so many rounds from now.
	heavyPart := func(rounds int) float64 {
		usage := strings.Fields(s.Run("root", "sshare -nP -A heavy,light -o account,rawusage"))
		from := time.Now()
		s.AwaitRounds(rounds)
		to := time.Now()
		worked := func(ids []string) (seconds float64) {
			for _, runs := range s.Journals(ids) {
				seconds += runs.TimeByType(from, to)["v100"].Seconds()
			}
			return seconds
		}
		part := worked(heavy) / (worked(heavy) + worked(light))
		t.Logf("from a usage of %v, heavy had %.0f%% of the GPU time in %.0f s", usage, 100*part, to.Sub(from).Seconds())
		return part
	}
	if part := heavyPart(8); !(part < 0.3) {
		t.Error("the heavy account got no less")
	}
	var target float64
	for _, job := range s.Status().Jobs {
		if job.User == "alice" {
			target += job.Target.Total() / 4
		}
	}
	if !(target > 0.05 && target < 0.25) {
		t.Errorf("the policy gives the heavy account %.0f%% of the GPUs", 100*target)
	}
	explained := s.Slurmctl("explain", heavy[0])
	var usage float64
	_, factors, _ := strings.Cut(explained, "Weight:")
	if _, err := fmt.Sscanf(factors, " 1 (user_weights) x %g (past usage)", &usage); err != nil || usage > 0.8 || !strings.Contains(explained, "tier 10") {
		t.Errorf("explain says:\n%s", explained)
	}
	if !*decay {
		return
	}
	for range 5 {
		heavyPart(20)
	}
	if part := heavyPart(50); !(math.Abs(part-0.5) < 0.08) {
		t.Error("the accounts have not converged")
	}
}
