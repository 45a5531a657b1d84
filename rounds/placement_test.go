package rounds

import (
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	gigabyte = 1e9
	gradient = 14 * gigabyte
)

// threeGroups has eight 1-GPU nodes: one alone, two on a cable, five on a switch.
func threeGroups(t *testing.T) *site {
	var nodes []cluster.Node
	for _, name := range strings.Fields("a-lone b1 b2 c1 c2 c3 c4 c5") {
		nodes = append(nodes, gpuNode(name, "v100", 1))
	}
	s := newSite(t, defaults, nodes...)
	s.Switches = []cluster.Switch{
		{Name: "top", Nodes: []string{"a-lone"}, Switches: []string{"cable", "switch"}, Bandwidth: 0.125 * gigabyte},
		{Name: "cable", Nodes: []string{"b1", "b2"}, Bandwidth: 25 * gigabyte},
		{Name: "switch", Nodes: []string{"c1", "c2", "c3", "c4", "c5"}, Bandwidth: 3.125 * gigabyte},
	}
	return s
}

func gang(j *cluster.Job) { j.Request.MaxNodes, j.Profile.GradientBytes = j.Request.GPUs, gradient }

func TestOfTwoGangsOneRunsAndTheOtherHoldsNothing(t *testing.T) {
	s := threeGroups(t)
	s.add(5, 0.8, gang)
	s.add(5, 0.8, gang)
	s.Step()
	if diff := cmp.Diff([]string{"c1:1 c2:1 c3:1 c4:1 c5:1", ""}, s.where()); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
}

func TestGangsLandOnTheirOwnLinks(t *testing.T) {
	s := threeGroups(t)
	allReduce := func(places ...string) (seconds []float64) {
		for _, place := range places {
			at := cluster.Placement{GPUType: "v100"}
			for _, name := range strings.Fields(strings.ReplaceAll(place, ":1", "")) {
				at.Slots = append(at.Slots, cluster.Slot{Node: name, GPUs: 1})
			}
			slots, _ := s.planner.nodes.Locate(at)
			seconds = append(seconds, allReduceSeconds(len(slots), gradient, placement.ReachOf(slots).Bandwidth))
		}
		return seconds
	}
	s.add(2, 1, gang)
	s.add(4, 1, gang)
	s.add(1, 1, gang)
	s.Step()
	if diff := cmp.Diff([]string{"b1:1 b2:1", "c1:1 c2:1 c3:1 c4:1", "a-lone:1"}, s.where()); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
	near := cmpopts.EquateApprox(1e-9, 0)
	if diff := cmp.Diff([]float64{0.56, 6.72, 0}, allReduce(s.where()...), near); diff != "" {
		t.Errorf("seconds per all-reduce (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]float64{112, 168, 0}, allReduce("a-lone b1", "b2 c1 c2 c3", "c4"), near); diff != "" {
		t.Errorf("seconds per all-reduce on the first free nodes (-want +got):\n%s", diff)
	}
}

func TestGangWaitsRatherThanCrossASlowLink(t *testing.T) {
	s := threeGroups(t)
	s.add(4, 0, fixed, spanning(4, 4), runningOn("b1", "c1", "c2", "c3"))
	s.add(3, 1, gang)
	s.add(3, 1, spanning(3, 3)) // says nothing of its gradients
	s.Step()
	if diff := cmp.Diff([]string{"", "a-lone:1 c4:1 c5:1"}, s.where()[1:]); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
}

func TestPlacement(t *testing.T) {
	type request = cluster.Request
	for name, tt := range map[string]struct {
		edit     func(nodes []cluster.Node)
		requests []request
		want     []string
	}{
		"the tightest node":         {nil, []request{{GPUs: 2}}, []string{"c:2"}},
		"largest first":             {nil, []request{{GPUs: 1}, {GPUs: 3}, {GPUs: 2}, {GPUs: 4}}, []string{"b:1", "b:3", "c:2", "a:4"}},
		"one node before two":       {nil, []request{{GPUs: 4, MaxNodes: 2}}, []string{"a:4"}},
		"two nodes if it must":      {nil, []request{{GPUs: 8, MaxNodes: 4}}, []string{"a:4 b:4"}},
		"the nodes asked for":       {nil, []request{{GPUs: 3, MinNodes: 3}}, []string{"a:1 b:1 c:1"}},
		"allowed nodes":             {nil, []request{{GPUs: 1, Nodes: map[string]bool{"b": true}}}, []string{"b:1"}},
		"a required node":           {nil, []request{{GPUs: 2, MinNodes: 2, Required: []string{"b"}}}, []string{"b:1 c:1"}},
		"an allowed type":           {func(n []cluster.Node) { n[1].GPUs["k80"] = 1 }, []request{{GPUs: 1, Types: []string{"k80"}}}, []string{"b:1"}},
		"CPUs":                      {nil, []request{{GPUs: 1, CPUsPerNode: 20, CPUsPerGPU: 20}, {GPUs: 1, CPUsPerGPU: 30}}, []string{"c:1", "a:1"}},
		"memory":                    {func(n []cluster.Node) { n[2].MemoryMB = 100 }, []request{{GPUs: 2, MemoryMBPerGPU: 60}}, []string{"a:2"}},
		"a node to itself":          {nil, []request{{GPUs: 1, Exclusive: true}, {GPUs: 1}}, []string{"c:1", "a:1"}},
		"none beside a foreign job": {func(n []cluster.Node) { n[2].Foreign = true }, []request{{GPUs: 1, Exclusive: true}}, []string{"a:1"}},
		"none on a closed node":     {func(n []cluster.Node) { n[2].Closed = "drained" }, []request{{GPUs: 2}}, []string{"a:2"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults, gpuNode("a", "v100", 4), gpuNode("b", "v100", 4), gpuNode("c", "v100", 2))
			if tt.edit != nil {
				tt.edit(s.Nodes)
			}
			for _, r := range tt.requests {
				s.add(r.GPUs, 1, func(j *cluster.Job) { j.Request = r })
			}
			s.Step()
			if diff := cmp.Diff(tt.want, s.where()); diff != "" {
				t.Errorf("places (-want +got):\n%s", diff)
			}
		})
	}
}

func TestTrees(t *testing.T) {
	leaf := func(name string, nodes ...string) cluster.Switch { return cluster.Switch{Name: name, Nodes: nodes} }
	over := func(name string, switches ...string) cluster.Switch {
		return cluster.Switch{Name: name, Switches: switches}
	}
	leaves := []cluster.Switch{leaf("x", "a", "d", "f"), leaf("y", "b", "e"), leaf("z", "c")}
	for name, tt := range map[string]struct {
		upper []cluster.Switch
		gpus  int
		want  string
	}{
		"the tightest leaf":       {nil, 2, "b:1 e:1"},
		"the fewest leaves":       {nil, 4, "a:1 c:1 d:1 f:1"},
		"the lowest switch":       {[]cluster.Switch{over("top", "mid", "z"), over("mid", "x", "y")}, 4, "a:1 b:1 d:1 f:1"},
		"two spines":              {[]cluster.Switch{over("s1", "x", "y", "z"), over("s2", "x", "y", "z")}, 3, "a:1 d:1 f:1"},
		"a cycle and a stray one": {[]cluster.Switch{over("s1", "s2", "x", "none"), over("s2", "s1", "y")}, 5, "a:1 b:1 d:1 e:1 f:1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults)
			for _, name := range strings.Fields("a b c d e f") {
				s.Nodes = append(s.Nodes, gpuNode(name, "v100", 1))
			}
			s.Switches = slices.Concat(tt.upper, leaves)
			s.add(tt.gpus, 1, spanning(1, tt.gpus))
			s.Step()
			if got := s.where()[0]; got != tt.want {
				t.Errorf("placed on %q, want %q", got, tt.want)
			}
		})
	}
}

func TestSpreadOrWait(t *testing.T) {
	for name, tt := range map[string]struct {
		spread       float64
		first, later string
	}{
		"it loses little, and stays spread": {0.9, "a:2 b:2", "a:2 b:2"},
		"it loses some, and is gathered":    {0.6, "a:2 b:2", "a:4"},
		"it would lose most, and waits":     {0.3, "", "a:4"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults, gpuNode("a", "v100", 4), gpuNode("b", "v100", 4))
			s.advisor.spread = tt.spread
			s.add(4, 1, spanning(1, 2))
			s.add(2, 0, fixed, runningOn("a"))
			s.add(2, 0, fixed, runningOn("b"))
			s.Step()
			first := s.where()[0]
			s.End(2)
			s.Run(3 * round)
			if later := s.where()[0]; first != tt.first || later != tt.later {
				t.Errorf("placed on %q and then %q, want %q and then %q", first, later, tt.first, tt.later)
			}
		})
	}
}

func TestPolicyGetsTheSpeedThatAJobCanGet(t *testing.T) {
	for name, tt := range map[string]struct{ spread, want float64 }{
		"measured":               {0.7, 0.7},
		"from a ring all-reduce": {0, 1 / (1 + 1.5*14.0/7)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults, gpuNode("k1", "k80", 2), gpuNode("k2", "k80", 2), gpuNode("p", "p100", 2), gpuNode("v", "v100", 4))
			s.Switches = []cluster.Switch{{Name: "s", Nodes: []string{"k1", "k2"}, Bandwidth: 7 * gigabyte}}
			s.advisor.spread = tt.spread
			s.add(4, 1, gang)
			s.Look()
			if diff := cmp.Diff(map[string]float64{"v100": 1, "k80": tt.want}, s.planner.Standing(0).Throughputs); diff != "" {
				t.Errorf("throughputs (-want +got):\n%s", diff)
			}
		})
	}
}

func TestJobThatFitsNowhereGetsAReasonAndNoShare(t *testing.T) {
	for want, edit := range map[string]func(*cluster.Job){
		"have the GPUs, CPUs and memory": func(j *cluster.Job) { j.Request.GPUs = 1 << 40; j.Request.MaxNodes = 1 << 40 },
		"no available nodes":             func(j *cluster.Job) { j.Request.CPUsPerNode = 65 },
		"split evenly":                   spanning(2, 2),
		"no GPUs":                        func(j *cluster.Job) { j.Request.GPUs = -1 },
		"any GPU type":                   func(j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"k80": 1} },
		"held by its owner":              func(j *cluster.Job) { j.State, j.Reason = cluster.Blocked, "held by its owner" },
	} {
		t.Run(want, func(t *testing.T) {
			s := newSite(t, defaults, gpuNode("v", "v100", 1))
			s.add(1, 1, edit)
			s.add(1, 0.1)
			s.Run(2 * round)
			target, _ := s.planner.Service(0)
			if d := s.Decision(1); !strings.Contains(d.Reason, want) || s.planner.Standing(0).LeftOut != d.Reason || len(target) > 0 {
				t.Errorf("it is told %q, and has the shares %v", d.Reason, target)
			}
			if got := s.Record(2).Ran; got != 2*round {
				t.Errorf("the other job ran for %v", got)
			}
		})
	}
}

func TestRivalDisplacesOnlyWhatItMust(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 2), gpuNode("b", "v100", 2))
	s.add(1, 0, runningOn("a"))
	s.add(1, 1, runningOn("a"))
	s.add(1, 0.1, runningOn("b"))
	s.add(1, 0.1, runningOn("b"))
	rival := s.add(2, 1)
	for s.Record(rival).Ran == 0 {
		s.Step()
	}
	if diff := cmp.Diff([]string{"a:1", "a:1", "", "", "b:2"}, s.where()); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
}

func TestGangThatDisplacesOthersStaysUnderOneSwitch(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 1), gpuNode("b", "v100", 1), gpuNode("c", "v100", 1), gpuNode("d", "v100", 1))
	s.Switches = []cluster.Switch{{Name: "x", Nodes: []string{"a", "b"}}, {Name: "y", Nodes: []string{"c", "d"}}}
	for i, node := range []string{"a", "c", "b", "d"} { // the two lowest are under different switches
		s.add(1, 0.01*float64(i), runningOn(node))
	}
	gang := s.add(2, 1, spanning(2, 2))
	s.Tick = 10 * round
	for s.Record(gang).Ran == 0 {
		s.Step()
	}
	if got := s.where()[4]; got != "a:1 b:1" {
		t.Errorf("placed on %q", got)
	}
}

func TestCapacityLeavesOutWhatFixedJobsHold(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 4), gpuNode("b", "v100", 4), gpuNode("c", "v100", 4))
	s.add(2, 0, fixed, spanning(2, 2), runningOn("a", "b"))
	s.add(1, 0, fixed, runningOn("c"), func(j *cluster.Job) { j.Request.Exclusive = true })
	s.add(1, 1, runningOn("a"))
	s.Look()
	if got := s.planner.Capacity(); got.GPUs["v100"] != 6 || got.Fixed != 6 {
		t.Errorf("capacity is %+v, want 6 GPUs to share and 6 fixed", got)
	}
}

func TestJobOnAClosedNodeStays(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 2), gpuNode("b", "v100", 1))
	s.Nodes[0].Closed = "draining"
	s.add(1, 0.5, runningOn("a"))
	s.add(1, 0.75)
	s.add(1, 0.75)
	s.Run(100 * round)
	if got := s.Record(1).Ran; got != 100*round {
		t.Errorf("it ran for %v of %v", got, 100*round)
	}
	if diff := cmp.Diff(map[string]int{"v100": 2}, s.planner.Capacity().GPUs); diff != "" {
		t.Errorf("capacity (-want +got):\n%s", diff)
	}
}
