package joined

import (
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

func checkNoWorkLost(t *testing.T, s *site) {
	t.Helper()
	for _, j := range s.slurm.Jobs {
		if j.LostSteps > 0 {
			t.Errorf("job %d lost %v steps", j.JobID, j.LostSteps)
		}
	}
}

func TestJobsTakeTurnsAndLoseNoWork(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		for _, user := range []string{"alice", "bob", "carol"} {
			s.submit(func(j *slurmtest.Job) { j.UserName = user })
		}
		s.newService().start()
		s.pass(15 * time.Minute)
		for _, j := range s.slurm.Jobs {
			// A third of the time is 300 s, give or take half a turn.
			if got := j.Seconds["v100"]; got < 220 || got > 380 || j.RestartCnt < 2 {
				t.Errorf("job %d worked %d s, with %d restarts", j.JobID, got, j.RestartCnt)
			}
		}
		checkNoWorkLost(t, s)
	})
}

func TestJobMovesToAFasterType(t *testing.T) {
	scenario(t, nil, func(t *testing.T, s *site) {
		other := s.submit(notWrapped, func(j *slurmtest.Job) { j.TRESPerJob = "gres/gpu:v100:2" })
		j := s.submit()
		s.newService().start()
		s.pass(2 * round)
		if !j.Is("RUNNING") || j.Nodes != "k1" {
			t.Fatalf("while the v100s are taken, it is %v on %q", j.JobState, j.Nodes)
		}
		other.End("COMPLETED")
		s.await("the move", 5*round, func() bool { return j.Is("RUNNING") && j.Nodes == "v1" })
		if s.pass(10 * round); j.Nodes != "v1" || j.RestartCnt != 1 {
			t.Errorf("it is on %s after %d restarts; want it to stay after one move", j.Nodes, j.RestartCnt)
		}
		checkNoWorkLost(t, s)
	})
}

func TestFixedJobIsPlacedOnceAndNeverStopped(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		movable := s.submit()
		s.newService().start()
		s.await("the first job to start", round, runs(movable))
		fixed := s.submit(notWrapped, func(j *slurmtest.Job) { j.UserName, j.Work = "bob", 100 })
		s.await("the fixed job to end", 20*round, fixed.Ended)
		if fixed.RestartCnt != 0 || !fixed.Is("COMPLETED") {
			t.Errorf("it is %v after %d restarts", fixed.JobState, fixed.RestartCnt)
		}
		s.await("the first job to go on", 5*time.Second, runs(movable))
		checkNoWorkLost(t, s)
	})
}

func TestJobThatIgnoresAnOrderKeepsItsGPU(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		j := s.submit(func(j *slurmtest.Job) { j.IgnoresOrders = true })
		v := s.newService().start()
		s.await("it to start", round, runs(j))
		s.submit(func(j *slurmtest.Job) { j.UserName = "bob" })
		s.await("the order to lapse", 10*round, func() bool { return j.Lease().Ignored != 0 })
		s.pass(2 * time.Second)
		if got := v.status().Jobs[0]; j.RestartCnt != 0 || got.Movable || !strings.Contains(got.WhyFixed, "did not answer") {
			t.Errorf("after %d restarts: %+v", j.RestartCnt, got)
		}
		v.checkLogged("job 1 did not stop when told to")
	})
}

func TestJobThatSavesButDoesNotRequeueIsRequeued(t *testing.T) {
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		j := s.submit(func(j *slurmtest.Job) { j.NeverRequeues = true })
		v := s.newService().start()
		s.await("it to start", round, runs(j))
		next := s.submit(func(j *slurmtest.Job) { j.UserName = "bob" })
		s.await("the next job's turn", longestTurn, runs(next))
		if !strings.Contains(v.auditLog.String(), "scontrol requeue incomplete 1") {
			t.Error("the audit log lacks the requeue")
		}
		checkNoWorkLost(t, s)
	})
}
