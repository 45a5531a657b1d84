package joined

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

func asks(gpus string) func(*slurmtest.Job) {
	return func(j *slurmtest.Job) { j.TRESPerJob = "gres/gpu:" + gpus }
}

// leftToSlurm has a constraint with counts.
func leftToSlurm(j *slurmtest.Job) { j.Features, j.UserName = "[a*1]", "bob" }

func TestOutsideJobsAreSeenAndNeverTouched(t *testing.T) {
	scenario(t, v100s(2), func(t *testing.T, s *site) {
		inOther := func(j *slurmtest.Job) { j.Partition, j.Priority = "other", rest.N(500) }
		s.await("the outside job to start", time.Second, runs(s.submit(inOther)))
		managed := s.submit()
		s.submit(inOther, asks("2"))
		s.submit(leftToSlurm, asks("2"))
		v := s.newService().start()
		s.await("the managed job to start", round, runs(managed))
		s.pass(2 * time.Second)

		snapshot := s.snapshot()
		var got []string
		for _, o := range snapshot.Outside {
			got = append(got, fmt.Sprintf("%s %v in %s, tier %d, priority %d, left: %v", o.Label, o.State, o.Partition, o.Tier, o.Priority, o.LeftToSlurm != ""))
		}
		if diff := cmp.Diff([]string{
			"1 running in other, tier 10, priority 500, left: false",
			"3 waiting in other, tier 10, priority 500, left: false",
			"4 waiting in gpu, tier 1, priority 1, left: true",
		}, got); diff != "" || snapshot.Nodes[0].OutsideGPUs["v100"] != 1 {
			t.Errorf("on %+v (-want +got):\n%s", snapshot.Nodes[0], diff)
		}
		if got := v.status(); got.GPUs[0].Total != 1 || len(got.LeftToSlurm) != 1 || got.LeftToSlurm[0].ID != "4" {
			t.Errorf("the status has %+v, and %+v left to Slurm", got.GPUs, got.LeftToSlurm)
		}
		for _, write := range s.slurm.Writes {
			if !strings.HasPrefix(write, "2 ") {
				t.Errorf("a write to job %s", write)
			}
		}
	})
}

// fullCluster has a movable job on all of k1, and a movable and a fixed one on v1.
func fullCluster(s *site) (v *service, onK1, onV1, fixed *slurmtest.Job) {
	onK1, onV1, fixed = s.submit(asks("k80:2")), s.submit(asks("v100:1")), s.submit(asks("v100:1"), notWrapped)
	v = s.newService().start()
	s.await("all to start", round, func() bool { return onK1.Is("RUNNING") && onV1.Is("RUNNING") && fixed.Is("RUNNING") })
	return v, onK1, onV1, fixed
}

// unavailable counts the unused GPUs that take no new work.
func unavailable(v *service) (gpus int) {
	for _, g := range v.status().GPUs {
		gpus += g.Closed
	}
	return gpus
}

func TestTheNodeThatCanBeClearedIsClearedForAJobLeftToSlurm(t *testing.T) {
	scenario(t, nil, func(t *testing.T, s *site) {
		v, onK1, onV1, _ := fullCluster(s)
		left := s.submit(leftToSlurm, asks("2"))
		if s.pass(5 * round / 2); onK1.RestartCnt+onV1.RestartCnt != 0 {
			t.Error("a job is stopped before the other has waited three rounds")
		}
		s.await("the job left to Slurm to start", 2*round, runs(left))
		if s.pass(time.Second); left.Nodes != "k1" || !onK1.Is("PENDING") || onV1.RestartCnt != 0 {
			t.Errorf("it runs on %s; the job of k1 is %v, and that of v1 had %d restarts", left.Nodes, onK1.JobState, onV1.RestartCnt)
		}
		left.End("COMPLETED")
		s.await("the node to take work again", 5*time.Second, runs(onK1))
		if s.pass(2 * time.Second); unavailable(v) != 0 {
			t.Errorf("GPUs stay unavailable: %+v", v.status().GPUs)
		}
		checkNoWorkLost(t, s)
	})
}

func TestNodeIsClearedOnlyOnceItsFixedJobsHaveEnded(t *testing.T) {
	scenario(t, nil, func(t *testing.T, s *site) {
		_, onK1, onV1, fixed := fullCluster(s)
		left := s.submit(leftToSlurm, asks("v100:2"))
		if s.pass(6 * round); onK1.RestartCnt+onV1.RestartCnt != 0 || !fixed.Is("RUNNING") {
			t.Error("a job is stopped while a fixed one keeps the node")
		}
		fixed.End("COMPLETED")
		s.await("the job left to Slurm to start", 2*round, runs(left))
		if s.pass(time.Second); !onV1.Is("PENDING") || onK1.RestartCnt != 0 {
			t.Errorf("the job of v1 is %v, and that of k1 had %d restarts", onV1.JobState, onK1.RestartCnt)
		}
	})
}

func TestNodeThatAwaitsAFixedJobTakesNoNewWork(t *testing.T) {
	scenario(t, nil, func(t *testing.T, s *site) {
		v, _, onV1, _ := fullCluster(s)
		s.submit(leftToSlurm, asks("v100:2"))
		s.pass(4 * round)
		next := s.submit(asks("v100:1"))
		s.await("the next job to be parked", 2*time.Second, next.Parked)
		onV1.End("COMPLETED")
		if s.pass(2 * round); next.StartTime.Set || unavailable(v) != 1 {
			t.Errorf("the next job is %v, and the GPUs are %+v", next.JobState, v.status().GPUs)
		}
	})
}

func TestClearedNodeIsGivenUpIfTheJobDoesNotStart(t *testing.T) {
	scenario(t, nil, func(t *testing.T, s *site) {
		v, onK1, _, _ := fullCluster(s)
		left := s.submit(leftToSlurm, asks("2"))
		s.slurm.Limit = func(j *slurmtest.Job, _ string) string {
			if j == left {
				return "Resources"
			}
			return ""
		}
		s.pass(6 * round)
		if reason := v.status().Jobs[0].Reason; !onK1.Is("PENDING") || unavailable(v) != 2 {
			t.Errorf("the job of k1 is %v (%s), and the GPUs are %+v", onK1.JobState, reason, v.status().GPUs)
		}
		if !strings.Contains(v.auditLog.String(), "kept free for job 4, which is left to Slurm") {
			t.Error("the audit log does not say whom the node is kept free for")
		}
		s.await("the node to take work again", 4*round, runs(onK1))
	})
}

func TestClearingANodeRespectsMinRun(t *testing.T) {
	const minRun = 8 * round
	scenario(t, v100s(1), func(t *testing.T, s *site) {
		j := s.submit()
		s.newService(fmt.Sprint("min_run: ", minRun)).start()
		s.await("the first job to start", round, runs(j))
		left := s.submit(leftToSlurm)
		if ran := s.await("the order to stop", minRun+2*round, func() bool { return j.Lease().StopUntil != 0 }); ran < minRun {
			t.Errorf("it is told to stop after %v, with a min_run of %v", ran, minRun)
		}
		s.await("the job left to Slurm to start", round, runs(left))
		checkNoWorkLost(t, s)
	})
}
