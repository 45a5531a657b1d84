package scheduler

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

var (
	fairPolicies = []string{"las", "ftf", "hierarchical", "market"}
	// university weighs the QOS ten times as much as fair share.
	university = cluster.Multifactor{Age: 1000, FairShare: 10000, QOS: 100000, Total: 111000}
)

// usedAccounts has two accounts of equal shares, each with one user.
func usedAccounts(a, b float64) []cluster.Account {
	return []cluster.Account{
		{Name: "a", Shares: 1, Usage: a}, {Name: "a/alice", Parent: "a", Shares: 1, Usage: a},
		{Name: "b", Shares: 1, Usage: b}, {Name: "b/bob", Parent: "b", Shares: 1, Usage: b},
	}
}

// rivals is a site of one GPU, at which alice has used ten times as much as bob, and each has two jobs.
func rivals(t *testing.T, options Options) (s *site, alice, bob []cluster.JobID) {
	t.Helper()
	s = newSite(t, options, gpuNode("v", "v100", 1))
	s.Accounts, s.Multifactor = usedAccounts(1000, 100), university
	return s, s.submitMany(2, owned("a", "alice")), s.submitMany(2, owned("b", "bob"))
}

// target sums the jobs' shares.
func (s *site) target(ids ...cluster.JobID) (share float64) {
	jobs := s.Explain().Jobs
	for _, id := range ids {
		share += jobs[id-1].Target["v100"]
	}
	return share
}

func TestUsageAndQOSScaleShares(t *testing.T) {
	usage, high := math.Pow(10, 10.0/11), math.Pow(100, 100.0/111)
	for name, tt := range map[string]struct {
		edit func(*site, *Options)
		// want is bob's share over alice's.
		want float64
	}{
		"ten times the usage": {func(*site, *Options) {}, usage},
		"priority: gavel":     {func(_ *site, o *Options) { o.Priority = "gavel" }, 1},
		"weights of 0":        {func(s *site, _ *Options) { s.Multifactor, s.Jobs[0].QOSFactor = cluster.Multifactor{}, 1 }, 1},
		"age alone":           {func(s *site, _ *Options) { s.Multifactor = cluster.Multifactor{Age: 5, Total: 5} }, 1},
		"age as much as fair share": {
			func(s *site, _ *Options) { s.Multifactor = cluster.Multifactor{Age: 5, FairShare: 5, Total: 10} }, math.Sqrt(10),
		},
		"no usage yet": {func(s *site, _ *Options) { s.Accounts = usedAccounts(0, 0) }, 1},
		"the bound":    {func(s *site, _ *Options) { s.Accounts = usedAccounts(1000, 0) }, math.Pow(10/0.5, 10.0/11)},
		"usage that is no number": {
			func(s *site, _ *Options) { s.Accounts = usedAccounts(math.NaN(), math.Inf(1)) }, 1,
		},
		"idle siblings with many shares": {func(s *site, _ *Options) {
			s.Accounts = append(s.Accounts, cluster.Account{Name: "idle", Shares: 1000}, cluster.Account{Name: "a/amy", Parent: "a", Shares: 1000})
		}, usage},
		"a sibling whose only job is held": {func(s *site, _ *Options) {
			s.Accounts = append(s.Accounts, cluster.Account{Name: "a/amy", Parent: "a", Shares: 1000})
			s.Submit(1, owned("a", "amy"), func(j *cluster.Job) { j.State = cluster.Blocked })
		}, usage},
		"a sibling's usage": {func(s *site, _ *Options) { s.Accounts[1].Usage = 0 }, usage},
		"a high QOS":        {func(s *site, _ *Options) { s.Jobs[0].QOSFactor, s.Jobs[1].QOSFactor = 1, 1 }, usage / high},
		"a high QOS for one job of two": {
			func(s *site, _ *Options) { s.Jobs[0].QOSFactor = 1 }, usage * 2 / (high + 1),
		},
		"a QOS that has no weight": {
			func(s *site, _ *Options) { s.Multifactor.QOS, s.Multifactor.Total, s.Jobs[0].QOSFactor = 0, 11000, 1 }, usage,
		},
	} {
		for _, policyName := range fairPolicies {
			t.Run(name+"/"+policyName, func(t *testing.T) {
				options := siteOptions(policyName)
				s, alice, bob := rivals(t, options)
				tt.edit(s, &options)
				if err := s.SetOptions(options); err != nil {
					t.Fatal(err)
				}
				s.Look()
				checkNear(t, "bob's share over alice's", s.target(bob...)/s.target(alice...), tt.want, 1e-6)
			})
		}
	}
}

func TestMoreJobsChangeNoFactor(t *testing.T) {
	for _, policyName := range fairPolicies {
		s, alice, bob := rivals(t, siteOptions(policyName))
		more := s.submitMany(20, owned("a", "alice"))
		if policyName == "hierarchical" || policyName == "market" {
			alice = append(alice, more...)
		}
		s.Look()
		checkNear(t, policyName+": bob's share over alice's", s.target(bob...)/s.target(alice...), math.Pow(10, 10.0/11), 1e-6)
	}
}

func TestFallbackSharesFollowUsage(t *testing.T) {
	s, _, _ := rivals(t, siteOptions("hierarchical"))
	s.Look()
	s.solution, s.solves.Err = solution{}, "it failed"
	shares := s.shares(s.Snapshot)
	checkNear(t, "bob's share over alice's", shares[2].Fraction/shares[0].Fraction, math.Pow(10, 10.0/11), 1e-6)
}

// Usage changes with every tick here. It follows the shares themselves, so any
// swing is the weights' own, and not that of the jobs' turns.
func TestSharesConvergeWithoutSwingsAndWithFewSolves(t *testing.T) {
	const halfLife = 100 * shortRound
	for _, policyName := range fairPolicies {
		t.Run(policyName, func(t *testing.T) {
			s := newSite(t, siteOptions(policyName), gpuNode("v", "v100", 1))
			alice := s.submitMany(2, owned("a", "alice"))
			s.submitMany(2, owned("b", "bob"))
			s.Multifactor = university
			steady := float64(halfLife/s.Tick) / math.Ln2
			usedA, usedB, decay := 5*steady, steady/2, math.Exp2(-s.Tick.Seconds()/halfLife.Seconds())
			var parts []float64
			for range 8 * halfLife / s.Tick {
				s.Accounts = usedAccounts(usedA, usedB)
				s.Step()
				part := s.target(alice...)
				if len(parts) > 0 && part < parts[len(parts)-1]-0.01 || part > 0.51 {
					t.Fatalf("alice's part went from %.3f to %.3f", parts[len(parts)-1], part)
				}
				usedA, usedB, parts = usedA*decay+part, usedB*decay+1-part, append(parts, part)
			}
			if first, last := parts[0], parts[len(parts)-1]; first > 0.12 || last < 0.47 {
				t.Errorf("alice's part was %.2f at first, and %.2f at last", first, last)
			}
			if policyName != "ftf" && s.solves.Count > 40 { // ftf is solved each round anyway
				t.Errorf("%d solves in 800 rounds", s.solves.Count)
			}
		})
	}
}

func TestChangeOfQOSCountsFromTheNextRound(t *testing.T) {
	s, alice, _ := rivals(t, siteOptions("las"))
	s.Run(2 * shortRound)
	s.Jobs[0].QOSFactor = 1
	s.Run(2 * shortRound)
	checkNear(t, "its share over its sibling's", s.target(alice[0])/s.target(alice[1]), math.Pow(100, 100.0/111), 1e-6)
}

func TestWeightIsExplainedFactorByFactor(t *testing.T) {
	for policyName, want := range map[string][]Weighing{
		"las":          {{Base: 3, Usage: 0.55, QOS: 10, Fixed: 1}, {}},
		"ftf":          {{Base: 1, Usage: 0.55, QOS: 10, Fixed: 1}, {}},
		"hierarchical": {{Base: 3, Usage: 1, QOS: 10, Fixed: 1}, {Base: 1, Usage: 0.55, QOS: 5.5, Fixed: 1}},
		"fifo":         {{}, {}},
	} {
		options := siteOptions(policyName)
		options.UserWeights = map[string]float64{"alice": 3}
		s, _, _ := rivals(t, options)
		s.Multifactor, s.Jobs[0].QOSFactor = cluster.Multifactor{FairShare: 1, QOS: 1, Total: 2}, 1
		s.Look()
		explained := s.Explain()
		if diff := cmp.Diff(want, []Weighing{explained.Jobs[0].Weighing, explained.Accounts["a"]}, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
			t.Errorf("%s, the job and its account (-want +got):\n%s", policyName, diff)
		}
	}
}
