package scheduler

import (
	"fmt"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

func inTier(tier int, nodes ...string) func(*cluster.Job) {
	return func(j *cluster.Job) {
		j.Rank.Tier, j.Profile.Share = tier, true
		if len(nodes) > 0 {
			j.Request.Nodes = map[string]bool{nodes[0]: true}
		}
	}
}

func (s *site) targetGPUs(ids []cluster.JobID) (gpus float64) {
	jobs := s.Explain().Jobs
	for _, id := range ids {
		for _, share := range jobs[id-1].Target {
			gpus += share
		}
	}
	return gpus
}

func TestALowerTierSharesWhatTheHigherLeaves(t *testing.T) {
	for _, name := range []string{"las", "ftf", "hierarchical"} {
		for _, c := range []struct {
			jobs      int
			nodes     []string
			high, low float64
		}{{jobs: 3, high: 3, low: 1}, {jobs: 8, high: 4}, {jobs: 8, nodes: []string{"a"}, high: 2, low: 2}} {
			t.Run(fmt.Sprint(name, c.jobs, c.nodes), func(t *testing.T) {
				s := newSite(t, siteOptions(name), gpuNode("a", "v100", 2), gpuNode("b", "v100", 2))
				low, high := s.submitMany(4, inTier(1)), s.submitMany(c.jobs, inTier(10, c.nodes...))
				const rounds = 200
				s.Run(rounds * shortRound)
				checkNear(t, "the higher tier's share", s.targetGPUs(high), c.high, 0.01)
				checkNear(t, "the higher tier's GPUs", s.ran(high...)/(rounds*shortRound).Seconds(), c.high, 0.01)
				checkNear(t, "the lower tier's share, plus 1", s.targetGPUs(low)+1, c.low+1, 0.01)
				for _, id := range low {
					checkNear(t, "a lower job's GPUs, plus 1", s.ran(id)/(rounds*shortRound).Seconds()+1, c.low/4+1, 0.05)
				}
			})
		}
	}
}

func TestEveryPolicySolvesTierByTier(t *testing.T) {
	for _, name := range policy.Names() {
		options := siteOptions(name)
		options.Pairs = true
		s := newSite(t, options, gpuNode("a", "v100", 1), gpuNode("b", "k80", 2))
		s.Nodes[0].Shards, s.Nodes[1].Shards = map[string]int{"v100": 2}, map[string]int{"k80": 2}
		s.submitMany(3, inTier(1), speedup(2))
		high := s.submitMany(1, inTier(2, "a"), speedup(2))
		s.Run(5 * shortRound)
		if e := s.Explain(); e.Solve.Failures > 0 || len(e.Warnings) > 0 || s.ran(high...) < (5*shortRound).Seconds() {
			t.Errorf("%s: the higher tier ran %v s; solves: %+v; warnings: %q", name, s.ran(high...), e.Solve, e.Warnings)
		}
	}
}
