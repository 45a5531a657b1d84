package policy_test

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/policy"
)

func TestThePaperLeavesSlackThatWaterFillingHandsOut(t *testing.T) {
	speeds := map[string]float64{"v100": 1}
	// The small job holds the lowest level at 1, which the large one reaches with a quarter of its time.
	problem := policy.Problem{Policy: "las", GPUs: map[string]int{"v100": 8}, Jobs: []policy.Job{
		{ID: "small", Throughputs: speeds}, {ID: "large", GPUs: 4, Throughputs: speeds},
	}}
	got, err := new(policy.Solver).SolveAsPaper(t.Context(), problem)
	if err != nil {
		t.Fatal(err)
	}
	if small := got.Entries[0].Shares["v100"]; !(math.Abs(small-1) <= 1e-6) {
		t.Errorf("the small job's share is %v, want 1", small)
	}
	if large := got.Entries[1].Shares["v100"]; large < 0.26 || large > 0.99 {
		t.Errorf("the large job's share is %v, want it strictly between 1/4 and 1", large)
	}
}

func TestThePaperKeepsOtherAnswers(t *testing.T) {
	jobs := []policy.Job{
		{ID: "a", Throughputs: map[string]float64{"v100": 4, "k80": 1}},
		{ID: "b", Throughputs: map[string]float64{"v100": 3, "k80": 1}},
		{ID: "c", Throughputs: map[string]float64{"v100": 2, "k80": 1}},
	}
	for name, problem := range map[string]policy.Problem{
		"a full cluster has no slack": {Policy: "las", GPUs: map[string]int{"v100": 1, "k80": 1}, Jobs: jobs},
		"another policy":              {Policy: "fifo", GPUs: map[string]int{"v100": 2, "k80": 8}, Jobs: jobs},
	} {
		t.Run(name, func(t *testing.T) {
			want, wantErr := policy.Solve(t.Context(), problem)
			got, err := new(policy.Solver).SolveAsPaper(t.Context(), problem)
			if diff := cmp.Diff(want, got); diff != "" || err != nil || wantErr != nil {
				t.Errorf("%v, %v\n%s", wantErr, err, diff)
			}
		})
	}
}
