package rounds

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// handingOver returns a site where job 1 has just been told to give its two
// GPUs to job 2, and takes ten rounds to stop.
func handingOver(t *testing.T) *site {
	s := newSite(t, defaults, gpuNode("v", "v100", 2))
	s.StopDelay = 10 * round
	s.add(2, 0, runningOn("v"))
	s.add(2, 1)
	for s.Look(); s.where()[1] == ""; s.Look() {
		s.Step()
	}
	return s
}

func TestHandOver(t *testing.T) {
	for name, tt := range map[string]struct {
		event func(*site)
		want  []string
	}{
		"the claim outlasts a slow stop and a needier rival": {
			func(s *site) { s.add(1, 1, interactive); s.Run(8 * round) }, []string{"", "v:2", ""},
		},
		"it is called off if the holder can no longer be stopped": {
			func(s *site) { s.Job(1).Movable = false }, []string{"v:2", ""},
		},
		"the claim passes on if its job is blocked": {
			func(s *site) { s.Step(); s.Job(2).State = cluster.Blocked; s.add(1, 1) }, []string{"", "", "v:1"},
		},
		"the claim lapses if its node closes": {
			func(s *site) { s.Step(); s.Nodes[0].Closed = "drained" }, []string{"", ""},
		},
		"the claim follows an edited request": {
			func(s *site) { s.Step(); s.Job(2).Request.GPUs = 1 }, []string{"", "v:1"},
		},
		"the claim yields to a job that started by itself": {
			func(s *site) { s.End(1); s.add(1, 0, fixed, runningOn("v")) }, []string{"", "v:1"},
		},
		"a planner with no history finishes it": {
			func(s *site) { s.Step(); s.planner = newPlanner(t, defaults, s.advisor) }, []string{"", "v:2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := handingOver(t)
			tt.event(s)
			s.Look()
			if diff := cmp.Diff(tt.want, s.where()); diff != "" {
				t.Errorf("places (-want +got):\n%s", diff)
			}
		})
	}
}

func TestFreeGPUsComeBeforeThoseBeingVacated(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 1), gpuNode("b", "v100", 4))
	s.add(1, 0, runningOn("a"), func(j *cluster.Job) { j.State = cluster.Stopping })
	s.add(1, 1)
	s.Look()
	if diff := cmp.Diff([]string{"", "b:1"}, s.where()); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
}

func TestJobThatFailsToStartGivesWayAndIsTriedAgain(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 1))
	stuck := s.add(1, 0.9)
	s.add(1, 0.1)
	s.Record(stuck).Stuck = true
	s.Run(2 * round)
	if reason := s.Decision(stuck).Reason; s.Job(2).State != cluster.Running || !strings.Contains(reason, "did not start") {
		t.Errorf("the other job is %v, and the stuck one is told %q", s.Job(2).State, reason)
	}
	s.Run(198 * round)
	if got := s.received(2, "v100"); got < 0.85 {
		t.Errorf("the other job got %.2f of the GPU", got)
	}
	s.Record(stuck).Stuck = false
	s.Run(30 * round)
	if s.Record(stuck).Ran == 0 {
		t.Error("it was not tried again")
	}
}

func TestJobIsNotFixedWhileItsWrapperStartsUp(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 1))
	s.add(1, 1)
	s.Step()
	s.Job(1).Movable = false
	s.Step()
	atFirst := s.planner.Standing(0).Holding
	s.Run(2 * round)
	if later := s.planner.Standing(0).Holding; atFirst || !later {
		t.Errorf("it counts as fixed: %v at first, %v later", atFirst, later)
	}
}

func TestRoundsFollowTheClock(t *testing.T) {
	s := newSite(t, defaults)
	start := s.Time
	for _, tt := range []struct {
		at, ends time.Duration
		number   int
	}{
		{0, round, 1},
		{round - time.Second, round, 1},
		{round - time.Microsecond, 2 * round, 2},
		{10*round + time.Second, 11 * round, 11},
		{-time.Hour, round - time.Hour, 11},
	} {
		s.Time = start.Add(tt.at)
		s.Look()
		if number, ends := s.planner.Round(); number != tt.number || ends.Sub(start) != tt.ends {
			t.Errorf("at %v, round %d ends at %v; want %d and %v", tt.at, number, ends.Sub(start), tt.number, tt.ends)
		}
	}
}

// twoOnOneGPU returns a site with one GPU that jobs 1 and 2 have shared for a while.
func twoOnOneGPU(t *testing.T) *site {
	s := newSite(t, defaults, gpuNode("a", "v100", 1), gpuNode("b", "v100", 1))
	s.Nodes[1].Shards = map[string]int{"v100": 2}
	s.StartDelay, s.StopDelay = s.Tick, s.Tick
	s.shares = []Share{{Job: s.Submit(1, sharing), Partner: s.Submit(1, sharing), GPUType: "v100", Fraction: 1}}
	s.Run(10 * round)
	return s
}

func TestPair(t *testing.T) {
	for name, tt := range map[string]struct {
		event func(*site)
		want  string
	}{
		"stays on the node with shards":  {func(*site) {}, "b:1 beside 2 in run 1"},
		"outlives the planner's memory":  {func(s *site) { s.planner = newPlanner(t, defaults, s.advisor) }, "b:1 beside 2 in run 1"},
		"leaves a survivor where it is":  {func(s *site) { s.End(2); s.Job(1).Placement.Partner = 0 }, "b:1 beside 0 in run 1"},
		"is split when it does not pay":  {func(s *site) { s.advisor.pair, s.shares = 0, nil; s.planner.Readvise() }, "a:1 beside 0 in run 2"},
		"stays if one cannot be stopped": {func(s *site) { s.advisor.pair, s.shares, s.Job(2).Movable = 0, nil, false }, "b:1 beside 2 in run 1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := twoOnOneGPU(t)
			tt.event(s)
			s.Run(10 * round)
			if got := fmt.Sprintf("%s beside %d in run %d", s.where()[0], s.Job(1).Placement.Partner, len(s.Record(1).Runs)); got != tt.want {
				t.Errorf("job 1 is on %s, want %s", got, tt.want)
			}
		})
	}
}

func TestPairThatLandsApartGetsOneMoreTry(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 2))
	s.Nodes[0].Shards = map[string]int{"v100": 2}
	s.shares = []Share{{Job: s.Submit(1, sharing), Partner: s.Submit(1, sharing), GPUType: "v100", Fraction: 1}}
	s.Step()
	var partners []cluster.JobID
	for _, state := range []cluster.State{cluster.Running, cluster.Stopping, cluster.Running, cluster.Stopping} {
		s.Job(1).Placement.Partner, s.Job(2).Placement.Partner, s.Job(2).State = 0, 0, state
		if state == cluster.Running {
			s.Job(2).Run++
		}
		s.Look()
		partners = append(partners, s.Decision(1).Placement.Partner)
	}
	if diff := cmp.Diff([]cluster.JobID{2, 2, 2, 0}, partners); diff != "" {
		t.Errorf("planned partners (-want +got):\n%s", diff)
	}
}

func TestOrderToStopLapsesIfNothingComesOfIt(t *testing.T) {
	s := handingOver(t)
	s.Time = s.Time.Add(round + s.Tick)
	s.allot(1, "v100", 1)
	s.allot(2, "v100", 0)
	s.Look()
	if diff := cmp.Diff([]string{"v:2", ""}, s.where()); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
}

// The world checks every plan for capacity, requests and fixed jobs. This
// adds that plans settle, that only a round's end stops a job, and that no GPU idles.
func TestAnySeriesOfEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := with(rapid.SampledFrom(mechanisms).Draw(t, "mechanism"))
		s := newSite(t, options, rapid.Custom(drawNodes).Draw(t, "nodes")...)
		s.Tick = round / 2
		s.StopDelay = time.Duration(rapid.IntRange(0, 3).Draw(t, "stop")) * s.Tick
		s.StartDelay = time.Duration(rapid.IntRange(0, 1).Draw(t, "start")) * s.Tick
		s.advisor.restartCost = time.Duration(rapid.IntRange(0, 10).Draw(t, "cost")) * time.Second
		for range 60 {
			drawEvent(t, s, options)
			before, _ := s.planner.Round()
			last := s.Plan.Decisions
			s.Look()
			plan := s.Plan.Decisions
			if after, _ := s.planner.Round(); after == before {
				checkNoNewStops(t, s, last)
			}
			checkNothingIdles(t, s)
			s.Step()
			if !slices.EqualFunc(plan, s.Plan.Decisions, upheld) {
				t.Fatalf("a second look undid the plan (-first +second):\n%s", cmp.Diff(plan, s.Plan.Decisions))
			}
		}
	})
}

// upheld lets a second look find room for a job that waits, since the first plan can move a reservation.
func upheld(first, second cluster.Decision) bool {
	return first.Placement.IsZero() || reflect.DeepEqual(first, second)
}

var twoTypes = []string{"k80", "v100"}

func drawNodes(t *rapid.T) (nodes []cluster.Node) {
	for i := range rapid.IntRange(1, 4).Draw(t, "nodes") {
		node := gpuNode(fmt.Sprint("n", i), twoTypes[i%2], rapid.SampledFrom([]int{1, 2, 4, 20}).Draw(t, "gpus"))
		node.Shards = map[string]int{"v100": 2}
		if rapid.IntRange(0, 4).Draw(t, "mixed") == 4 {
			node.GPUs[twoTypes[1-i%2]] = 2
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func drawJob(t *rapid.T, s *site) {
	edits := []func(*cluster.Job){
		sharing, sharing, sharing, fixed, interactive, spanning(1, 4), spanning(2, 2), limit(3 * round),
		func(j *cluster.Job) { j.Request.CPUsPerGPU = 15 },
		func(j *cluster.Job) { j.Request.MemoryMBPerNode = 400_000 },
		func(j *cluster.Job) { j.Request.Exclusive = true },
		func(j *cluster.Job) { j.Request.Types = twoTypes[:1] },
		func(j *cluster.Job) { j.Request.Nodes = map[string]bool{"n1": true, "n2": true} },
		func(j *cluster.Job) { j.Request.Required = []string{"n1"} },
	}
	id := s.Submit(rapid.SampledFrom([]int{1, 1, 1, 2, 4}).Draw(t, "size"), rapid.SliceOfN(rapid.SampledFrom(edits), 0, 2).Draw(t, "edits")...)
	s.allot(id, rapid.SampledFrom(twoTypes).Draw(t, "type"), rapid.Float64Range(0, 1).Draw(t, "share"))
}

func drawEvent(t *rapid.T, s *site, options Options) {
	event := rapid.IntRange(0, 15).Draw(t, "event")
	if event < 5 || len(s.Jobs) == 0 {
		drawJob(t, s)
		return
	}
	anyJob := func() *cluster.Job { return &s.Jobs[rapid.IntRange(0, len(s.Jobs)-1).Draw(t, "job")] }
	switch job := anyJob(); event {
	case 5:
		s.End(job.ID)
	case 6:
		job.Movable = !job.Movable && !job.Request.Interactive
	case 7:
		next := map[cluster.State]cluster.State{cluster.Waiting: cluster.Blocked, cluster.Blocked: cluster.Waiting, cluster.Running: cluster.Stopping}
		if state, ok := next[job.State]; ok {
			job.State = state
		}
	case 8:
		node := &s.Nodes[int(job.ID)%len(s.Nodes)]
		node.Closed = map[string]string{"": "drained"}[node.Closed]
	case 9:
		s.planner, s.Plan.Decisions = newPlanner(t, options, s.advisor), nil
	case 10, 11:
		s.allot(job.ID, rapid.SampledFrom(twoTypes).Draw(t, "type"), rapid.Float64Range(0, 1).Draw(t, "share"))
	case 14:
		s.planner.SetGroups([]Group{{Name: "a", Due: 2}, {Name: "a/x", Parent: "a", Jobs: []cluster.JobID{job.ID, anyJob().ID}}, {Name: "b", Jobs: []cluster.JobID{anyJob().ID}}})
	case 12, 13:
		s.shares = append(s.shares, Share{Job: job.ID, Partner: anyJob().ID, GPUType: "v100", Fraction: 1})
	}
}

func checkNoNewStops(t *rapid.T, s *site, last []cluster.Decision) {
	for _, d := range last {
		if job := s.Job(d.Job); job != nil && job.State == cluster.Running &&
			slices.Equal(job.Placement.Slots, d.Placement.Slots) && !reflect.DeepEqual(s.Decision(d.Job).Placement, job.Placement) {
			t.Fatalf("job %d is stopped within a round", d.Job)
		}
	}
}

// checkNothingIdles looks for a plain job that waits beside an open node that has no job at all.
func checkNothingIdles(t *rapid.T, s *site) {
	if len(s.planner.cycle.reserved) > 0 {
		return
	}
	places := s.where()
	used := strings.Join(places, " ")
	for i, job := range s.Jobs {
		if job.State != cluster.Waiting || places[i] != "" || !reflect.DeepEqual(job.Request, cluster.Request{GPUs: 1}) || s.planner.queue.jobs[i].misses.count > 0 {
			continue
		}
		for _, node := range s.Nodes {
			if node.Closed == "" && !strings.Contains(used, node.Name) {
				t.Fatalf("job %d waits beside idle node %s: %s", job.ID, node.Name, s.Decision(job.ID).Reason)
			}
		}
	}
}

func TestEditsAreSeenByValue(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 1), gpuNode("b", "k80", 1))
	job := s.Job(s.Submit(1, func(j *cluster.Job) {
		j.Request.Nodes, j.Profile.Throughputs = map[string]bool{"a": true}, map[string]float64{"v100": 3, "k80": 1}
	}))
	s.planner.Observe(s.Snapshot)
	for _, step := range []struct {
		name    string
		edit    func()
		changed bool
		want    map[string]float64
	}{
		{"equal maps", func() {
			job.Request.Nodes, job.Profile.Throughputs = maps.Clone(job.Request.Nodes), maps.Clone(job.Profile.Throughputs)
		}, false, map[string]float64{"v100": 3}},
		{"a node allowed in place", func() { job.Request.Nodes["b"] = true }, true, map[string]float64{"v100": 3, "k80": 1}},
		{"a speed changed in place", func() { job.Profile.Throughputs["k80"] = 2 }, true, map[string]float64{"v100": 3, "k80": 2}},
	} {
		step.edit()
		if news := s.planner.Observe(s.Snapshot); news.Changed != step.changed || !maps.Equal(s.planner.Standing(0).Throughputs, step.want) {
			t.Errorf("after %s: %+v, and the speeds %v", step.name, news, s.planner.Standing(0).Throughputs)
		}
	}
}
