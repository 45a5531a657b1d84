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
