package rounds

import (
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
)

func onK80(j *cluster.Job) { j.Placement.GPUType = "k80" }

func TestLargeFixedJobsHaveOneNodeKeptAtOnceWhereRoomComesFirst(t *testing.T) {
	s := newSite(t, defaults, gpuNode("k", "k80", 4), gpuNode("v", "v100", 4))
	s.add(1, 0, fixed, limit(time.Hour), runningOn("k"), onK80)
	s.add(1, 0, fixed, limit(9*time.Hour), runningOn("v"))
	first, second := s.add(4, 0.5, fixed), s.Submit(4, fixed)
	s.allot(second, "k80", 0.1)
	s.Step()
	s.expectStandingBy(t, first)
	if got := s.Decision(first).Kept.GPUType; got != "k80" {
		t.Errorf("GPUs of type %q are kept, want k80", got)
	}
	s.Run(5 * round)
	s.allot(s.Submit(1, fixed), "k80", 1)
	s.Step()
	s.expectPlaces(t, "k:1", "v:1", "", "", "v:1")
}

func TestAFixedJobTakesAFasterGPUThatNobodyElseHasTaken(t *testing.T) {
	faster := func(j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"k80": 1, "v100": 2} }
	s := newSite(t, defaults, gpuNode("k", "k80", 2), gpuNode("v", "v100", 2))
	s.allot(s.Submit(1, fixed, faster), "k80", 1)
	s.allot(s.Submit(1, fixed, faster), "k80", 1)
	s.add(1, 0.1, fixed, faster)
	s.Step()
	s.expectPlaces(t, "v:1", "k:1", "v:1")
}

func TestAJobBehindAFixedOneExpectsItsEndAndNotThatOfAMovableOne(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 4))
	s.add(2, 1, limit(7*24*time.Hour), runningOn("v"))
	s.add(2, 0, fixed, limit(2*time.Hour), runningOn("v"))
	large := s.add(4, 1, fixed)
	s.Step()
	if got := s.Decision(large).Expected.Sub(clustertest.Epoch); got != 2*time.Hour {
		t.Errorf("the job is expected to start after %v, want 2h", got)
	}
}

// It starts only once, so a share that is split over types must not make it wait longer.
func TestAFixedJobWaitsByAllItsSharesTogether(t *testing.T) {
	wait := func(v100, k80 float64) (waited, expected time.Duration) {
		s := newSite(t, defaults, gpuNode("v", "v100", 1), gpuNode("k", "k80", 1))
		s.advisor.restartCost = round
		s.add(1, 1)
		s.allot(s.Submit(1), "k80", 1)
		s.Run(2 * round)
		id, submitted := s.add(1, v100, fixed), s.Time
		s.allot(id, "k80", k80)
		s.Run(10 * round) // The minimum runs are then over.
		expected = s.Decision(id).Expected.Sub(submitted)
		for ; s.Record(id).Ran == 0; s.Step() {
			if waited = s.Time.Sub(submitted); waited > 200*round {
				t.Fatalf("it still waits: %s", s.Decision(id).Reason)
			}
		}
		if got := s.Decision(id).Placement.GPUType; got != "v100" {
			t.Errorf("with shares of %v and %v it runs on %s", v100, k80, got)
		}
		return waited, expected
	}
	whole, expectedWhole := wait(0.5, 0)
	if split, expected := wait(0.3, 0.2); split != whole || expected != expectedWhole || min(whole, expected) < 15*round {
		t.Errorf("it waits %v and expects %v, but %v and %v with its share on one type", split, expected, whole, expectedWhole)
	}
}
