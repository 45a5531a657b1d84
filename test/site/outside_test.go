package site

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const bobsPilot = "pilot: {users: [bob]}"

func TestJobsInsideAndOutsideAPilotStartInSlurmsOrder(t *testing.T) {
	t.Parallel()
	asSlurm(t, university("v1"), func(t *testing.T, s *sandbox.Sandbox, withGavel bool) []string {
		if withGavel {
			s.StartController(bobsPilot)
		}
		// The nice values outweigh the fair-share factor. Each job takes the node, so one starts at a time.
		blocker := running(s, "alice", "--gpus=4")
		var want []string
		for i, user := range []string{"bob", "bob", "alice", "bob", "alice", "alice", "bob", "alice"} {
			want = append(want, fmt.Sprint(user, i))
		}
		for i, name := range slices.Backward(want) {
			brief(s, name[:len(name)-1], name, fmt.Sprint("--gpus=4 -t 5 --qos=high --nice=", 12_000*i))
		}
		settle(s, withGavel)
		got := startOrder(s, blocker, len(want))
		if !slices.Equal(got, want) {
			t.Errorf("the jobs started in the order %v, want %v", got, want)
		}

		t.Log("a large outside job gets the GPUs that small ones leave one by one")
		var small []string
		for range 4 {
			small = append(small, running(s, "bob", "--gpus=1 -t 60"))
		}
		large := plain(s, "alice", "--gpus=4 -t 60 --qos=high")
		plain(s, "bob", "-J later --gpus=1 -t 120 --array=1-6")
		settle(s, withGavel)
		for _, id := range small[:3] {
			s.Run("root", "scancel "+id)
			s.AwaitState(id, "CANCELLED")
		}
		settle(s, withGavel)
		s.Run("root", "scancel "+small[3])
		s.AwaitState(large, "RUNNING")
		return append(got, "passed it: "+s.Run("root", "squeue -h -t running,completing -n later"))
	})
}

func TestTurnsLoseNoGPUToAnOutsideQueue(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, university("v1"), func(t *testing.T, s *sandbox.Sandbox) {
		s.StartController(bobsPilot)
		var ids []string
		for range 3 {
			ids = append(ids, s.Submit(sandbox.Training{User: "bob", Model: gainer, GPUs: 2, Sbatch: "--qos=high"}))
		}
		s.Await("the node to be full", func() bool { return len(strings.Fields(s.Run("root", "squeue -h -t running -o %i"))) == 2 })
		queue := plain(s, "alice", "--gpus=1 --array=1-20")
		for _, id := range ids {
			s.AwaitJob(id, "its second turn", func(j sandbox.Job) bool { return j.State == "RUNNING" && j.Restarts > 0 })
		}
		if ran := s.Run("root", `sacct -nX -j "$1" -o jobid,state | grep -v PENDING || true`, queue); ran != "" {
			t.Errorf("outside jobs of lower priority got GPUs:\n%s", ran)
		}
		for _, request := range s.Audit() {
			if request.Write && !slices.Contains(ids, request.Job) {
				t.Errorf("the controller sent %s", request.Line)
			}
		}

		t.Log("the queue gets the GPUs once they are not needed, and no guard is left")
		s.Run("root", "scancel "+strings.Join(ids[1:], " "))
		s.AwaitState(ids[0], "RUNNING")
		s.Await("two outside jobs to run", func() bool { return len(strings.Fields(s.Run("root", "squeue -h -t running -u alice -o %i"))) == 2 })
		s.Await("the guards to come down", func() bool { return !strings.Contains(s.Run("root", "scontrol show reservation"), "State=ACTIVE") })
		for i, runs := range s.Journals(ids) {
			if err := runs.ExactlyOnce(runs.Steps()); err != nil {
				t.Errorf("job %s: %v", ids[i], err)
			}
		}
	})
}
