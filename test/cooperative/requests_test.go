package cooperative

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestEachKindOfRequestMoves(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, university("v1", "v2", "k1", "k2", "p1"), func(t *testing.T, s *sandbox.Sandbox) {
		s.Run("bob", "sbatch -J queue -p p100 --gpus=4 --array=1-4 -o /dev/null --wrap 'exec sleep 3000'")
		controller := s.StartController(cooperative)
		for _, requests := range [][]string{
			{"--gres=gpu:1 --mem=200", "--gpus=2 -n2", "--gpus-per-task=1 -n1 -c2", "--gpus=1 --array=7"},
			{"-N2 --gpus-per-node=2"},
			{"--gpus=1 --exclusive", "--gpus=4 --cpus-per-gpu=1 --mem-per-gpu=100 -t 90"},
		} {
			var jobs []sandbox.Training
			for _, request := range requests {
				jobs = append(jobs, sandbox.Training{Model: gainer, Sbatch: "-p k80,v100 " + request})
			}
			ids := runIn(s, "v100", jobs...)
			for i, id := range ids {
				if strings.Contains(requests[i], "--array") {
					ids[i] = id + "_7"
				}
				if job := awaitMove(s, ids[i], "v100"); job.Restarts != 1 {
					t.Errorf("%s: it took %d restarts", requests[i], job.Restarts)
				}
			}
			checkEachStepOnce(t, s, ids...)
			s.Run("root", `scancel "$@"`, ids...)
			s.Await("them to end", func() bool { return s.Run("root", "squeue -h -n gainer") == "" })
		}
		if strings.Contains(controller.Output(), "lost its hand-over") {
			t.Errorf("the log is:\n%s", controller.Output())
		}
	})
}

// The job that has stopped is not left waiting for a partner that is gone, and the other GPUs go to the queue.
func TestACancelInTheMiddleOfASwap(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, university("v1", "k1"), func(t *testing.T, s *sandbox.Sandbox) {
		slow := runIn(s, "k80", sandbox.Training{Model: indifferent, GPUs: 4, Sbatch: "-p k80,v100", Trainer: "--save 20s"})[0]
		fast := run(s, sandbox.Training{Model: gainer, GPUs: 4, Sbatch: "-p k80,v100"})
		next := plain(s, "bob", "-J queue -p k80,v100 --qos=high --gpus=4")
		plain(s, "bob", "-J queue -p k80,v100 --gpus=4 --array=1-3")
		s.StartController(swapping)
		s.AwaitJob(fast, "its stop", func(j sandbox.Job) bool { return j.Restarts == 1 })
		s.Run("alice", "scancel "+slow)

		awaitMove(s, fast, "v100")
		s.AwaitState(next, "RUNNING")
		awaitNoGuard(s)
		if job := s.Job(slow); job.State != "CANCELLED" || waitingJobs(t, s, "queue") != 3 {
			t.Errorf("the cancelled job is %s, and %d jobs wait", job.State, waitingJobs(t, s, "queue"))
		}
		checkEachStepOnce(t, s, fast)
		checkWrites(t, s, slow, fast)
	})
}
