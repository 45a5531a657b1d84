package jobs

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestAJobThatCannotBeRequeuedIsNeverStopped(t *testing.T) {
	withAndWithoutLua(t, sandbox.Options{Nodes: []string{"v1", "k1"}}, func(t *testing.T, s *sandbox.Sandbox) {
		drain(s, "v1")
		s.StartController(shortRounds)
		fixed := s.Submit(training("all", "--gpus=1 --no-requeue"))
		witness := s.Submit(training("all", "--gpus=1"))
		awaitSteps(s, fixed, "k80")
		awaitSteps(s, witness, "k80")
		resume(s, "v1")
		awaitSteps(s, witness, "v100")
		s.AwaitRounds(2)
		if job := awaitStatus(s, fixed, "running"); job.Movable || !strings.Contains(job.WhyFixed, "requeue") {
			t.Errorf("status has %+v", job)
		}
		finish(t, s, "all", fixed, witness)
		ranOnce(t, s, fixed)
	})
}

func TestAnInteractiveJobGetsTheNextFreeGPUs(t *testing.T) {
	withAndWithoutLua(t, sandbox.Options{Nodes: []string{"v1"}}, func(t *testing.T, s *sandbox.Sandbox) {
		s.StartController(shortRounds)
		s.Run("bob", "srun --immediate=20 --gpus=1 true")
		plain := training("first", "--gpus=4")
		plain.Plain = true
		first := s.Submit(plain)
		awaitSteps(s, first, "")
		plain.Trainer = "--until /tmp/done-older"
		older := s.Submit(plain)
		awaitStatus(s, older, "waiting")

		session := s.Spawn("bob", "srun", "--gpus=4", "--job-name=live", "trainer", "--steps=20", "--name=live")
		s.Await("the srun to be seen", func() bool { return len(s.Status().Jobs) == 3 })
		finish(t, s, "first", first)
		if status := session.Wait(); status != 0 {
			t.Errorf("srun exited with %d: %s", status, session.Output())
		}
		awaitSteps(s, older, "")
		if live := s.Journal("live"); live.ExactlyOnce(20) != nil || s.Journal(older)[0].Start.Before(live[0].End) {
			t.Errorf("srun ran %+v, and the batch job %+v", live, s.Journal(older))
		}
	})
}

func TestWhatIsLeftToSlurmRunsThoughGavelCouldFillEveryGPU(t *testing.T) {
	// Only Slurm's backfill starts a heterogeneous job.
	options := sandbox.Options{Nodes: []string{"v1", "v2"}, Conf: []string{"SchedulerParameters=batch_sched_delay=0,bf_interval=1"}}
	withAndWithoutLua(t, options, func(t *testing.T, s *sandbox.Sandbox) {
		s.StartController(shortRounds)
		var busy []string
		for range 3 {
			busy = append(busy, s.Submit(training("all", "--gpus=4")))
		}
		awaitSteps(s, busy[0], "")
		awaitSteps(s, busy[1], "")
		het := s.Sbatch("bob", "--gpus=1", ":", "--gpus=1", "--wrap", "trainer --name het --steps 30")
		awaitLeftToSlurm(s, het, "heterogeneous")
		awaitSteps(s, "het", "")
		finish(t, s, "all", busy...)
		untouched(t, s, het)
	})
}

func TestOnlyThePilotsJobsAreTouched(t *testing.T) {
	withAndWithoutLua(t, sandbox.Options{Nodes: []string{"v1", "k1"}}, func(t *testing.T, s *sandbox.Sandbox) {
		drain(s, "v1")
		s.StartController(shortRounds + "pilot: {accounts: [research]}")
		inside := s.Submit(training("all", "--gpus=1 --account=vision"))
		outside := s.Submit(training("all", "--gpus=1 --account=prod"))
		awaitSteps(s, inside, "k80")
		awaitSteps(s, outside, "k80")
		resume(s, "v1")
		awaitSteps(s, inside, "v100")
		if k80 := s.Status().GPUs[0]; k80.Type != "k80" || k80.Total != 3 {
			t.Errorf("the outsider's GPU is not taken off the capacity: %+v", k80)
		}
		finish(t, s, "all", inside, outside)
		untouched(t, s, outside)
	}, "pilot_accounts = {}", `pilot_accounts = { "vision" }`)
}

// This needs job_submit.lua to be exact: without it Slurm starts a job on an
// idle GPU before Gavel sees it. Here the node opens once all jobs are parked.
func TestFixedJobsAreCapped(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	drain(s, "v1")
	s.StartController(shortRounds + "max_fixed_share: 0.5")
	var ids []string
	for _, name := range []string{"a", "b", "c"} {
		job := training(name, "--gpus=1")
		job.Plain = true
		ids = append(ids, s.Submit(job))
		s.AwaitJob(ids[len(ids)-1], "it to be parked", sandbox.Job.Parked)
	}
	resume(s, "v1")
	awaitSteps(s, ids[0], "")
	awaitSteps(s, ids[1], "")
	s.AwaitRounds(2)
	if job := s.Job(ids[2]); job.State != "PENDING" {
		t.Errorf("a third fixed job is %s on four GPUs", job.State)
	}
	finish(t, s, "a", ids[0])
	awaitSteps(s, ids[2], "")
}

func TestAJobThatSlurmPreemptsIsPlacedAgain(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1"}, Conf: []string{
		"PreemptType=preempt/partition_prio", "PreemptMode=REQUEUE", "PartitionName=urgent Nodes=v1 PriorityTier=10",
	}})
	s.StartController(shortRounds)
	job := training("all", "--gpus=4")
	job.Trainer += " --checkpoint-every 1"
	id := s.Submit(job)
	awaitSteps(s, id, "v100")
	urgent := s.Submit(sandbox.Training{User: "bob", Model: steep, GPUs: 4, Plain: true, Sbatch: "-p urgent", Trainer: "--until /tmp/done-urgent"})
	awaitSteps(s, urgent, "v100")
	awaitSteps(s, id, "k80")
	finish(t, s, "urgent", urgent)
	awaitSteps(s, id, "v100")
	s.Run("root", "touch /tmp/done-all")
	s.AwaitState(id, "COMPLETED")
	untouched(t, s, urgent)
}
