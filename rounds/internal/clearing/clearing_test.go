package clearing

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

type gpus = map[string]int

func waiting(label string, needs ...cluster.Need) cluster.OutsideJob {
	return cluster.OutsideJob{ID: cluster.JobID(label[0]), Label: label, LeftToSlurm: "it is heterogeneous", Needs: needs}
}

func running(node string, timeLeft time.Duration) cluster.OutsideJob {
	at := cluster.Placement{GPUType: "v100", Slots: []cluster.Slot{{Node: node, GPUs: 1}}}
	return cluster.OutsideJob{State: cluster.Running, Placement: at, TimeLeft: timeLeft}
}

// keptFor returns the nodes that are kept free once the jobs have waited. An
// outside job holds one GPU on each V100 node.
func keptFor(jobs ...cluster.OutsideJob) map[string]string {
	tick := Tick{Round: time.Minute, Snapshot: cluster.Snapshot{Time: time.Unix(1e9, 0), Outside: jobs, Nodes: []cluster.Node{
		{Name: "down", GPUs: gpus{"k80": 16}, Closed: "drained"},
		{Name: "k2", GPUs: gpus{"k80": 2}},
		{Name: "k8", GPUs: gpus{"k80": 8}},
		{Name: "v1", GPUs: gpus{"v100": 3}, OutsideGPUs: gpus{"v100": 1}},
		{Name: "v2", GPUs: gpus{"v100": 3}, OutsideGPUs: gpus{"v100": 1}},
	}}}
	var c Clearer
	c.Observe(tick)
	tick.Snapshot.Time = tick.Snapshot.Time.Add(waitRounds * tick.Round)
	c.Observe(tick)
	return c.KeptFree()
}

func TestWhichNodesAreKeptFree(t *testing.T) {
	one, v100s := cluster.Need{GPUs: gpus{"": 1}}, cluster.Need{GPUs: gpus{"v100": 4}}
	for name, c := range map[string]struct {
		jobs []cluster.OutsideJob
		want string
	}{
		"the largest with nothing fixed": {[]cluster.OutsideJob{waiting("a", one)}, "k8"},
		"one for each component":         {[]cluster.OutsideJob{waiting("a", one, one)}, "k2 k8"},
		"as many as it asks for":         {[]cluster.OutsideJob{waiting("a", cluster.Need{GPUs: gpus{"": 3}, MinNodes: 3})}, "k2 k8 v1"},
		"of each type that it names":     {[]cluster.OutsideJob{waiting("a", cluster.Need{GPUs: gpus{"k80": 9, "v100": 1}})}, "k2 k8 v1"},
		"only those allowed":             {[]cluster.OutsideJob{waiting("a", cluster.Need{GPUs: one.GPUs, Nodes: map[string]bool{"v2": true}})}, "v2"},
		"those required":                 {[]cluster.OutsideJob{waiting("a", cluster.Need{GPUs: one.GPUs, Required: []string{"k2"}})}, "k2"},
		"the first to be free":           {[]cluster.OutsideJob{waiting("a", v100s), running("v1", 0), running("v2", time.Hour)}, "v2"},
		"none if there are too few":      {[]cluster.OutsideJob{waiting("a", cluster.Need{GPUs: gpus{"k80": 11}})}, ""},
		"for the next job in that case":  {[]cluster.OutsideJob{waiting("a", v100s, v100s, v100s), waiting("b", one)}, "k8"},
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(keptFor(c.jobs...))), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTierGoesBeforePriorityAndPriorityBeforeAge(t *testing.T) {
	need := cluster.Need{GPUs: gpus{"": 1}}
	old, urgent, owner := waiting("old", need), waiting("urgent", need), waiting("tiered", need)
	urgent.Priority, owner.Tier = 1000, 10
	for want, jobs := range map[string][]cluster.OutsideJob{
		"old": {old, waiting("new", need)}, "urgent": {old, urgent}, "tiered": {old, urgent, owner},
	} {
		if got := keptFor(jobs...)["k8"]; !strings.HasPrefix(got, "kept free for job "+want+",") {
			t.Errorf("the node is %q, want it for %s", got, want)
		}
	}
}
