package rounds

import (
	"slices"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

func preempting(j *cluster.Job)  { j.Preemption.Victims = []string{"scavenger"} }
func preemptible(j *cluster.Job) { j.Preemption.Class = "scavenger" }

// scavenge starts outside jobs of some sizes that may be pre-empted, on the first nodes with room.
func (s *site) scavenge(sizes ...int) {
	for _, gpus := range sizes {
		s.SubmitOutside(gpus, func(j *cluster.OutsideJob) { j.Preemption.Class = "scavenger" })
	}
	s.RunSlurm()
}

func (s *site) expectVictims(t *testing.T, id cluster.JobID, want ...cluster.JobID) {
	t.Helper()
	if got := s.Decision(id).Preempts; !slices.Equal(got, want) {
		t.Errorf("job %d pre-empts %v, want %v", id, got, want)
	}
}

func TestAJobPreemptsAtOnceAndOnlyWhatItMust(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 4), gpuNode("b", "v100", 4))
	s.scavenge(2, 2, 1, 2)
	s.Run(round + s.Tick)
	without := s.add(2, 1)
	with := s.add(2, 1, preempting)
	s.Step()
	s.expectPlaces(t, "", "b:2")
	s.expectVictims(t, with, 3)
	s.expectReason(t, without, "does not manage")
	if got := s.planner.Capacity().GPUs["v100"]; got != 8 {
		t.Errorf("the policy has %d GPUs to share out, want 8", got)
	}
}

func TestIdleGPUsComeBeforePreemption(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 1), gpuNode("b", "v100", 1))
	s.scavenge(1)
	first, second := s.add(1, 1, preempting), s.add(1, 0, preempting)
	s.Step()
	s.expectPlaces(t, "b:1", "a:1")
	s.expectVictims(t, first)
	s.expectVictims(t, second, 1)
}

func TestAnExclusiveJobPreemptsAWholeNode(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 4))
	s.scavenge(1, 1)
	id := s.add(1, 1, preempting, func(j *cluster.Job) { j.Request.Exclusive = true })
	s.Step()
	s.expectVictims(t, id, 1, 2)
}

func TestAVictimHasItsGraceTime(t *testing.T) {
	for name, start := range map[string]func(*site){
		"outside":      func(s *site) { s.scavenge(1) },
		"ours, fixed":  func(s *site) { s.add(1, 0, fixed, preemptible, runningOn("a")) },
		"ours, moving": func(s *site) { s.add(1, 0, preemptible, runningOn("a")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults, gpuNode("a", "v100", 1))
			s.Grace = 10 * time.Minute
			start(s)
			s.Step()
			id := s.add(1, 1, preempting, inTier(1))
			for tick := range s.Grace / s.Tick {
				if tick == 10 {
					s.planner = newPlanner(t, defaults, s.advisor)
				}
				s.Step()
				if s.expectVictims(t, id, 1); s.Job(id).State != cluster.Starting || s.Job(1) != nil && s.Job(1).State != cluster.Running {
					t.Fatalf("the job is %v, and places are %q", s.Job(id).State, s.where())
				}
			}
			s.Run(2 * s.Tick)
			if s.expectVictims(t, id); s.Job(id).State != cluster.Running {
				t.Errorf("after the grace time the job is %v", s.Job(id).State)
			}
		})
	}
}

func TestAPromiseToPreemptStandsUntilItIsEnacted(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 2))
	s.scavenge(2)
	first := s.add(1, 1, preempting)
	s.Look()
	second, third := s.add(1, 1, preempting), s.add(1, 1, preempting)
	s.Look()
	s.expectPlaces(t, "a:1", "a:1", "")
	s.expectVictims(t, first, 1)
	s.expectVictims(t, second, 1)
	s.expectVictims(t, third)
}

func TestAJobPreemptsWhatItCanAndWaitsForTheRest(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 4))
	s.scavenge(2)
	plain := s.add(1, 0, fixed, limit(time.Hour), runningOn("a"))
	large := s.add(4, 1, preempting)
	s.Run(5 * round)
	s.expectReason(t, large, "being kept")
	s.End(plain)
	s.Step()
	s.expectVictims(t, large, 1)
}
