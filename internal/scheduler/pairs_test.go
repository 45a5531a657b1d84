package scheduler

import (
	"fmt"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
)

func TestPairClassesAreBounded(t *testing.T) {
	options := DefaultOptions()
	options.Pairs = true
	s, classes := newSite(t, options), 0
	for i := range 2 * maxPairClasses {
		profile := cluster.Profile{Model: fmt.Sprint(i), Share: true, Throughputs: map[string]float64{"v100": 1}}
		if s.pairs.admit(&cluster.Job{Request: cluster.Request{GPUs: 1}, Profile: profile}) != "" {
			classes++
		}
	}
	if classes != maxPairClasses {
		t.Errorf("got %d classes", classes)
	}
}

func TestOnlyAvailableNodesOfferPairs(t *testing.T) {
	options := siteOptions("las")
	options.Pairs = true
	light := estimator.Key{Model: "light", GPUs: 1}
	options.Throughputs.SetAlone(light, "v100", 10)
	options.Throughputs.SetPair(light, light, "v100", [2]float64{9, 9})
	for name, tt := range map[string]struct {
		closed   string
		keptFree map[string]string
		want     int
	}{
		"available":                  {want: 1},
		"drained":                    {closed: "drained"},
		"cleared for an outside job": {keptFree: map[string]string{"sharded": "kept free for job 9"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, options, gpuNode("plain", "v100", 1), gpuNode("sharded", "v100", 1))
			s.Nodes[1].Shards, s.Nodes[1].Closed = map[string]int{"v100": 2}, tt.closed
			s.keptFree = tt.keptFree
			s.submitMany(4, func(j *cluster.Job) { j.Profile.Model, j.Profile.Share = "light", true })
			s.Look()
			if got := s.Problem().Pairs; len(got) != tt.want {
				t.Errorf("the policy is offered %v, want %d pairs", got, tt.want)
			}
		})
	}
}
