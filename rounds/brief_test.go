package rounds

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

func brief(j *cluster.Job) { j.Movable, j.Brief = false, true }

// sharedRecord stands for an array's tasks.
func sharedRecord(tasks int) func(*cluster.Job) {
	return func(j *cluster.Job) { j.Movable, j.State, j.Array, j.Tasks = false, cluster.Blocked, j.ID, tasks }
}

func TestBriefJobsStandByUntilAnotherIsNext(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 2))
	s.add(1, 1, brief)
	s.add(1, 1, brief)
	s.Look()
	s.expectStandingBy(t, 1, 2)
	s.expectPlaces(t, "", "")
	s.RunSlurm()
	for range 3 {
		s.add(1, 0.1, brief)
	}
	s.Look()
	s.expectStandingBy(t, 3, 4)

	behind := s.add(1, 0.01)
	s.Look()
	s.expectStandingBy(t, 3, 4)
	s.allot(behind, "v100", 1)
	s.Look()
	s.expectStandingBy(t)
	s.End(1)
	s.Look()
	s.expectPlaces(t, "a:1", "", "", "", "a:1")
}

func TestBriefJobsKeepToTheCapOnFixedJobs(t *testing.T) {
	options := defaults
	options.MaxFixedShare = 0.5
	s := newSite(t, options, gpuNode("a", "v100", 4))
	for range 6 {
		s.add(1, 0.3, brief)
	}
	s.Submit(1, sharedRecord(100), brief)
	for range 3 {
		s.Look()
		s.RunSlurm()
	}
	running := slices.DeleteFunc(slices.Clone(s.Jobs), func(j cluster.Job) bool { return j.State != cluster.Running })
	if s.expectStandingBy(t); len(running) != 2 {
		t.Errorf("%d fixed jobs run", len(running))
	}
}

func TestBriefJobsWithSpeedsArePlaced(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 1), gpuNode("b", "k80", 1))
	s.add(1, 1, brief, func(j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"v100": 4, "k80": 1} })
	s.Look()
	s.expectPlaces(t, "a:1")
}

func TestAnArrayStandsByOnlyWhileNothingIsGainedByPlacingItsTasks(t *testing.T) {
	speeds := func(j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"v100": 4, "k80": 1} }
	type edits = []func(*cluster.Job)
	for name, c := range map[string]struct {
		// nodes have 8 GPUs, and come in two types.
		nodes        int
		array, other edits
		want         string
	}{
		"many idle GPUs":         {nodes: 40, array: edits{sharedRecord(200)}, want: "any"},
		"with a faster type":     {nodes: 40, array: edits{sharedRecord(200), speeds}, want: "v100"},
		"few tasks":              {nodes: 40, array: edits{sharedRecord(100)}},
		"few idle GPUs":          {nodes: 4, array: edits{sharedRecord(200)}},
		"brief tasks":            {nodes: 4, array: edits{sharedRecord(200), brief}, want: "any"},
		"a job waits":            {nodes: 40, array: edits{sharedRecord(200)}, other: edits{fixed}},
		"two arrays that fit":    {nodes: 40, array: edits{sharedRecord(150)}, other: edits{sharedRecord(150)}, want: "any"},
		"two arrays that do not": {nodes: 40, array: edits{sharedRecord(200)}, other: edits{sharedRecord(200)}},
		"two of brief tasks":     {nodes: 4, array: edits{sharedRecord(200), brief}, other: edits{sharedRecord(200), brief}},
	} {
		t.Run(name, func(t *testing.T) {
			var nodes []cluster.Node
			for i := range c.nodes {
				nodes = append(nodes, gpuNode(fmt.Sprint("n", i), []string{"k80", "v100"}[i%2], 8))
			}
			s := newSite(t, defaults, nodes...)
			if s.Submit(1, c.array...); c.other != nil {
				s.add(1, 1, c.other...)
			}
			s.Look()
			got, d := "", s.Decision(1)
			if got = d.Kept.GPUType; d.StandBy && got == "" {
				got = "any"
			}
			if got != c.want {
				t.Errorf("it stands by for %q, want %q", got, c.want)
			}
		})
	}
}

// Slurm would otherwise start later tasks before them.
func TestSplitTasksStandByWithTheirArray(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 2))
	s.add(2, 1, fixed, runningOn("a"))
	s.Submit(1, sharedRecord(100), brief)
	for range 4 {
		s.add(1, 0.5, brief, func(j *cluster.Job) { j.Array = 2 })
	}
	s.Look()
	s.expectStandingBy(t, 2, 3, 4, 5, 6)

	s.add(1, 0.01)
	s.Look()
	s.expectStandingBy(t)
}
