package policy_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// busyCluster has users of equal weight, each with two to six jobs of one model, who ask for
// one and a half times the GPUs. A model's speeds are like those on H100, L40S and MI325.
func busyCluster(name string, users int, random *rand.Rand) policy.Problem {
	p := policy.Problem{
		Policy: name, GPUs: map[string]int{"a": (2*users + 1) / 3, "b": (4*users + 1) / 3, "c": (2*users + 1) / 3},
		Prices: map[string]float64{"a": 3, "b": 1, "c": 2},
	}
	for user := range users {
		account := fmt.Sprint("u", user)
		speeds := map[string]float64{"a": 1, "b": 0.25 + 0.45*random.Float64(), "c": 0.45 + 0.75*random.Float64()}
		p.Accounts = append(p.Accounts, policy.Account{Name: account})
		for job := range 2 + random.IntN(5) {
			p.Jobs = append(p.Jobs, policy.Job{ID: fmt.Sprint(account, ".", job), Account: account, Throughputs: speeds, RemainingSteps: 36000 * (0.5 + random.Float64())})
		}
	}
	return p
}

// trueSpeed is that of all of a user's jobs when the user reports some speeds.
func trueSpeed(t failer, p policy.Problem, user string, reported map[string]float64) (sum float64) {
	truth := map[string]map[string]float64{}
	p.Jobs = slices.Clone(p.Jobs)
	for i := range p.Jobs {
		if job := &p.Jobs[i]; job.Account == user {
			truth[job.ID], job.Throughputs = job.Throughputs, reported
		}
	}
	for _, entry := range solve(t, p).Entries {
		for gpuType, share := range entry.Shares {
			sum += share * truth[entry.Jobs[0]][gpuType]
		}
	}
	return sum
}

// bestLie returns the most that one user gains by a false speed on each type but the first, as a
// fraction. It tries lies at random, and then ever closer to the best so far.
func bestLie(t failer, p policy.Problem, user string, tries int, random *rand.Rand) float64 {
	speeds := p.Jobs[slices.IndexFunc(p.Jobs, func(j policy.Job) bool { return j.Account == user })].Throughputs
	honest := trueSpeed(t, p, user, speeds)
	best := honest
	for try := range tries {
		lie, spread := maps.Clone(speeds), math.Pow(0.02, float64(try)/float64(tries))
		for _, gpuType := range []string{"b", "c"} {
			lie[gpuType] *= math.Exp(spread * random.NormFloat64())
		}
		if got := trueSpeed(t, p, user, lie); got > best {
			best, speeds = got, lie
		}
	}
	if best == honest {
		return 0
	}
	return best/honest - 1
}

// gainsOn lists what each user of one cluster gains by their best lie.
func gainsOn(t failer, name string, users, seed, tries int) (gains []float64) {
	random := rand.New(rand.NewPCG(uint64(seed), 3))
	p := busyCluster(name, users, random)
	for _, account := range p.Accounts {
		gains = append(gains, bestLie(t, p, account.Name, tries, random))
	}
	return gains
}

// gains lists those of a number of clusters, in rising order.
func gains(t failer, name string, users, clusters, tries int) (gains []float64) {
	for seed := range clusters {
		gains = append(gains, gainsOn(t, name, users, seed, tries)...)
	}
	slices.Sort(gains)
	return gains
}

// The bound holds on most such clusters, but not on all. The next test shows why, and BenchmarkRareGains how often.
func TestLyingGainsLittleInTheMarket(t *testing.T) {
	if most := slices.Max(gains(t, "market", 24, 2, 60)); most > 0.01 {
		t.Errorf("a lie gains %.2f%%", 100*most)
	}
	if gain := slices.Max(gains(t, "hierarchical", 24, 1, 30)); gain < 0.1 {
		t.Errorf("the search is too weak: under hierarchical it gains only %.2f%%", 100*gain)
	}
}

// No competitive equilibrium can bound the gain by the number of users alone. Here 3 of 24 users want the 6 GPUs of type b.
// No job can run full time, so this is a linear Fisher market, which has just one set of prices (Eisenberg and Gale).
func TestOneOfAFewBuyersMovesThePrice(t *testing.T) {
	p := policy.Problem{Policy: "market", GPUs: map[string]int{"a": 42, "b": 6}}
	for user := range 24 {
		account, speeds := fmt.Sprint("u", user), map[string]float64{"a": 1, "b": 0.25}
		if user < 3 {
			speeds["b"] = 1
		}
		p.Accounts = append(p.Accounts, policy.Account{Name: account})
		for job := range 4 {
			p.Jobs = append(p.Jobs, policy.Job{ID: fmt.Sprint(account, ".", job), Account: account, Throughputs: speeds})
		}
	}
	for _, claim := range []float64{1, 0.8} {
		// The user buys both types, so their prices are as the speeds that it claims. All 24 budgets of 1 are spent.
		priceA := 24 / (42 + 6*claim)
		priceB := claim * priceA
		onB := 6*priceB - 2
		want := onB/priceB + (1-onB)/priceA // 2 for the truth, and 2.175 for the lie
		if got := trueSpeed(t, p, "u0", map[string]float64{"a": 1, "b": claim}); math.Abs(got-want) > marketTolerance {
			t.Errorf("with a claim of %v the user's speed is %v, want %v", claim, got, want)
		}
	}
}

func TestTheMarketIsAsFastAsHierarchical(t *testing.T) {
	for seed := range uint64(10) {
		var total [2]float64
		for i, name := range []string{"market", "hierarchical"} {
			w := newWhole(busyCluster(name, 24, rand.New(rand.NewPCG(seed, 3))))
			total[i] = w.evaluate(t, solve(t, w.Problem)).total
		}
		if total[0] < 0.98*total[1] {
			t.Errorf("seed %d: the throughput is %.3f of hierarchical's", seed, total[0]/total[1])
		}
	}
}

// BenchmarkLies gives the table in the manual.
func BenchmarkLies(b *testing.B) {
	for _, name := range policy.Names() {
		for _, users := range []int{4, 24} {
			b.Run(fmt.Sprint(name, "/", users), func(b *testing.B) {
				all := gains(b, name, users, 240/users, 60)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(100*all[len(all)/2], "median-%")
				b.ReportMetric(100*all[len(all)*95/100], "p95-%")
				b.ReportMetric(100*all[len(all)-1], "most-%")
			})
		}
	}
}

// BenchmarkRareGains counts, of 100 clusters with 24 users under market, those on which some lie gains over 1%.
func BenchmarkRareGains(b *testing.B) {
	var clusters, users, most float64
	for seed := range 100 {
		all := gainsOn(b, "market", 24, seed, 60)
		most = max(most, slices.Max(all))
		if over := floats.Count(func(gain float64) bool { return gain > 0.01 }, all); over > 0 {
			clusters, users = clusters+1, users+float64(over)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(clusters, "clusters")
	b.ReportMetric(users, "users")
	b.ReportMetric(100*most, "most-%")
}
