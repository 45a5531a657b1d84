package policy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

const goodProblem = `{"policy":"las","gpus":{"a":2},"prices":{"a":1},"accounts":[{"name":"lab"},{"name":"team"}],
"jobs":[{"id":"x","model":"m","throughputs":{"a":1}},{"id":"y","model":"m","throughputs":{"a":2}}],
"pairs":[{"jobs":["x","y"],"throughputs":{"a":[0.5,1.5]}}]}`

// badInputs replace a part of goodProblem.
var badInputs = []struct{ name, old, new, want string }{
	{"empty file", goodProblem, " ", "the file is empty"},
	{"cut short", `}}]}`, `}}`, "ends in the middle"},
	{"not JSON", `"pairs":`, `pairs:`, "line 3: not valid JSON"},
	{"two problems", `}}]}`, `}}]}{}`, "line 3: there is more"},
	{"a list", goodProblem, "[]", "expected an object, found a JSON array"},
	{"no jobs", goodProblem, `{"policy":"las"}`, "jobs is missing"},
	{"unknown policy", `"las"`, `"fair"`, `policy "fair" is unknown; choose one of elastic, fifo, ftf,`},
	{"unknown key", `"prices"`, `"price"`, `unknown key "price"`},
	{"unknown key of a job", `"id":"y"`, `"wieght":2,"id":"y"`, `job "y": unknown key "wieght"`},
	{"unknown key of an account", `"name":"lab"`, `"name":"lab","share":2`, `account "lab": unknown key "share"`},
	{"repeated key", `{"a":2}}]`, `{"a":2,"a":3}}]`, `line 2: key "a" is repeated`},
	{"negative count", `"gpus":{"a":2}`, `"gpus":{"a":-2}`, "gpus.a is -2"},
	{"fractional count", `"gpus":{"a":2}`, `"gpus":{"a":2.5}`, "gpus: expected a whole number, found 2.5"},
	{"negative price", `"prices":{"a":1}`, `"prices":{"a":-1}`, "prices.a is -1; it must not be negative"},
	{"missing price", `"las","gpus":{"a":2}`, `"min-cost","gpus":{"a":2,"b":1}`, "prices.b is missing"},
	{"missing id", `"id":"y",`, ``, "id is missing in jobs[1]"},
	{"duplicate id", `"id":"y"`, `"id":"x"`, `job "x": duplicate id`},
	{"negative size", `"id":"y"`, `"id":"y","gpus":-1`, `job "y": gpus is -1`},
	{"zero weight", `"id":"y"`, `"id":"y","weight":0`, `job "y": weight is 0`},
	{"negative slice", `"id":"y"`, `"id":"y","slice":-1`, `job "y": slice is -1`},
	{"NaN", `"id":"y"`, `"id":"y","weight":NaN`, `job "y": weight: expected a finite number, found NaN or Infinity`},
	{"minus infinity", `"id":"y"`, `"id":"y","weight":-Infinity`, `job "y": weight: expected a finite number, found NaN or Infinity`},
	{"NaN in a name too", `"id":"y"`, `"id":"\"NaN\\","weight":NaN`, `job "\"NaN\\": weight: expected a finite number`},
	{"cut short in a string", goodProblem, `{"policy":"NaN\`, "ends in the middle"},
	{"huge number", `"id":"y"`, `"id":"y","elapsed_seconds":1e300`, `job "y": elapsed_seconds is 1e+300`},
	{"quoted number", `{"a":2}}]`, `{"a":"2"}}]`, `job "y": throughputs: expected a finite number, found a JSON string`},
	{"negative throughput elsewhere", `{"a":2}}]`, `{"a":2,"b":-1}}]`, `job "y": throughputs.b is -1`},
	{"no usable type", `{"a":2}}]`, `{"b":2}}]`, `job "y": it fits nowhere: it has no throughput on any of the cluster's GPU types ["a"]`},
	{"too wide", `"id":"y"`, `"id":"y","gpus":4`, `job "y": it fits nowhere: no type that it can run on has 4 GPUs`},
	{"missing steps", `"las"`, `"sjf"`, `job "x": remaining_steps is missing`},
	{"duplicate account", `"name":"team"`, `"name":"lab"`, `account "lab": duplicate name`},
	{"unknown parent", `"name":"team"`, `"name":"team","parent":"dept"`, `account "team": parent "dept" is not among`},
	{"unknown account policy", `"name":"team"`, `"name":"team","policy":"lifo"`, `account "team": policy "lifo" is unknown`},
	{"missing steps in an ftf account", goodProblem,
		`{"policy":"hierarchical","gpus":{"a":1},"accounts":[{"name":"lab","policy":"ftf"}],"jobs":[{"id":"x","account":"lab","throughputs":{"a":1}}]}`,
		`job "x": remaining_steps is missing or 0, and the policy ftf of account "lab" needs it`},
	{"cycle", `"lab"},{"name":"team"`, `"lab","parent":"team"},{"name":"team","parent":"lab"`, `cycle: "lab -> team -> lab"`},
	{"below a cycle", `"lab"},{"name":"team"`, `"lab","parent":"team"},{"name":"team","parent":"team"`, `cycle: "team -> team"`},
	{"pair of an unknown job", `["x","y"]`, `["x","z"]`, `pairs[0] "x+z": job "z" is not among the jobs`},
	{"pair of one job", `["x","y"]`, `["x","x"]`, "cannot share with itself"},
	{"pair of three", `["x","y"]`, `["x","y","x"]`, "either two jobs or two models"},
	{"pair of two sizes", `"id":"y"`, `"id":"y","gpus":2`, "differ in size"},
	{"pair with one speed", `[0.5,1.5]`, `[0.5]`, "pairs[0]: throughputs.a must list two numbers"},
	{"pair with a negative speed", `[0.5,1.5]`, `[0.5,-1]`, `"x+y": throughputs.a is -1`},
	{"duplicate pair", `"pairs":[`, `"pairs":[{"jobs":["y","x"]},`, `pairs[1] "x+y": duplicate pair`},
	{"pair of jobs and of their models", `"pairs":[`, `"pairs":[{"models":["m","m"]},`, "one for the jobs' models too"},
}

func TestBadInput(t *testing.T) {
	solve(t, parse(t, goodProblem))
	for _, c := range badInputs {
		t.Run(c.name, func(t *testing.T) {
			p, err := policy.ParseProblem([]byte(strings.Replace(goodProblem, c.old, c.new, 1)))
			if err == nil {
				_, err = policy.Solve(t.Context(), p)
			}
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("the error is %v, want %s", err, c.want)
			}
		})
	}
}

func TestAllBadJobsAreNamedAtOnce(t *testing.T) {
	speeds := map[string]float64{"a": 1}
	p := policy.Problem{Policy: "hierarchical", GPUs: map[string]int{"a": 1}, Jobs: []policy.Job{
		{ID: "nan", Throughputs: map[string]float64{"a": math.NaN()}},
		{ID: "good", Throughputs: speeds},
		{ID: "inf", Throughputs: speeds, Weight: math.Inf(1)},
		{ID: "stray", Throughputs: speeds, Account: "lab"},
	}}
	_, err := policy.Solve(t.Context(), p)
	got, _ := errors.AsType[policy.JobErrors](err)
	want := policy.JobErrors{
		{ID: "nan", Reason: "throughputs.a is NaN; it must be a finite number from 1e-30 to 1e+30"},
		{ID: "inf", Reason: "weight is +Inf; it must be a finite number from 1e-30 to 1e+30"},
		{ID: "stray", Reason: `account "lab" is not among the accounts`},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSizeLimits(t *testing.T) {
	types := map[string]int{}
	for i := range 257 {
		types[fmt.Sprint(i)] = 1
	}
	_, err := policy.Solve(t.Context(), policy.Problem{Policy: "las", GPUs: types})
	if want := "the problem has 257 GPU types; the limit is 256"; err == nil || err.Error() != want {
		t.Errorf("the error is %v, want %s", err, want)
	}
	_, err = policy.ParseProblem([]byte(`{"jobs":[` + strings.Repeat("{},", 1_000_000) + `{}]}`))
	if want := "the problem has 1000001 jobs; the limit is 1000000"; err == nil || err.Error() != want {
		t.Errorf("the error is %v, want %s", err, want)
	}
}

// FuzzProblem checks that whatever is accepted gets a feasible answer that can be printed.
func FuzzProblem(f *testing.F) {
	for _, c := range badInputs {
		f.Add([]byte(strings.Replace(goodProblem, c.old, c.new, 1)))
	}
	for _, name := range policy.Names() {
		data, err := json.Marshal(recipe{Jobs: 4, Types: 2, Load: 2, Round: true, Pairs: "jobs", Accounts: 2, Depth: 2}.problem(name))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := policy.ParseProblem(data)
		if err != nil {
			return
		}
		a, err := policy.Solve(t.Context(), p)
		if err != nil && strings.HasPrefix(err.Error(), "solving") {
			t.Fatal(err)
		}
		if err != nil || len(p.Jobs) == 0 {
			return
		}
		newWhole(p).evaluate(t, a)
		if _, err := json.Marshal(a); err != nil {
			t.Fatal(err)
		}
	})
}
