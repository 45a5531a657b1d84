package chaos

import (
	"syscall"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// Slurmctld tries again each second to tell a lost node to end its runs. The order that gets through ends the next run.
func TestAJobOutlivesAnOutageThatTheControllerDidNotSee(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	controller := s.StartController("")
	id := s.Sbatch("alice", "--gpus=1", "--wrap", `[ -n "$SLURM_RESTART_COUNT" ] || { echo ran; sleep 600; }; sleep 3`)
	s.Await("the first run", func() bool { return s.Output(id) == "ran" })

	controller.Signal(syscall.SIGSTOP)
	s.Run("root", powerOff, "v1")
	time.Sleep(1200 * time.Millisecond) // The outage ends just after a try.
	s.StartDaemon("v1")
	awaitReturn(s, "v1")
	controller.Signal(syscall.SIGCONT)

	job := s.AwaitJob(id, "its end", func(j sandbox.Job) bool { return j.State == "COMPLETED" || j.State == "FAILED" })
	if job.State != "COMPLETED" || job.Restarts != 1 {
		t.Errorf("it ended as %s after %d restarts:\n%s", job.State, job.Restarts, s.Output(id))
	}
}
