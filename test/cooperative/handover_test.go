package cooperative

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// In each wave, eight jobs on k80 swap with eight on v100. Jobs of the same tier
// and of a higher one wait for those GPUs. Short jobs pass through the p100, which
// the gainers would like too.
func TestNoHandOverLosesAGPUOrTakesOne(t *testing.T) {
	t.Parallel()
	waves := 1
	if *full {
		waves = 7
	}
	sandbox.OnBothReleases(t, university("v1", "v2", "k1", "k2", "p1"), func(t *testing.T, s *sandbox.Sandbox) {
		s.Run("bob", "sbatch -J short -p p100 --gpus=2 --array=1-1000 -o /dev/null --wrap 'exec sleep 4'")
		var moved []string
		for range waves {
			moved = append(moved, swapSixteen(t, s)...)
		}
		checkWrites(t, s, moved...)
		if waiting := waitingJobs(t, s, "short"); waiting == 0 || waiting == 1000 {
			t.Errorf("%d short jobs wait", waiting)
		}
		t.Logf("%d hand-overs", len(moved))
	})
}

func swapSixteen(t *testing.T, s *sandbox.Sandbox) []string {
	t.Helper()
	eight := func(job sandbox.Training) []sandbox.Training { return slices.Repeat([]sandbox.Training{job}, 8) }
	losers := runIn(s, "k80", eight(sandbox.Training{Model: indifferent, GPUs: 1, Sbatch: "-p k80,v100"})...)
	gainers := runIn(s, "p100", eight(sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p k80,p100,v100", Trainer: "--save 1s"})...)
	plain(s, "bob", "-J queue -p k80,v100 --qos=high --gpus=1 --array=1-10")
	plain(s, "bob", "-J queue -p k80,v100 --gpus=2 --array=1-10")
	plain(s, "bob", "-J queue -p debug -x p1 -t 1 --gpus=1 --array=1-2")
	plain(s, "alice", "-J queue -p owner -A prod --gpus=1 --array=1-2")
	controller := s.StartController(swapping)

	all := slices.Concat(losers, gainers)
	for _, id := range all {
		want := "v100"
		if slices.Contains(losers, id) {
			want = "k80"
		}
		if job := awaitMove(s, id, want); job.Restarts != 1 {
			t.Errorf("job %s took %d restarts to get to a %s", id, job.Restarts, want)
		}
	}
	awaitNoGuard(s)
	if waiting := waitingJobs(t, s, "queue"); waiting != 24 || strings.Contains(controller.Output(), "lost its hand-over") {
		t.Errorf("%d waiting jobs have got GPUs:\n%s", 24-waiting, controller.Output())
	}
	checkEachStepOnce(t, s, all...)

	controller.Stop()
	s.Run("root", `scancel -n queue; scancel "$@"`, all...)
	s.Await("the wave to end", func() bool { return s.Run("root", "squeue -h -n queue,gainer,indifferent") == "" })
	return all
}

// A swap and a move to idle GPUs begin together. One job saves for a long time, so
// the last of these kills finds it saving, its partner waiting, and the third in its guard.
func TestAKilledControllerBlocksNoNode(t *testing.T) {
	t.Parallel()
	writes := []string{"for it while it moves", "order it to stop", "pin it to", "let it into its guard", "lift its begin time"}
	if !*full {
		writes = writes[len(writes)-1:]
	}
	for _, write := range writes {
		t.Run(write, func(t *testing.T) {
			t.Parallel()
			sandbox.OnBothReleases(t, university("v1", "k1", "k2", "p1"), func(t *testing.T, s *sandbox.Sandbox) { killAfter(t, s, write) })
		})
	}
}

func killAfter(t *testing.T, s *sandbox.Sandbox, write string) {
	ids := runIn(s, "k80", sandbox.Training{Model: indifferent, GPUs: 4, Sbatch: "-p k80,v100"})
	ids = append(ids, runIn(s, "p100",
		sandbox.Training{Model: gainer, GPUs: 4, Sbatch: "-p k80,v100", Trainer: "--save 10s"},
		sandbox.Training{Model: sandbox.Model{Name: "third", V100: 1, P100: 4, K80: 1}, GPUs: 4, Sbatch: "-p k80,p100"})...)
	s.Run("bob", "sbatch -J queue -p k80,v100 --qos=high --gpus=4 --array=1-1000 -o /dev/null --wrap 'exec sleep 8'")
	// Slow requests let the kill land between two of them.
	controller := s.StartController(swapping + "\nslurm: {requests_per_second: 10}")
	s.Spawn("root", "bash", "-c", `grep -qm1 "$0" <(tail -n +1 -F "$1"); kill -9 "$2"`, write, sandbox.StateDir+"/audit.log", controller.PID)
	controller.Wait()

	s.AwaitFor(2*time.Minute, "the guards to lapse", func() bool { return guards(s) == 0 })
	for _, id := range ids {
		s.Await("job "+id+" to train", func() bool {
			job, runs := s.Job(id), s.Journal(id)
			return job.State == "RUNNING" && len(runs) == job.Restarts+1 && runs[job.Restarts].Last == "stepped"
		})
	}
	s.Slurmctl("release", "--all")
	for _, id := range ids {
		if job := s.Job(id); job.State != "RUNNING" || job.Restarts > 1 || job.Nice != 0 || s.Run("root", "squeue -h -o %v -j "+id) != "(null)" {
			t.Errorf("after the release, job %s is %s", id, job.Raw)
		}
	}
	if waitingJobs(t, s, "queue") == 0 {
		t.Error("the queue has run empty")
	}
	checkEachStepOnce(t, s, ids...)
	checkWrites(t, s, ids...)
}
