package cooperative

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// One cluster goes from a dry run to cooperative mode, to full mode in the middle of a swap, and back.
func TestChangingTheMode(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, university("v1", "k1"), func(t *testing.T, s *sandbox.Sandbox) {
		slow := runIn(s, "k80", sandbox.Training{Model: indifferent, GPUs: 4, Sbatch: "-p k80,v100"})[0]
		fast := run(s, sandbox.Training{Model: gainer, GPUs: 4, Sbatch: "-p k80,v100", Trainer: "--save 5s"})
		waiting := plain(s, "bob", "-p k80 --gpus=1 --nice=50 --begin=now+1hour")
		held := plain(s, "bob", "-p k80 --gpus=1 --hold")
		requests := func() string {
			return s.Run("root", `squeue -h -j "$1" -O state,partition,nice,tres-per-job,eligibletime`, waiting+","+held) +
				s.Job(waiting).AdminComment + s.Job(held).AdminComment
		}
		submitted := requests()

		s.Configure(swapping)
		dryRun := s.Spawn("gavel", "gavel-slurmctl", "run", "--dry-run", "--config", sandbox.ConfigFile)
		s.Await("the dry run to show the swap", func() bool { return strings.Count(dryRun.Output(), "order it to stop") >= 2 })
		dryRun.Stop()
		if s.Job(slow).AdminComment+s.Job(fast).AdminComment != "" || guards(s) != 0 {
			t.Error("the dry run has written to Slurm")
		}

		controller := s.StartController(swapping)
		reload := func(mode string) {
			s.Configure("mode: " + mode)
			controller.Signal(syscall.SIGHUP)
			s.Await(mode+" mode", func() bool { return s.Status().Controller.Mode == mode })
		}
		s.AwaitJob(slow, "its stop", func(j sandbox.Job) bool { return j.Restarts == 1 })
		reload("full")
		s.AwaitJob(waiting, "full mode's lease", func(j sandbox.Job) bool { return j.AdminComment != "" })
		s.AwaitJob(slow, "its next run", func(j sandbox.Job) bool { return j.State == "RUNNING" })
		s.AwaitJob(fast, "its next run", func(j sandbox.Job) bool { return j.State == "RUNNING" && j.Restarts > 0 })
		awaitNoGuard(s)

		reload("cooperative")
		s.Await("the waiting jobs to be as submitted", func() bool { return requests() == submitted })
		if s.Job(waiting).Held || s.Job(held).Reason != "JobHeldUser" {
			t.Errorf("their reasons are %s and %s", s.Job(waiting).Reason, s.Job(held).Reason)
		}
		for _, id := range []string{slow, fast} {
			s.AwaitJob(id, "a run with no mark of Gavel's", func(j sandbox.Job) bool { return j.State == "RUNNING" && j.Nice == 0 })
		}
		checkEachStepOnce(t, s, slow, fast)
	})
}
