package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
)

var sized = clustertest.Sized

// elasticSite has hand-overs that take a tick each way.
func elasticSite(t *testing.T, nodes ...cluster.Node) *site {
	s := newSite(t, siteOptions("elastic"), nodes...)
	s.StopDelay, s.StartDelay = s.Tick, s.Tick
	return s
}

// reach runs until the jobs run at those sizes, which must take no more than some rounds, and sees that they stay so.
func (s *site) reach(t *testing.T, rounds int, want ...int) {
	t.Helper()
	now := func() (sizes []int, runs int) {
		for _, job := range s.Jobs {
			if sizes, runs = append(sizes, 0), runs+job.Run; job.State == cluster.Running {
				sizes[len(sizes)-1] = job.Placement.GPUs()
			}
		}
		return sizes, runs
	}
	sizes, runs := now()
	for step := 0; !slices.Equal(sizes, want); sizes, runs = now() {
		if step++; step > 2*rounds {
			t.Fatalf("after %d rounds the sizes are %v, want %v", rounds, sizes, want)
		}
		s.Step()
	}
	s.Run(50 * shortRound)
	if later, laterRuns := now(); !slices.Equal(later, want) || laterRuns != runs {
		t.Fatalf("the sizes went on to %v from %v, with %d restarts", later, want, laterRuns-runs)
	}
}

func TestAJobGrowsIntoAnEmptyClusterAndShrinksForOthers(t *testing.T) {
	s := elasticSite(t, gpuNode("a", "v100", 4), gpuNode("b", "v100", 4))
	id := s.Submit(1, sized(1, 2, 4, 8))
	s.Job(id).Sizes[3].MinNodes = 2
	s.reach(t, 10, 8)
	if got := s.Record(id).Sizes; !slices.Equal(got, []int{1, 2, 4, 8}) || !strings.HasSuffix(s.Decision(id).Reason, "with 8 GPUs") {
		t.Errorf("it ran on %v, and the reason is %q", got, s.Decision(id).Reason)
	}
	first := s.Submit(4)
	s.reach(t, 3, 4, 4)
	second := s.Submit(2, fixed)
	s.reach(t, 3, 2, 4, 2)
	s.End(first)
	s.End(second)
	s.reach(t, 6, 8)
}

func TestWhoKeepsTheSizeAskedFor(t *testing.T) {
	for name, edit := range map[string]func(*Options, *cluster.Job){
		"any job under another policy": func(o *Options, _ *cluster.Job) { o.Policy = "las" },
		"one that cannot be stopped":   func(_ *Options, j *cluster.Job) { j.Movable = false },
		"one whose CPUs would not fit": func(_ *Options, j *cluster.Job) { j.Sizes[2].CPUsPerGPU = 17 },
	} {
		t.Run(name, func(t *testing.T) {
			s := elasticSite(t, gpuNode("a", "v100", 4))
			options := siteOptions("elastic")
			edit(&options, s.Job(s.Submit(2, sized(1, 2, 4))))
			if err := s.SetOptions(options); err != nil {
				t.Fatal(err)
			}
			s.reach(t, 1, 2)
		})
	}
}

func TestAJobLeavesASizeThatIsRuledOut(t *testing.T) {
	s := elasticSite(t, gpuNode("a", "v100", 4))
	id := s.Submit(2, sized(1, 2, 4))
	s.reach(t, 4, 4)
	s.Job(id).Sizes = s.Job(id).Sizes[:1]
	s.reach(t, 3, 1)
}

func TestGrowthDoesNotStarveAnOutsideJob(t *testing.T) {
	s := elasticSite(t, gpuNode("a", "v100", 4))
	s.Submit(2, sized(1, 2, 4), func(j *cluster.Job) { j.Rank.Priority = 9 })
	s.reach(t, 4, 4)
	outside := s.SubmitOutside(2)
	s.reach(t, 3, 2)
	if s.OutsideJob(outside).State != cluster.Running {
		t.Error("the outside job still waits")
	}
	s.EndOutside(outside)
	s.reach(t, 3, 4)
}

func TestASizeThatNoNodeHoldsGivesWayToTheNextBest(t *testing.T) {
	s := elasticSite(t, gpuNode("a", "v100", 4), gpuNode("b", "v100", 4))
	for _, node := range []string{"a", "b"} {
		s.Submit(1, fixed, func(j *cluster.Job) { j.Request.Required = []string{node} })
	}
	s.reach(t, 1, 1, 1)
	s.Submit(1, sized(1, 2, 3, 4))
	s.Submit(1, sized(1, 2, 3))
	s.reach(t, 12, 1, 1, 3, 3)
}

func TestAHigherTierTakesItsSizeFirst(t *testing.T) {
	s := elasticSite(t, gpuNode("a", "v100", 6))
	s.Submit(4, sized(1, 2, 4))
	s.reach(t, 1, 4)
	s.Submit(2, sized(1, 2, 5), func(j *cluster.Job) { j.Rank.Tier = 1 })
	s.reach(t, 6, 1, 5)
}

func TestAJobWithItsNodeToItselfUsesAllOfIt(t *testing.T) {
	s := elasticSite(t, gpuNode("a", "v100", 4))
	s.Submit(1, func(j *cluster.Job) { j.Request.Exclusive = true }, sized(1, 2, 4))
	s.reach(t, 7, 4)
}

func TestAJobStaysSmallIfItIsMeasuredToBeNoFasterWhenLarge(t *testing.T) {
	s := elasticSite(t, gpuNode("a", "v100", 8))
	id := s.Submit(1, sized(1, 2, 4, 8), func(j *cluster.Job) { j.Profile.Model = "m" })
	decide := s.World.Decide
	s.World.Decide = func(snapshot cluster.Snapshot) cluster.Plan {
		if job := &snapshot.Jobs[0]; job.State == cluster.Running {
			seconds, speed := snapshot.Time.Sub(job.Started).Seconds(), map[int]float64{1: 10, 2: 18, 4: 12, 8: 9}[job.Request.GPUs]
			job.Progress = cluster.Progress{Run: job.Run, GPUType: "v100", GPUs: job.Request.GPUs, RunSeconds: seconds, RunSteps: speed * seconds}
		}
		return decide(snapshot)
	}
	s.Run(200 * shortRound)
	s.reach(t, 0, 2)
	if got := s.Record(id).Sizes; !slices.Contains(got, 4) || !slices.Contains(got, 8) || len(got) > 7 {
		t.Errorf("it ran on %v", got)
	}
}

func TestElasticSharesABusyClusterByWeights(t *testing.T) {
	for name, tt := range map[string]struct {
		weight float64
		gpus   int
		jobs   int
		want   float64
	}{
		"equal jobs take turns":            {1, 1, 7, 1.0 / 8},
		"a light job does not starve":      {0.01, 1, 8, 0.01 / 1.01},
		"a heavy one gets more":            {0.2, 1, 8, 0.2 / 1.2},
		"a large one is not kept out":      {1, 4, 7, 1.0 / 8},
		"more jobs of a user gain nothing": {1, 4, 16, 1.0 / 2},
	} {
		t.Run(name, func(t *testing.T) {
			options := siteOptions("elastic")
			options.UserWeights = map[string]float64{"bob": tt.weight}
			s := newSite(t, options, gpuNode("a", "v100", 4))
			s.submitMany(tt.jobs)
			id := s.Submit(tt.gpus, func(j *cluster.Job) {
				if tt.want != 1.0/8 {
					j.User = "bob"
				}
			})
			const rounds = 4000
			s.Run(rounds * shortRound)
			checkNear(t, "its part of the GPUs", s.Record(id).GPUSeconds/(4*rounds*shortRound.Seconds()), tt.want, 0.15)
		})
	}
}

// Bob's slice is two GPUs, and he can use only one. So the other four jobs share three, and all lead their slices.
func TestLikeJobsShareWhatTheSlicesLeaveOver(t *testing.T) {
	s := newSite(t, siteOptions("elastic"), gpuNode("a", "v100", 4))
	s.Submit(1, func(j *cluster.Job) { j.User = "bob" })
	s.submitMany(4)
	const rounds = 2000
	s.Run(rounds * shortRound)
	for _, j := range s.Jobs[1:] {
		checkNear(t, fmt.Sprint("the part of the time that job ", j.ID, " ran"), s.Record(j.ID).GPUSeconds/(rounds*shortRound.Seconds()), 0.75, 0.03)
	}
}

func TestLagOutlastsARestart(t *testing.T) {
	s := newSite(t, siteOptions("elastic"), gpuNode("a", "v100", 1))
	s.submitMany(3)
	boosts := func() string {
		var all []float64
		for _, job := range s.Problem().Jobs {
			all = append(all, job.Boost)
		}
		return fmt.Sprint(all)
	}
	for step := 0; !strings.Contains(boosts(), "8"); step++ {
		if s.Step(); step == 100 {
			t.Fatal("no job is ever boosted")
		}
	}
	before := boosts()
	saved, err := s.History()
	if s.Scheduler = newSite(t, siteOptions("elastic")).Scheduler; err != nil || s.Restore(saved) != nil {
		t.Fatal("the history is not taken up")
	}
	if s.Look(); boosts() != before {
		t.Errorf("the boosts are %s, and were %s", boosts(), before)
	}
}
