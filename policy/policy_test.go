package policy_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

func Example() {
	allocation, err := policy.Solve(context.Background(), policy.Problem{
		Policy: "las",
		GPUs:   map[string]int{"v100": 1, "k80": 1},
		Jobs: []policy.Job{
			{ID: "resnet", Throughputs: map[string]float64{"v100": 40, "k80": 10}},
			{ID: "lstm", Throughputs: map[string]float64{"v100": 12, "k80": 4}},
			{ID: "a3c", Throughputs: map[string]float64{"v100": 100, "k80": 50}},
		},
	})
	if err != nil {
		panic(err)
	}
	for _, entry := range allocation.Entries {
		fmt.Printf("%s v100 %.2f, k80 %.2f\n", entry.Jobs[0], entry.Shares["v100"], entry.Shares["k80"])
	}
	// Output:
	// resnet v100 0.45, k80 0.00
	// lstm v100 0.45, k80 0.09
	// a3c v100 0.09, k80 0.91
}

func parse(t *testing.T, text string) policy.Problem {
	t.Helper()
	p, err := policy.ParseProblem([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// shares are by type, by the ids of an entry joined with "+".
type shares map[string]map[string]float64

func sharesOf(a policy.Allocation) shares {
	all := shares{}
	for _, entry := range a.Entries {
		all[strings.Join(entry.Jobs, "+")] = entry.Shares
	}
	return all
}

func TestShares(t *testing.T) {
	for name, c := range map[string]struct {
		problem string
		want    shares
		missed  []string
	}{
		"no jobs": {problem: `{"policy":"min-cost","gpus":{},"jobs":[]}`, want: shares{}},
		"a type with too few GPUs is not used": {
			problem: `{"policy":"las","gpus":{"a":1,"b":2},"jobs":[{"id":"x","gpus":2,"throughputs":{"a":9,"b":1,"absent":5}}]}`,
			want:    shares{"x": {"b": 1}},
		},
		"more jobs do not raise an account's weight, and an idle account's is lent out": {
			problem: `{"policy":"hierarchical","gpus":{"a":1},
				"accounts":[{"name":"big","weight":3},{"name":"small"},{"name":"idle","weight":9}],
				"jobs":[{"id":"x","account":"big","throughputs":{"a":1}},
					{"id":"y","account":"small","throughputs":{"a":1}},{"id":"z","account":"small","throughputs":{"a":1}}]}`,
			want: shares{"x": {"a": 0.75}, "y": {"a": 0.125}, "z": {"a": 0.125}},
		},
		"an inner account's own jobs are one more child": {
			problem: `{"policy":"hierarchical","gpus":{"a":1},"accounts":[{"name":"team","parent":"lab","weight":3},{"name":"lab","policy":"fifo"}],
				"jobs":[{"id":"x","account":"team","throughputs":{"a":1}},
					{"id":"y","account":"lab","throughputs":{"a":1}},{"id":"z","account":"lab","throughputs":{"a":1}}]}`,
			want: shares{"x": {"a": 0.75}, "y": {"a": 0.25}},
		},
		"a deadline that does not fit is named, and a later one is still met": {
			problem: `{"policy":"min-cost-slo","gpus":{"a":1},"prices":{"a":1},"jobs":[
				{"id":"third","throughputs":{"a":1},"remaining_steps":90,"deadline_seconds":300},
				{"id":"second","throughputs":{"a":1},"remaining_steps":100,"deadline_seconds":200},
				{"id":"first","throughputs":{"a":1},"remaining_steps":70,"deadline_seconds":100}]}`,
			want:   shares{"first": {"a": 0.7}, "third": {"a": 0.3}},
			missed: []string{"second"},
		},
		"a tight deadline takes the fast type, and the rest the cheap one": {
			problem: `{"policy":"min-cost-slo","gpus":{"fast":2,"cheap":2},"prices":{"fast":5,"cheap":1},"jobs":[
				{"id":"tight","throughputs":{"fast":2,"cheap":1},"remaining_steps":200,"deadline_seconds":100},
				{"id":"free","throughputs":{"fast":2,"cheap":1}}]}`,
			want: shares{"tight": {"fast": 1}, "free": {"cheap": 1}},
		},
		"the job with less left runs, but the fast type goes to the job that gains from it": {
			problem: `{"policy":"srpt","gpus":{"fast":1,"slow":1},"jobs":[
				{"id":"long","throughputs":{"fast":4,"slow":1},"remaining_steps":4e6},
				{"id":"keen","throughputs":{"fast":4,"slow":1},"remaining_steps":8000},
				{"id":"short","throughputs":{"fast":1.1,"slow":1},"remaining_steps":1000}]}`,
			want: shares{"keen": {"fast": 1}, "short": {"slow": 1}},
		},
		"in the market, a budget is the product of the fractions from the root": {
			problem: `{"policy":"market","gpus":{"a":1},"accounts":[{"name":"one"},{"name":"two"},{"name":"idle","weight":9}],"jobs":[
				{"id":"x","account":"one","throughputs":{"a":2}},
				{"id":"y","account":"two","weight":3,"throughputs":{"a":1}},{"id":"z","account":"two","throughputs":{"a":7}}]}`,
			want: shares{"x": {"a": 0.5}, "y": {"a": 0.375}, "z": {"a": 0.125}},
		},
		"three jobs of a model share in a cycle": {
			problem: `{"policy":"las","gpus":{"a":1},"pairs":[{"models":["m","m"],"throughputs":{"a":[0.9,0.7]}}],"jobs":[
				{"id":"x","model":"m","throughputs":{"a":1}},{"id":"y","model":"m","throughputs":{"a":1}},{"id":"z","model":"m","throughputs":{"a":1}}]}`,
			want: shares{"x+y": {"a": 1.0 / 3}, "x+z": {"a": 1.0 / 3}, "y+z": {"a": 1.0 / 3}},
		},
		"a job is not its own partner": {
			problem: `{"policy":"las","gpus":{"a":1},"pairs":[{"models":["m","m"],"throughputs":{"a":[0.8,0.8]}}],"jobs":[
				{"id":"x","model":"m","weight":3,"throughputs":{"a":1}},{"id":"y","model":"m","throughputs":{"a":1}}]}`,
			want: shares{"x": {"a": 8.0 / 13}, "x+y": {"a": 5.0 / 13}},
		},
		"agnostic shares give way to a job with one type": {
			problem: `{"policy":"las","agnostic":true,"gpus":{"a":2,"b":2},"jobs":[
				{"id":"picky","throughputs":{"a":1}},{"id":"wide","gpus":2,"throughputs":{"a":1,"b":7}},{"id":"any","throughputs":{"a":3,"b":1}}]}`,
			want: shares{"picky": {"a": 1}, "wide": {"a": 1.0 / 3, "b": 2.0 / 3}, "any": {"a": 1.0 / 3, "b": 2.0 / 3}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := solve(t, parse(t, c.problem))
			if diff := cmp.Diff(c.want, sharesOf(a), cmpopts.EquateApprox(0, 1e-7)) + cmp.Diff(c.missed, a.MissedDeadlines); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAVeryDeepTree(t *testing.T) {
	p := parse(t, `{"policy":"hierarchical","gpus":{"a":1},"accounts":[{"name":"0","weight":3}],
		"jobs":[{"id":"top","throughputs":{"a":1}},{"id":"bottom","account":"20000","throughputs":{"a":1}}]}`)
	for i := range 20_000 {
		p.Accounts = append(p.Accounts, policy.Account{Name: fmt.Sprint(i + 1), Parent: fmt.Sprint(i)})
	}
	if diff := cmp.Diff(shares{"top": {"a": 0.25}, "bottom": {"a": 0.75}}, sharesOf(solve(t, p)), cmpopts.EquateApprox(0, 1e-9)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestJobsOfManyWorthsShareWithPairs(t *testing.T) {
	for _, name := range []string{"fifo", "srpt"} {
		w := newWhole(recipe{Seed: 3, Jobs: 120, Types: 3, Models: 3, Load: 3, Pairs: "models"}.problem(name))
		w.checkOptimal(t, solve(t, w.Problem), result{})
	}
}

// TestLargeProblems is past the size at which the solver starts from samples of samples.
func TestLargeProblems(t *testing.T) {
	for _, name := range []string{"las", "hierarchical", "fifo", "min-cost-slo", "market"} {
		t.Run(name, func(t *testing.T) {
			w := newWhole(recipe{Seed: 2, Jobs: 1200, Types: 3, Load: 2.5, Unusable: 0.1, Accounts: 20, Depth: 3, Queues: true}.problem(name))
			w.options = nil
			a := solve(t, w.Problem)
			w.checkOptimal(t, a, w.evaluate(t, a))
		})
	}
}

func TestPairsOfModelsMakeFewEntries(t *testing.T) {
	p := recipe{Seed: 1, Jobs: 2000, Types: 3, Models: 26, Load: 4, Pairs: "models"}.problem("las")
	if entries := len(solve(t, p).Entries); entries > 4*len(p.Jobs) {
		t.Errorf("%d entries for %d jobs", entries, len(p.Jobs))
	}
}

func TestAnswersRepeat(t *testing.T) {
	forEachPolicy(t, func(t *rapid.T, name string) {
		p := drawRecipe(t, 200).problem(name)
		if first, second := solve(t, p), solve(t, p); !reflect.DeepEqual(first, second) {
			t.Fatalf("two answers differ:\n%s", cmp.Diff(first, second))
		}
	})
}

func TestAnEarlierSolutionChangesNoThroughput(t *testing.T) {
	for _, name := range []string{"las", "ftf", "hierarchical"} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			r := drawRecipe(t, 200)
			w := newWhole(r.problem(name))
			r.Seed += rapid.Uint64Range(0, 1).Draw(t, "unrelated")
			r.Jobs++
			var solver policy.Solver
			var a policy.Allocation
			for _, p := range []policy.Problem{r.problem(name), w.Problem} {
				var err error
				if a, err = solver.Solve(t.Context(), p); err != nil {
					t.Fatal(err)
				}
			}
			got := w.evaluate(t, a).throughput
			for m, want := range w.evaluate(t, solve(t, w.Problem)).throughput {
				if math.Abs(got[m]-want) > 1e-5*w.top[m] {
					t.Fatalf("job %d has throughput %v, but %v from scratch", m, got[m], want)
				}
			}
		}))
	}
}

func TestJobsKeepTheirTypesWhereThereIsAChoice(t *testing.T) {
	// With one model, any job would do as well on any type.
	p := recipe{Seed: 1, Jobs: 80, Types: 3, Models: 1, Load: 4}.problem("ftf")
	var solver policy.Solver
	before, err := solver.Solve(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	slices.Reverse(p.Jobs)
	after, err := solver.Solve(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(sharesOf(before), sharesOf(after), cmpopts.EquateApprox(0, 1e-9)); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
}

// endingContext ends once it has been asked a number of times whether it has.
type endingContext struct {
	context.Context
	asks int
}

func (c *endingContext) Err() error {
	if c.asks--; c.asks < 0 {
		return context.Canceled
	}
	return nil
}

func TestSolveStopsWithItsContext(t *testing.T) {
	for _, name := range policy.Names() {
		for _, pairs := range []string{"", "jobs"} {
			p := recipe{Seed: 1, Jobs: 50, Types: 3, Load: 2, Pairs: pairs}.problem(name)
			if _, err := policy.Solve(&endingContext{t.Context(), 1}, p); !errors.Is(err, context.Canceled) {
				t.Errorf("%s with pairs %q: the error is %v", name, pairs, err)
			}
		}
	}
}
