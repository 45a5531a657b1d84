package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// restart replaces the scheduler by a new one that has its history.
func (s *site) restart(t *testing.T) {
	t.Helper()
	saved, err := s.History()
	if err == nil {
		s.Scheduler, err = New(s.options)
	}
	if err == nil {
		err = s.Restore(saved)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// With no time lost, a restart must not show at all. Only rounding differs, which in
// one run of thirty decides a tie between two jobs the other way.
func TestRestartsChangeNoJobsRuns(t *testing.T) {
	for _, name := range policy.Names() {
		run := func(t *testing.T, seed uint64, restarts bool) (records []clustertest.Record) {
			options := siteOptions(name)
			if name == "hierarchical" {
				options.AccountPolicies = map[string]string{"a": policy.AccountFTF}
			}
			s := newSite(t, options, gpuNode("k", "k80", 4), gpuNode("v", "v100", 4))
			s.Tick = shortRound / 5
			s.StopDelay, s.StartDelay = s.Tick, s.Tick
			s.Accounts = []cluster.Account{{Name: "a", Shares: 2}, {Name: "b", Shares: 1}, {Name: "a/u", Parent: "a", Shares: 1}, {Name: "b/u", Parent: "b", Shares: 1}}
			random := rand.New(rand.NewPCG(seed, 0))
			for i, gpus := range []int{1, 4, 2, 1, 1, 2, 1, 1, 1, 2} {
				s.Submit(gpus, speedup(1+5*random.Float64()), owned([]string{"a", "b"}[i%2], "u"), clustertest.Sized(slices.Compact([]int{1, gpus, 4})...),
					func(j *cluster.Job) { j.Profile.Steps, j.Profile.Model = 1e5*(1+random.Float64()), fmt.Sprint(i) })
			}
			for range 150 {
				if s.Step(); restarts && random.IntN(4) == 0 {
					s.restart(t)
				}
				for i := range s.Jobs {
					if j := &s.Jobs[i]; j.State == cluster.Running {
						j.Progress.Steps += j.Profile.Throughputs[j.Placement.GPUType] * s.Tick.Seconds()
					}
				}
			}
			for _, j := range s.Jobs {
				records = append(records, *s.Record(j.ID))
			}
			return records
		}
		t.Run(name, func(t *testing.T) {
			var diffs []string
			for seed := range uint64(3) {
				byType := cmp.Transformer("ByType", func(r clustertest.Record) map[string]time.Duration { return r.ByType })
				if diff := cmp.Diff(run(t, seed, false), run(t, seed, true), byType); diff != "" {
					diffs = append(diffs, diff)
				}
			}
			if len(diffs) > 1 {
				t.Errorf("the time on each type (-without +with restarts):\n%s", diffs)
			}
		})
	}
}

func TestAJobThatALongQueueShowsLateKeepsItsPast(t *testing.T) {
	s := newSite(t, siteOptions("las"), gpuNode("v", "v100", 1))
	s.submitMany(3)
	s.Run(20 * shortRound)
	s.Look()
	want, all := s.Explain().Jobs, s.Jobs
	// The second restart comes before the rest of the queue has been read.
	s.Jobs = slices.DeleteFunc(slices.Clone(all), func(j cluster.Job) bool { return j.Placement.IsZero() })
	for range 2 {
		s.restart(t)
		s.Look()
		s.Look()
	}
	s.Jobs = all
	s.Look()
	if diff := cmp.Diff(want, s.Explain().Jobs); diff != "" {
		t.Errorf("the explanation differs (-before +after):\n%s", diff)
	}
}

func TestARestartDoesNotMeasureARunAgain(t *testing.T) {
	s := newSite(t, siteOptions("las"), gpuNode("v", "v100", 1))
	id := s.Submit(1, func(j *cluster.Job) { j.Profile.Model = "m" })
	s.Run(20 * shortRound)
	s.Job(id).Progress = cluster.Progress{GPUType: "v100", RunSteps: 100, RunSeconds: 50}
	s.Look()
	want, err := s.estimator.Save()
	s.restart(t)
	s.Look()
	if got, _ := s.estimator.Save(); err != nil || !strings.Contains(string(want), `"speed":2,"seconds":50`) || string(got) != string(want) {
		t.Errorf("it had measured %s, and now %s; %v", want, got, err)
	}
}
