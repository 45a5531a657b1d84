package rounds

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// leftToSlurm is a waiting job that needs GPUs of any type.
func leftToSlurm(gpus int) cluster.OutsideJob {
	return cluster.OutsideJob{
		ID: 900, Label: "900", LeftToSlurm: "it is heterogeneous", State: cluster.Waiting,
		Needs: []cluster.Need{{GPUs: map[string]int{"": gpus}, MinNodes: 1}},
	}
}

// fullSite has a job on node a, two on node b, and one that is left to Slurm and needs a node.
func fullSite(t *testing.T, options Options, onA, onB func(*cluster.Job)) *site {
	s := newSite(t, options, gpuNode("a", "v100", 2), gpuNode("b", "v100", 2))
	s.add(2, 1, onA, func(j *cluster.Job) { j.Request.Required = []string{"a"} })
	s.add(1, 1)
	s.add(1, 1, onB)
	s.Step()
	s.Outside = []cluster.OutsideJob{leftToSlurm(2)}
	return s
}

func movable(*cluster.Job) {}

func (s *site) expect(t *testing.T, keptFree []string, places ...string) {
	t.Helper()
	if diff := cmp.Diff(keptFree, slices.Sorted(maps.Keys(s.Plan.KeptFree))); diff != "" {
		t.Errorf("nodes kept free (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(places, s.where()); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
}

func TestNodesAreClearedForAJobLeftToSlurm(t *testing.T) {
	s := fullSite(t, defaults, movable, fixed)
	s.Run(3 * round)
	s.expect(t, nil, "a:2", "b:1", "b:1")
	s.Step()
	s.expect(t, []string{"a"}, "a:2", "b:1", "b:1")
	s.Run(3 * s.Tick)
	s.expect(t, []string{"a"}, "", "b:1", "b:1")
	if got := s.Decision(1).Reason; got != "its node is kept free for job 900, which is left to Slurm" {
		t.Errorf("the stopped job is told %q", got)
	}
	s.Outside = nil
	s.Step()
	s.expect(t, nil, "a:2", "b:1", "b:1")
}

func TestNothingIsStoppedWhileAFixedJobIsInTheWay(t *testing.T) {
	s := fullSite(t, defaults, fixed, fixed)
	s.Run(8 * round)
	s.expect(t, []string{"b"}, "a:2", "b:1", "b:1")
	s.End(3)
	s.Run(round)
	s.expect(t, []string{"b"}, "a:2", "")
}

func TestClearingWaitsForTheMinimumRun(t *testing.T) {
	options := defaults
	options.MinRun = time.Hour
	s := fullSite(t, options, movable, fixed)
	s.Run(time.Hour - s.Tick)
	s.expect(t, []string{"a"}, "a:2", "b:1", "b:1")
	s.Step()
	s.expect(t, []string{"a"}, "", "b:1", "b:1")
}

func TestAJobThatMustLeaveMovesToOtherGPUs(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 2), gpuNode("b", "v100", 1))
	s.add(1, 1, runningOn("a"))
	s.Outside = []cluster.OutsideJob{leftToSlurm(2)}
	s.Run(3*round + s.Tick)
	s.expect(t, []string{"a"}, "b:1")
}

func TestClearingIsGivenUpAndTriedAgainLater(t *testing.T) {
	s := fullSite(t, defaults, movable, fixed)
	var changes []time.Duration
	for start, kept := s.Time.Add(-s.Tick), false; len(changes) < 5; s.Step() {
		if (len(s.Plan.KeptFree) > 0) != kept {
			kept, changes = !kept, append(changes, s.Time.Sub(start).Truncate(round))
		}
	}
	// It waits 3 rounds, then 6, then 12, and has 2.5 to start once the node is cleared.
	if diff := cmp.Diff([]time.Duration{3 * round, 7 * round, 13 * round, 16 * round, 28 * round}, changes); diff != "" {
		t.Errorf("the node is kept free, and given back, at (-want +got):\n%s", diff)
	}
}

func TestOtherOutsideJobsGetNoNodesCleared(t *testing.T) {
	for name, edit := range map[string]func(*cluster.OutsideJob){
		"of another partition": func(j *cluster.OutsideJob) { j.LeftToSlurm = "" },
		"blocked":              func(j *cluster.OutsideJob) { j.State = cluster.Blocked },
		"too large":            func(j *cluster.OutsideJob) { j.Needs[0].GPUs[""] = 5 },
	} {
		t.Run(name, func(t *testing.T) {
			s := fullSite(t, defaults, movable, movable)
			edit(&s.Outside[0])
			for range 20 {
				s.Run(round)
				s.expect(t, nil, "a:2", "b:1", "b:1")
			}
		})
	}
}
