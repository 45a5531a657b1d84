package rounds

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
)

var threeTypes = []string{"k80", "p100", "v100"}

// cooperativeSite has the nodes k, p and v, each with that many GPUs of its type.
func cooperativeSite(t clustertest.T, maxSlowdown float64, gpus int) *site {
	options := defaults
	options.Mode, options.MaxSlowdown = cluster.Cooperative, maxSlowdown
	return newSite(t, options, gpuNode("k", "k80", gpus), gpuNode("p", "p100", gpus), gpuNode("v", "v100", gpus))
}

// start adds a job that Slurm has started on a node, with its speeds on k, p and v.
func (s *site) start(node string, gpus int, speeds [3]float64, edits ...func(*cluster.Job)) {
	s.Submit(gpus, append([]func(*cluster.Job){runningOn(node), func(j *cluster.Job) {
		j.Placement.GPUType = threeTypes[slices.Index([]string{"k", "p", "v"}, node[:1])]
		j.Profile.Throughputs = map[string]float64{}
		for i, gpuType := range threeTypes {
			j.Profile.Throughputs[gpuType] = speeds[i]
		}
	}}, edits...)...)
}

// waitFor adds a waiting outside job.
func (s *site) waitFor(need cluster.Need) {
	s.Outside = append(s.Outside, cluster.OutsideJob{State: cluster.Waiting, Needs: []cluster.Need{need}})
}

var (
	keen = [3]float64{1, 2, 8}
	dull = [3]float64{1, 1.1, 1.25}
	flat = [3]float64{1, 1, 1}
)

func TestCooperativeMoves(t *testing.T) {
	steps := func(n float64) func(*cluster.Job) { return func(j *cluster.Job) { j.Profile.Steps = n } }
	// busy fills k with a keen job, p with a fixed one, and v with a dull one.
	busy := func(edits ...func(*cluster.Job)) func(*site) {
		return func(s *site) { s.start("k", 2, keen); s.start("p", 2, flat, fixed); s.start("v", 2, dull, edits...) }
	}
	planned := func(in, timeLeft time.Duration) func(*site) {
		return func(s *site) { s.Nodes[2].PlannedAt = s.Time.Add(in); s.start("k", 1, keen, limit(timeLeft)) }
	}
	beside := func(need cluster.Need) func(*site) {
		return func(s *site) { s.start("k", 1, keen); s.start("v", 1, flat, fixed); s.waitFor(need) }
	}
	for name, c := range map[string]struct {
		maxSlowdown float64
		setUp       func(*site)
		want        []string
	}{
		"to the fastest idle GPUs":         {1, func(s *site) { s.start("k", 2, keen) }, []string{"v:2"}},
		"the job that gains most goes":     {1, func(s *site) { s.start("k", 2, dull); s.start("p", 2, keen) }, []string{"p:2", "v:2"}},
		"not a fixed job":                  {1, func(s *site) { s.start("k", 2, keen, fixed) }, []string{"k:2"}},
		"not for equal speed":              {2, func(s *site) { s.start("k", 2, flat) }, []string{"k:2"}},
		"not just before its end":          {1, func(s *site) { s.start("k", 2, dull, steps(5)) }, []string{"k:2"}},
		"no swap in which one loses":       {1, busy(), []string{"k:2", "p:2", "v:2"}},
		"a swap within the slowdown":       {1.5, busy(), []string{"v:2", "p:2", "k:2"}},
		"no swap beyond it":                {1.2, busy(), []string{"k:2", "p:2", "v:2"}},
		"none that breaks a time limit":    {1.5, busy(steps(4000), limit(time.Hour)), []string{"k:2", "p:2", "v:2"}},
		"none that loses more than it won": {9, func(s *site) { s.start("k", 2, dull); s.start("p", 2, flat, fixed); s.start("v", 2, keen) }, []string{"k:2", "p:2", "v:2"}},
		"back to where Slurm had put it":   {1, busy(func(j *cluster.Job) { j.GivenType = "k80" }), []string{"v:2", "p:2", "k:2"}},
		"one large job for two small": {1.5, func(s *site) {
			s.start("k", 2, keen)
			s.start("p", 2, flat, fixed)
			s.start("v", 1, dull)
			s.start("v", 1, dull)
		}, []string{"v:2", "p:2", "k:1", "k:1"}},
		"a cycle of three": {1, func(s *site) {
			s.start("k", 2, [3]float64{2, 3, 1})
			s.start("p", 2, [3]float64{1, 2, 3})
			s.start("v", 2, [3]float64{3, 1, 2})
		}, []string{"p:2", "v:2", "k:2"}},
		"not to GPUs that a waiting job could have": {1, beside(cluster.Need{GPUs: map[string]int{"v100": 1}}), []string{"p:1", "v:1"}},
		"not to any, if it takes any type":          {1, beside(cluster.Need{GPUs: map[string]int{"": 1}}), []string{"k:1", "v:1"}},
		"to those that are too few for it":          {1, beside(cluster.Need{GPUs: map[string]int{"v100": 2}}), []string{"v:1", "v:1"}},
		"or too scattered":                          {1, beside(cluster.Need{GPUs: map[string]int{"": 3}, MaxNodes: 1}), []string{"v:1", "v:1"}},
		"or on nodes that it may not use":           {1, beside(cluster.Need{GPUs: map[string]int{"": 1}, Nodes: map[string]bool{"p": true}}), []string{"v:1", "v:1"}},
		"to a planned node if it ends in time":      {1, planned(2*time.Hour, time.Hour), []string{"v:1"}},
		"not if it would still run then":            {1, planned(time.Hour, time.Hour), []string{"p:1"}},
		"nor with no time limit":                    {1, planned(time.Hour, 0), []string{"p:1"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := cooperativeSite(t, c.maxSlowdown, 2)
			c.setUp(s)
			s.Step()
			before := s.where()
			s.Run(round - s.Tick)
			s.expect(t, nil, before...)
			s.Step()
			s.expect(t, nil, c.want...)
		})
	}
}

// swapping returns a site at the instant at which two jobs are told to swap.
func swapping(t *testing.T) *site {
	s := cooperativeSite(t, 1.5, 1)
	s.Nodes = slices.Delete(s.Nodes, 1, 2)
	s.start("k", 1, keen)
	s.start("v", 1, dull)
	s.Run(round)
	s.Look()
	s.expect(t, nil, "v:1", "k:1")
	return s
}

func TestASwapIsCalledOffIfOneJobCannotStop(t *testing.T) {
	t.Run("before the other has begun to", func(t *testing.T) {
		s := swapping(t)
		s.Job(2).Movable = false
		s.Look()
		s.expect(t, nil, "k:1", "v:1")
	})
	t.Run("and the other returns to its own GPU", func(t *testing.T) {
		s := swapping(t)
		s.Nodes[0].PlannedAt = s.Time.Add(time.Hour)
		s.Job(1).State, s.Job(1).GivenType, s.Job(2).Movable = cluster.Stopping, "k80", false
		s.Look()
		s.expect(t, nil, "k:1", "v:1")
	})
}

func TestASwapOutlastsTheControllerWhileOneJobSaves(t *testing.T) {
	s := swapping(t)
	first, second := s.Job(1), s.Job(2)
	first.State, first.GivenType, first.Destination = cluster.Stopping, "k80", second.Placement
	second.State, second.GivenType, second.Destination, second.Placement = cluster.Waiting, "v100", first.Placement, cluster.Placement{}
	// Another node of that type is free, and a start is planned elsewhere.
	s.Nodes = append(s.Nodes, gpuNode("a", "v100", 1), cluster.Node{Name: "z", PlannedAt: s.Time})
	slices.SortFunc(s.Nodes, func(a, b cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	s.planner = newPlanner(t, s.planner.options, s.advisor)
	s.Look()
	s.expect(t, nil, "v:1", "k:1")
}

func TestAMoveOutlastsTheController(t *testing.T) {
	s := swapping(t)
	s.waitFor(cluster.Need{GPUs: map[string]int{"": 1}})
	for i := range s.Jobs {
		j := &s.Jobs[i]
		j.State, j.GivenType, j.Placement = cluster.Waiting, j.Placement.GPUType, cluster.Placement{}
	}
	s.planner = newPlanner(t, s.planner.options, s.advisor)
	s.Look()
	s.expect(t, nil, "v:1", "k:1")
}

func TestAMovedJobWaitsRatherThanRunTooSlowly(t *testing.T) {
	s := cooperativeSite(t, 1, 1)
	s.start("v", 1, flat, fixed)
	s.start("p", 1, flat, fixed)
	s.start("p", 1, keen, func(j *cluster.Job) { j.State, j.GivenType, j.Placement = cluster.Waiting, "p100", cluster.Placement{} })
	s.Look()
	s.expect(t, nil, "v:1", "p:1", "")
	if diff := cmp.Diff("its move has found no GPUs, so it is first for the next that suit it", s.Decision(3).Reason); diff != "" {
		t.Error(diff)
	}
}

// The world checks every plan for capacity, requests and fixed jobs. This adds
// that no running job is left without GPUs, or put beyond the slowdown, or in the way of a planned start.
func TestCooperativeModeKeepsItsPromise(t *testing.T) {
	moves := 0
	rapid.Check(t, func(t *rapid.T) {
		maxSlowdown := rapid.SampledFrom([]float64{1, 1.2, 1.5, 3}).Draw(t, "slowdown")
		s := cooperativeSite(t, maxSlowdown, 4)
		for i, node := range slices.Clone(s.Nodes) {
			s.Nodes = append(s.Nodes, gpuNode(fmt.Sprint(node.Name, 2), threeTypes[i], 2))
		}
		s.Tick = round / 2
		s.StopDelay = time.Duration(rapid.IntRange(0, 3).Draw(t, "stop")) * s.Tick
		for range 40 {
			drawCooperativeEvent(t, s)
			last := s.Plan.Decisions
			s.Look()
			for i := range s.Jobs {
				j, to := &s.Jobs[i], s.Plan.Decisions[i].Placement
				if to.IsZero() && j.State == cluster.Running {
					t.Fatalf("job %d is stopped with nowhere to go", j.ID)
				}
				planned := slices.ContainsFunc(last, func(d cluster.Decision) bool { return d.Job == j.ID && slices.Equal(d.Placement.Slots, to.Slots) })
				if to.IsZero() || planned || slices.Equal(to.Slots, j.Placement.Slots) {
					continue
				}
				if moves++; j.GivenType == "" {
					j.GivenType = j.Placement.GPUType
				}
				if speeds := j.Profile.Throughputs; speeds[to.GPUType]*maxSlowdown < speeds[j.GivenType] {
					t.Fatalf("job %d goes from %s to %s, with the speeds %v", j.ID, j.GivenType, to.GPUType, speeds)
				}
				node := s.Nodes[slices.IndexFunc(s.Nodes, func(n cluster.Node) bool { return n.Name == to.Slots[0].Node })]
				if !node.PlannedAt.IsZero() && (j.TimeLeft == 0 || s.Time.Add(j.TimeLeft).After(node.PlannedAt)) {
					t.Fatalf("job %d delays the start that is planned on %s", j.ID, node.Name)
				}
			}
			s.Step()
		}
	})
	if moves < 100 {
		t.Errorf("only %d moves were made, which shows little", moves)
	}
}

func drawCooperativeEvent(t *rapid.T, s *site) {
	node := &s.Nodes[rapid.IntRange(0, len(s.Nodes)-1).Draw(t, "node")]
	switch event := rapid.IntRange(0, 11).Draw(t, "event"); {
	case event < 8 || len(s.Jobs) == 0:
		gpus, free := rapid.SampledFrom([]int{1, 1, 2, 4}).Draw(t, "size"), 0
		for _, count := range node.GPUs {
			free += count
		}
		for _, j := range s.Jobs {
			if !j.Placement.IsZero() && j.Placement.Slots[0].Node == node.Name {
				free -= j.Request.GPUs
			}
		}
		speeds := [3]float64(rapid.SliceOfN(rapid.SampledFrom([]float64{1, 1.1, 1.4, 2, 5}), 3, 3).Draw(t, "speeds"))
		if edit := rapid.SampledFrom([]func(*cluster.Job){movable, limit(time.Hour), fixed}).Draw(t, "kind"); gpus <= free {
			s.start(node.Name, gpus, speeds, edit)
		}
	case event == 8:
		s.End(rapid.SampledFrom(s.Jobs).Draw(t, "job").ID)
	case event == 9:
		node.PlannedAt = s.Time.Add(time.Duration(rapid.IntRange(1, 3).Draw(t, "half hours")) * time.Hour / 2)
	case event == 10:
		j := s.Job(rapid.SampledFrom(s.Jobs).Draw(t, "job").ID)
		j.Movable = !j.Movable
	default:
		s.planner, s.Plan.Decisions = newPlanner(t, s.planner.options, s.advisor), nil
	}
}
