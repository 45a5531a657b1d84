package scheduler

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

func twoAccounts() []cluster.Account {
	return []cluster.Account{
		{Name: "a", Shares: 3}, {Name: "a/alice", Parent: "a", Shares: 1}, {Name: "a/amy", Parent: "a", Shares: 0},
		{Name: "b", Shares: 1}, {Name: "b/bob", Parent: "b", Shares: 1}, {Name: "b/bea", Parent: "b", Shares: 1},
		{Name: "idle", Shares: 100},
	}
}

func TestAccountsShareByWeightWhateverTheirJobCounts(t *testing.T) {
	s := newSite(t, siteOptions("hierarchical"), gpuNode("v", "v100", 4))
	s.Accounts = twoAccounts()
	a, b := s.submitMany(4, owned("a", "alice")), s.submitMany(12, owned("b", "bob"))
	s.Run(30 * shortRound)
	ranA, ranB := s.ran(a...), s.ran(b...)
	checkNear(t, "the ratio of service", ranA/ranB, 3, 0.1)

	s.Accounts[3].Shares = 9
	s.Run(30 * shortRound)
	checkNear(t, "the ratio after a change of shares", (s.ran(b...)-ranB)/(s.ran(a...)-ranA), 3, 0.1)
}

func TestAccountsShareByWeightWhenNoJobCanBeStopped(t *testing.T) {
	for _, queued := range [][2]int{{8, 8}, {8, 60}, {60, 4}} {
		s := newSite(t, siteOptions("hierarchical"), gpuNode("v", "v100", 8))
		s.Accounts = twoAccounts()
		var ids [2][]cluster.JobID
		for range 300 {
			for i, owner := range []func(*cluster.Job){owned("a", "alice"), owned("b", "bob")} {
				for len(ids[i]) < queued[i] || s.Job(ids[i][len(ids[i])-queued[i]]) == nil {
					id := s.Submit(1, owner, fixed)
					s.Record(id).Length, ids[i] = time.Duration(10+id%7)*s.Tick, append(ids[i], id)
				}
			}
			s.Step()
		}
		checkNear(t, "the ratio of service", s.ran(ids[0]...)/s.ran(ids[1]...), 3, 0.1)
	}
}

func TestShortJobsGainTheirAccountNothing(t *testing.T) {
	s := newSite(t, siteOptions("hierarchical"), gpuNode("v", "v100", 4))
	s.Accounts = twoAccounts()
	a := s.submitMany(6, owned("a", "alice"))
	var b []cluster.JobID
	for range 200 {
		for len(s.Jobs) < len(a)+3 {
			b = append(b, s.Submit(1, owned("b", "bob")))
			s.Record(b[len(b)-1]).Length = 2 * shortRound
		}
		s.Step()
	}
	checkNear(t, "the ratio of service", s.ran(a...)/s.ran(b...), 3, 0.1)
}

func TestLargeJobOfASmallAccountGetsItsShare(t *testing.T) {
	s := newSite(t, siteOptions("hierarchical"), gpuNode("v", "v100", 8))
	s.Accounts = twoAccounts()
	a, b := s.submitMany(10, owned("a", "alice")), s.Submit(8, owned("b", "bob"))
	s.Tick = shortRound
	s.Run(1500 * shortRound)
	checkNear(t, "the ratio of service", s.ran(a...)/(8*s.ran(b)), 3, 0.05)
}

func TestFixedJobsCountAgainstTheirOwner(t *testing.T) {
	for _, name := range []string{"las", "hierarchical"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, siteOptions(name), gpuNode("v", "v100", 6))
			alice := []cluster.JobID{s.Submit(2, owned("a", "alice"), fixed)}
			s.Step()
			alice = append(alice, s.submitMany(3, owned("a", "alice"))...)
			bob := s.submitMany(4, owned("b", "bob"))
			s.Run(100 * shortRound)
			checkNear(t, "the ratio of GPU time", (s.ran(alice...)+s.ran(alice[0]))/s.ran(bob...), 1, 0.1)
		})
	}
}

func TestTreeOfAccounts(t *testing.T) {
	for name, tt := range map[string]struct {
		edit   func(*Options, *cluster.Snapshot)
		want   []policy.Account
		leaves []string
	}{
		"Slurm's tree, less what has no jobs": {
			func(*Options, *cluster.Snapshot) {},
			[]policy.Account{
				{Name: "a", Weight: 3}, {Name: "a/amy", Parent: "a", Weight: leastWeight},
				{Name: "b", Weight: 1}, {Name: "b/bob", Parent: "b", Weight: 1}, {Name: "b/bea", Parent: "b", Weight: 1},
			},
			[]string{"a/amy", "b/bob", "b/bea"},
		},
		"the config's weights, and one queue for a FIFO account": {
			func(o *Options, _ *cluster.Snapshot) {
				o.AccountWeights, o.AccountPolicies = map[string]float64{"a/amy": 2, "b": 7}, map[string]string{"b": "fifo"}
			},
			[]policy.Account{{Name: "a", Weight: 3}, {Name: "a/amy", Parent: "a", Weight: 2}, {Name: "b", Weight: 7, Policy: "fifo"}},
			[]string{"a/amy", "b", "b"},
		},
		"one set of jobs for an ftf account": {
			func(o *Options, _ *cluster.Snapshot) {
				o.AccountPolicies = map[string]string{"a": "fairness", "b": "ftf"}
			},
			[]policy.Account{{Name: "a", Weight: 3}, {Name: "a/amy", Parent: "a", Weight: leastWeight}, {Name: "b", Weight: 1, Policy: "ftf"}},
			[]string{"a/amy", "b", "b"},
		},
		"a leaf for each user where there is no tree": {
			func(o *Options, s *cluster.Snapshot) {
				o.UserWeights, s.Accounts = map[string]float64{"bob": 2}, nil
				s.Jobs[0].Account, s.Jobs[1].Account = "", ""
				s.Jobs[2].User = "bob"
			},
			[]policy.Account{{Name: "/amy", Weight: 1}, {Name: "/bob", Weight: 2}},
			[]string{"/amy", "/bob", "/bob"},
		},
		"a cycle, and a job in an inner account": {
			func(_ *Options, s *cluster.Snapshot) { s.Accounts[0].Parent, s.Jobs[1].Account = "a", "b" },
			[]policy.Account{
				{Name: "a/amy", Weight: leastWeight},
				{Name: "b", Weight: 1}, {Name: "b/bob", Parent: "b", Weight: 1}, {Name: "b/bea", Parent: "b", Weight: 1},
			},
			[]string{"a/amy", "b/bob", "b/bea"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			options := siteOptions("hierarchical")
			s := newSite(t, options, gpuNode("v", "v100", 1))
			s.Accounts = twoAccounts()
			s.Submit(1, owned("a", "amy"))
			s.Submit(1, owned("b", "bob"))
			s.Submit(1, owned("b", "bea"))
			tt.edit(&options, &s.Snapshot)
			if err := s.SetOptions(options); err != nil {
				t.Fatal(err)
			}
			s.Look()
			var leaves []string
			for _, job := range s.Problem().Jobs {
				leaves = append(leaves, job.Account)
			}
			if diff := cmp.Diff(tt.want, s.Problem().Accounts) + cmp.Diff(tt.leaves, leaves) + s.Explain().Solve.Err; diff != "" {
				t.Errorf("accounts and leaves (-want +got):\n%s", diff)
			}
		})
	}
}
