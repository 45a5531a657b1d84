package policy_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

// TestKnownOptima solves problems whose answers were found by other solvers.
func TestKnownOptima(t *testing.T) {
	paths, err := filepath.Glob("testdata/cases/*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var known struct {
				Expect struct {
					Objective   float64
					Throughputs map[string]float64 `json:"job_throughputs"`
				}
			}
			if err := json.Unmarshal(data, &known); err != nil {
				t.Fatal(err)
			}
			p, err := policy.ParseProblem(data)
			if err != nil {
				t.Fatal(err)
			}

			w, a := newWhole(p), solve(t, p)
			r := w.evaluate(t, a)
			if got, want := w.objective(r), known.Expect.Objective; math.Abs(got-want) > 1e-5*want || a.MissedDeadlines != nil {
				t.Errorf("the objective is %v, want %v; missed deadlines: %v", got, want, a.MissedDeadlines)
			}
			for id, want := range known.Expect.Throughputs {
				if m := w.index[id]; math.Abs(r.throughput[m]-want) > 1e-5*w.top[m] {
					t.Errorf("%s has throughput %v, want %v", id, r.throughput[m], want)
				}
			}
		})
	}
}
