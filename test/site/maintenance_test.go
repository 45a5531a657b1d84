package site

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func reserveForMaintenance(s *sandbox.Sandbox, start string) {
	s.Run("root", `scontrol create reservation ReservationName=upgrade Users=root Nodes=ALL "StartTime=$1" Duration=60 Flags=MAINT`, start)
}

func TestTimeMinFitsAJobInBeforeMaintenance(t *testing.T) {
	t.Parallel()
	asSlurm(t, university("v1"), func(t *testing.T, s *sandbox.Sandbox, withGavel bool) (seen []string) {
		reserveForMaintenance(s, "now+30minutes")
		if withGavel {
			s.StartController(quickRounds)
		}
		requests := []string{"-t 60", "-t 60 --time-min=40", "-t 60 --time-min=10"}
		ids := startOnIdleNodes(s, withGavel, func() (ids []string) {
			for _, request := range requests {
				ids = append(ids, plain(s, "alice", "--gpus=1 "+request))
			}
			return ids
		})
		if minutes := minutesAllowed(t, s.AwaitState(ids[2], "RUNNING")); minutes < 10 || minutes > 29 {
			t.Errorf("it has %d minutes", minutes)
		}
		if withGavel {
			from := s.Run("root", `scontrol show reservation upgrade | sed -n 's/.*StartTime=\([^T]*\)T\([^ ]*\).*/\1 \2/p'`)
			awaitReason(t, s, ids[0], "it would run into the reservation upgrade, from "+from)
			awaitReason(t, s, ids[1], "it would run into the reservation upgrade, from "+from)
		}
		for i, id := range ids {
			seen = append(seen, requests[i]+": "+s.Job(id).State)
		}
		return seen
	})
}

func TestAMovableJobRunsUntilMaintenanceAndGoesOnAfterIt(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	s.StartController(quickRounds)
	training := sandbox.Training{Model: gainer, GPUs: 1, Wrapper: "--grace 20s", Trainer: "--until /tmp/done"}
	ids := startOnIdleNodes(s, true, func() []string {
		unlimited := s.Submit(training)
		// This one is not under the wrapper yet when its time is up.
		late := s.Sbatch("alice", "--gpus=1", "-t", "60", "--wrap", `[ -n "$SLURM_RESTART_COUNT" ] || sleep 600`+"\n"+training.Command())
		training.Sbatch = "-t 60"
		ids := []string{s.Submit(training), unlimited, late}
		for _, id := range ids {
			s.AwaitJob(id, "to be parked", sandbox.Job.Parked)
		}
		reserveForMaintenance(s, "now+195")
		made := time.Now()
		s.Await("the controller to read it", func() bool {
			return slices.ContainsFunc(s.Audit(), func(r sandbox.Request) bool { return strings.Contains(r.Path, "/reservations") && r.Time.After(made) })
		})
		return ids
	})
	for _, id := range ids {
		if minutes := minutesAllowed(t, s.AwaitState(id, "RUNNING")); minutes != 2 {
			t.Errorf("job %s has %d minutes", id, minutes)
		}
	}
	for _, id := range ids {
		s.AwaitFor(3*time.Minute, "the stop of job "+id, func() bool { return s.Job(id).State != "RUNNING" })
		awaitReason(t, s, id, "the reservation upgrade")
	}

	s.Run("root", "scontrol delete ReservationName=upgrade")
	for i, least := range []int{59, 0, 60} {
		if minutes := minutesAllowed(t, s.AwaitState(ids[i], "RUNNING")); minutes < least || minutes > least+1 || least == 0 && minutes != 0 {
			t.Errorf("job %s goes on with %d minutes", ids[i], minutes)
		}
	}
	s.Run("root", "touch /tmp/done")
	for _, id := range ids {
		s.AwaitState(id, "COMPLETED")
		if runs := s.Journal(id); runs.ExactlyOnce(runs.Steps()) != nil {
			t.Errorf("job %s: %v", id, runs.ExactlyOnce(runs.Steps()))
		}
	}
	checkNoMiss(t, s)
}
