package policy_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

var (
	problems  = flag.Int("problems", 1000, "how many problems TestNearlyEqualSpeeds solves")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first of them")
)

// closeRecipe draws a small problem with nearly equal speeds, more often than not with pairs.
func closeRecipe(seed uint64) recipe {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 2))}
	return recipe{
		Seed: seed, Jobs: 2 + g.IntN(pick(g, 4, 10, 20)), Types: pick(g, 2, 3, 4, 5, 8), Models: pick(g, 0, 0, 1, 3),
		Load: pick(g, 0.3, 0.5, 1, 1.3, 2, 5), Unusable: pick(g, 0, 0, 0.2), Round: g.IntN(4) == 0, Uniform: g.IntN(2) == 0,
		Close: pick(g, 1e-2, 3e-3, 1e-3, 1e-4, 1e-6, 1e-8, 3e-9), Tiers: pick(g, 1, 1, 2, 3),
		Pairs: pick(g, "", "jobs", "jobs", "models"), Accounts: g.IntN(4), Depth: 1 + g.IntN(2), Queues: g.IntN(2) == 0,
	}
}

// TestNearlyEqualSpeeds is where rounding does most harm: a hair of speed can be worth a whole GPU.
func TestNearlyEqualSpeeds(t *testing.T) {
	names := sharePolicies()
	for i := range uint64(*problems) {
		seed := *firstSeed + i
		name := names[seed%uint64(len(names))]
		t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
			checkClose(t, closeRecipe(seed).problem(name))
		})
	}
}

// These are the problems on which long runs have found a fault, in a policy or in HiGHS as the oracle.
func TestHardSeeds(t *testing.T) {
	for name, seeds := range map[string][]uint64{
		"fifo":         {1177},
		"ftf":          {30196},
		"hierarchical": {17668, 70831, 73295, 84394},
		"las":          {94888},
		"makespan":     {31893, 108387, 117583, 125503},
		"market":       {280120},
		"min-cost-slo": {7708, 20633, 22327, 55503, 73807, 78284, 93013},
		"sjf":          {40335},
	} {
		for _, seed := range seeds {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) { checkClose(t, closeRecipe(seed).problem(name)) })
		}
	}
}

// checkClose gives the last word to the precise solver. On such problems HiGHS may
// find no answer, or call one optimal that breaks its rows.
func checkClose(t *testing.T, p policy.Problem) {
	w, a := newWhole(p), solve(t, p)
	w.grain = 1e-7
	if !passes(func(t failer) { w.checkAnswer(t, a) }) {
		w.precise = true
		w.checkAnswer(t, a)
	}
}

// quitter ends its goroutine at a failure.
type quitter struct{}

func (quitter) Fatalf(string, ...any) { runtime.Goexit() }

func passes(check func(failer)) (passed bool) {
	var done sync.WaitGroup
	done.Go(func() {
		check(quitter{})
		passed = true
	})
	done.Wait()
	return passed
}

func TestCloseCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/close/*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	objectives := map[string]float64{"pairs-starved-hierarchical.json": 3.3111}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			p := parse(t, string(data))
			checkClose(t, p)
			if want, ok := objectives[filepath.Base(path)]; ok {
				if got := solve(t, p).Objective; math.Abs(got-want) > 1e-4 {
					t.Errorf("the objective is %v, want %v", got, want)
				}
			}
		})
	}
}

func TestManyTypesTakeFewerJobs(t *testing.T) {
	_, err := policy.Solve(t.Context(), recipe{Seed: 1, Jobs: 500, Types: 256, Load: 1}.problem("las"))
	if want := "the problem has 500 jobs; with 256 GPU types the limit is 119"; err == nil || err.Error() != want {
		t.Errorf("the error is %v, want %q", err, want)
	}
}
