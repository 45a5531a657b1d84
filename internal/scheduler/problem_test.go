package scheduler

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

func TestProblem(t *testing.T) {
	options := siteOptions("min-cost-slo")
	options.Prices, options.UserWeights = map[string]float64{"v100": 3}, map[string]float64{"bob": 2}
	options.SpeedFactors = map[string]float64{"v100": 5}
	s := newSite(t, options, gpuNode("k", "k80", 1), gpuNode("v", "v100", 4))
	s.Submit(1, speedup(4), owned("a", "bob"), func(j *cluster.Job) {
		j.Profile.Steps, j.Progress.Steps, j.Profile.Deadline = 1000, 400, j.Submitted.Add(time.Hour)
	})
	s.Submit(2, speedup(4), func(j *cluster.Job) { j.TimeLeft = 100 * time.Second })
	s.Submit(1, func(j *cluster.Job) { j.Profile.Steps = 50 }) // steps mean nothing without a speed
	s.Submit(8)
	s.Submit(1, func(j *cluster.Job) { j.State = cluster.Blocked })
	s.Submit(1, fixed, owned("a", "carol"), func(j *cluster.Job) {
		j.State, j.Placement = cluster.Running, cluster.Placement{GPUType: "v100", Slots: []cluster.Slot{{Node: "v", GPUs: 1}}}
	})
	s.Time = s.Time.Add(time.Minute)
	s.Look()
	want := policy.Problem{
		Policy: "min-cost-slo", GPUs: map[string]int{"k80": 1, "v100": 3}, Prices: map[string]float64{"k80": 3, "v100": 3},
		Jobs: []policy.Job{
			{ID: "1", GPUs: 1, Weight: 2, Throughputs: map[string]float64{"k80": 1, "v100": 4}, RemainingSteps: 600, DoneSteps: 400, ElapsedSeconds: 60, DeadlineSeconds: 3535.4},
			{ID: "2", GPUs: 2, Weight: 1, Throughputs: map[string]float64{"v100": 4}, RemainingSteps: 400, ElapsedSeconds: 60},
			{ID: "3", GPUs: 1, Weight: 1, Throughputs: map[string]float64{"k80": 1, "v100": 5}, RemainingSteps: 5 * 86400, ElapsedSeconds: 60},
		},
	}
	if diff := cmp.Diff(want, s.Problem()); diff != "" {
		t.Errorf("problem (-want +got):\n%s", diff)
	}
	if warnings := s.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], `"k80" has no price`) {
		t.Errorf("warnings: %q", warnings)
	}
	s.Run(3 * shortRound)
	if again := s.Warnings(); len(again) > 0 || len(s.Explain().Warnings) != 1 {
		t.Errorf("logged again: %q; standing: %q", again, s.Explain().Warnings)
	}
}

func TestOneBadJobStopsNoOther(t *testing.T) {
	for name, edit := range map[string]func(*cluster.Job){
		"a speed that is no number": speedup(math.NaN()),
		"an infinite speed":         speedup(math.Inf(1)),
		"a huge speed":              speedup(1e300),
		"a negative speed":          speedup(-1),
		"steps that are no number":  func(j *cluster.Job) { j.Profile.Steps, j.Progress.Steps = math.NaN(), math.NaN() },
		"tiny steps":                func(j *cluster.Job) { speedup(2)(j); j.Profile.Steps = 1e-300 },
		"more steps done than all":  func(j *cluster.Job) { speedup(2)(j); j.Profile.Steps, j.Progress.Steps = 5, math.Inf(1) },
		"a deadline long past":      func(j *cluster.Job) { j.Profile.Deadline = time.Unix(1, 0) },
		"no GPUs":                   func(j *cluster.Job) { j.Request.GPUs = 0 },
		"a place on no known node": func(j *cluster.Job) {
			j.State, j.Placement = cluster.Running, cluster.Placement{GPUType: "h100", Slots: []cluster.Slot{{Node: "gone", GPUs: 1}}}
		},
	} {
		for _, policyName := range []string{"ftf", "hierarchical", "min-cost-slo"} {
			t.Run(name+"/"+policyName, func(t *testing.T) {
				s := newSite(t, siteOptions(policyName), gpuNode("k", "k80", 3), gpuNode("v", "v100", 1))
				s.Submit(1, edit)
				good := s.submitMany(2, speedup(2))
				s.Run(5 * shortRound)
				if solve := s.Explain().Solve; solve.Failures > 0 || s.ran(good...) < 9*shortRound.Seconds() {
					t.Errorf("the others ran for %v s; solves: %+v", s.ran(good...), solve)
				}
			})
		}
	}
}
