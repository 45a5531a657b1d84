package cooperative

import (
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestAJobMovesToAFasterIdleGPU(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, university("v1", "k1"), func(t *testing.T, s *sandbox.Sandbox) {
		s.Run("root", "sacctmgr -i modify account nlp set GrpTRES=gres/gpu:v100=0")
		ids := runIn(s, "v100",
			sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p k80,v100 -t 600"},
			sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p k80"},
			sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p k80,v100", User: "bob"},
			sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p k80,v100", Plain: true})
		mover, limited := ids[0], ids[2]
		next := plain(s, "alice", "-J queue -p k80 --gpus=1")
		plain(s, "alice", "-J queue -p k80 --gpus=1 --array=1-5")
		s.Configure(cooperative)
		if report := s.Slurmctl("doctor"); strings.Contains(report, "job_submit") || strings.Contains(report, "warning  partitions") {
			t.Errorf("the doctor asks for what only full mode needs:\n%s", report)
		}
		controller := s.StartController(cooperative)

		if job := awaitMove(s, mover, "v100"); job.Partition != "v100" || job.Restarts != 1 {
			t.Errorf("it runs in %s after %d restarts", job.Partition, job.Restarts)
		}
		s.AwaitState(next, "RUNNING")
		awaitNoGuard(s)
		s.Await("word of the limit", func() bool { return strings.Contains(controller.Output(), "job "+limited+" is not moved to v100") })
		checkEachStepOnce(t, s, mover)

		t.Log("requeued by its owner, the job has its own request again, and Slurm's delay")
		s.Run("alice", "scontrol requeue "+mover)
		job := s.AwaitJob(mover, "its lease to go", func(j sandbox.Job) bool { return j.State == "PENDING" && j.AdminComment == "" })
		shown := s.Run("alice", "squeue -h -o '%l %v' -j "+mover)
		if !strings.Contains(job.Partition, "k80") || !strings.Contains(job.Partition, "v100") || job.TresPerJob != "gres/gpu:1" ||
			job.RequiredNodes != "" || job.Nice != 0 || job.Held || shown != "10:00:00 (null)" {
			t.Errorf("its limit and reservation are %s, and its record is %s", shown, job.Raw)
		}
		s.AwaitJob(mover, "Slurm's delay", func(j sandbox.Job) bool { return j.Reason == "BeginTime" })
		checkWrites(t, s, mover)
	})
}

func TestAStopInTheMiddleOfASwapLeavesBothJobsRunning(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, university("v1", "k1"), func(t *testing.T, s *sandbox.Sandbox) {
		slow := runIn(s, "k80", sandbox.Training{Model: indifferent, GPUs: 4, Sbatch: "-p k80,v100"})[0]
		fast := run(s, sandbox.Training{Model: gainer, GPUs: 4, Sbatch: "-p k80,v100", Trainer: "--save 5s"})
		plain(s, "bob", "-J queue -p debug --gpus=1 --array=1-4")
		controller := s.StartController(swapping)
		s.AwaitJob(slow, "its stop", func(j sandbox.Job) bool { return j.Restarts == 1 })
		if status := controller.Stop(); status != 0 {
			t.Errorf("the controller exited with %d", status)
		}
		for _, id := range []string{slow, fast} {
			if job := s.Job(id); job.State != "RUNNING" || job.Nice != 0 {
				t.Errorf("job %s is %s with nice %d", id, job.State, job.Nice)
			}
		}
		if guards(s) != 0 || waitingJobs(t, s, "queue") != 4 {
			t.Errorf("%d guards are left, and %d jobs wait", guards(s), waitingJobs(t, s, "queue"))
		}
		checkEachStepOnce(t, s, slow, fast)
		checkWrites(t, s, slow, fast)
	})
}

// Slurm looks at the jobs of debug and owner before one in a reservation. The
// scheduler has its default settings here, so backfill is no help.
func TestASwapGetsPastJobsOfHigherTiers(t *testing.T) {
	t.Parallel()
	options := university("v2", "k1", "p1")
	options.Conf = []string{"SchedulerParameters=bf_interval=30"}
	sandbox.OnBothReleases(t, options, func(t *testing.T, s *sandbox.Sandbox) {
		s.AwaitState(plain(s, "bob", "-p p100 --gpus=4"), "RUNNING")
		slow := runIn(s, "k80", sandbox.Training{Model: indifferent, GPUs: 4, Sbatch: "-p k80,v100"})[0]
		fast := run(s, sandbox.Training{Model: gainer, GPUs: 4, Sbatch: "-p k80,v100"})
		plain(s, "bob", "-J queue -p debug --gpus=1 --array=1-2")
		plain(s, "alice", "-J queue -p owner -A prod --gpus=1 --array=1-2")
		s.StartController(swapping)
		if a, b := awaitMove(s, fast, "v100"), awaitMove(s, slow, "k80"); a.Restarts != 1 || b.Restarts != 1 {
			t.Errorf("the swap took %d and %d restarts", a.Restarts, b.Restarts)
		}
		awaitNoGuard(s)
		if waiting := waitingJobs(t, s, "queue"); waiting != 4 {
			t.Errorf("%d waiting jobs have got GPUs", 4-waiting)
		}
		if !slices.ContainsFunc(s.Audit(), func(r sandbox.Request) bool { return strings.Contains(r.Path, "-wide") }) {
			t.Error("no guard had to be widened")
		}
		checkEachStepOnce(t, s, slow, fast)
		checkWrites(t, s, slow, fast)
	})
}

func TestALostHandOverIsFirstForItsOwnType(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, university("v1", "k1"), func(t *testing.T, s *sandbox.Sandbox) {
		mover := runIn(s, "v100", sandbox.Training{Model: gainer, GPUs: 4, Sbatch: "-p k80,v100", Trainer: "--save 5s"})[0]
		plain(s, "bob", "-J queue -p k80 --qos=high --gpus=4 --array=1-4")
		controller := s.StartController(cooperative)
		s.AwaitJob(mover, "the order", func(j sandbox.Job) bool { return strings.Contains(j.AdminComment, "stop_until") })
		s.Run("root", "scontrol update node=v1 state=drain reason=test")
		s.Await("the loss or the next run", func() bool {
			job := s.Job(mover)
			return strings.Contains(controller.Output(), "has lost its hand-over") || job.State == "RUNNING" && job.Restarts == 1
		})
		s.Run("root", "scancel -n queue -t running")
		s.AwaitJob(mover, "its next run", func(j sandbox.Job) bool { return j.State == "RUNNING" && j.Restarts == 1 })
		awaitMove(s, mover, "k80")
		awaitNoGuard(s)
		if waiting := waitingJobs(t, s, "queue"); waiting < 3 {
			t.Errorf("%d jobs have passed it", 4-waiting)
		}
		checkEachStepOnce(t, s, mover)
		checkWrites(t, s, mover)
	})
}
