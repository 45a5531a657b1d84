package scheduler

import (
	"slices"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

func TestAJobOfUnknownSpeedGoesByNodeWeightsAndAvoidsSlices(t *testing.T) {
	for name, kind := range map[string]func(*cluster.Job){"fixed": fixed, "movable": func(*cluster.Job) {}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, siteOptions("las"),
				gpuNode("a1", "a100", 1), gpuNode("a2", "a100", 1), gpuNode("m", "a100_1g.10gb", 7), gpuNode("v", "v100", 2))
			for i, weight := range []int64{30, 10, 1, 20} {
				s.Nodes[i].Weight = weight
			}
			var got []string
			for range 4 {
				id := s.Submit(1, kind)
				s.Run(20 * shortRound)
				got = append(got, s.Job(id).Placement.Slots[0].Node)
			}
			if want := []string{"a2", "v", "v", "a1"}; !slices.Equal(got, want) {
				t.Errorf("the jobs run on %v, want %v", got, want)
			}
			for _, j := range s.Jobs {
				if j.Run > 0 {
					t.Errorf("job %d was moved %d times for no gain", j.ID, j.Run)
				}
			}
			s.Step() // into the round, when no job is stopped for it
			id := s.Submit(1, kind)
			if s.Step(); s.Decision(id).Placement.GPUType != "a100_1g.10gb" {
				t.Errorf("with no whole GPU free, the job is planned at %v", s.Decision(id).Placement)
			}
		})
	}
}

func TestKnownSpeedsCountForMoreThanNodeWeights(t *testing.T) {
	s := newSite(t, siteOptions("las"), gpuNode("k", "k80", 1), gpuNode("v", "v100", 1))
	s.Nodes[1].Weight = 100
	s.Submit(1, fixed, speedup(1.1))
	if s.Step(); s.types()[0] != "v100" {
		t.Errorf("the job runs on %v", s.types())
	}
}
