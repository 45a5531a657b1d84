package scheduler

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// shortRound is as short as those of a live test.
const shortRound = 4 * time.Second

var gpuNode = clustertest.Node

// A site is a world that a scheduler runs.
type site struct {
	*clustertest.World
	*Scheduler
}

func siteOptions(policyName string) Options {
	options := DefaultOptions()
	options.Policy, options.Round, options.RestartCost = policyName, shortRound, 300*time.Millisecond
	options.Prices = map[string]float64{"v100": 10, "k80": 1}
	return options
}

func newSite(t *testing.T, options Options, nodes ...cluster.Node) *site {
	t.Helper()
	scheduler, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	s := &site{clustertest.New(t, shortRound/2, nodes...), scheduler}
	s.World.Decide = func(snapshot cluster.Snapshot) cluster.Plan {
		return s.Scheduler.Decide(context.Background(), snapshot)
	}
	return s
}

// submitMany adds that many single-GPU jobs.
func (s *site) submitMany(count int, edits ...func(*cluster.Job)) (ids []cluster.JobID) {
	for range count {
		ids = append(ids, s.Submit(1, edits...))
	}
	return ids
}

// ran returns the seconds that the jobs have run together.
func (s *site) ran(ids ...cluster.JobID) (seconds float64) {
	for _, id := range ids {
		seconds += s.Record(id).Ran.Seconds()
	}
	return seconds
}

func (s *site) types() (planned []string) {
	for _, d := range s.Plan.Decisions {
		planned = append(planned, d.Placement.GPUType)
	}
	return planned
}

func speedup(v100 float64) func(*cluster.Job) {
	return func(j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"v100": v100, "k80": 1} }
}

func owned(account, user string) func(*cluster.Job) {
	return func(j *cluster.Job) { j.User, j.Account = user, account+"/"+user }
}

func fixed(j *cluster.Job) { j.Movable = false }

func checkNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= tolerance) {
		t.Errorf("%s is %.3g, want %.3g within %g%%", what, got, want, 100*tolerance)
	}
}

func TestEveryPolicyFinishesEveryJob(t *testing.T) {
	for _, name := range policy.Names() {
		for _, variant := range []string{"credit", "paper", "agnostic"} {
			t.Run(name+"/"+variant, func(t *testing.T) {
				options := siteOptions(name)
				if options.Agnostic = variant == "agnostic"; !options.Agnostic {
					options.Mechanism = variant
				}
				s := newSite(t, options, gpuNode("k", "k80", 2), gpuNode("v", "v100", 4))
				s.StopDelay, s.StartDelay = s.Tick, s.Tick
				for i, gpus := range []int{1, 4, 2, 1, 1, 2, 1, 1} {
					id := s.Submit(gpus, speedup(float64(2+2*i)), func(j *cluster.Job) { j.Movable = i%3 > 0 })
					s.Record(id).Length = 10 * shortRound
				}
				s.Run(100 * shortRound)
				if explained := s.Explain(); len(s.Jobs) > 0 || explained.Solve.Failures > 0 || len(explained.Warnings) > 0 {
					t.Errorf("left at the end: %+v", explained)
				}
			})
		}
	}
}

func TestJobsThatGainMostGetTheFastType(t *testing.T) {
	s := newSite(t, siteOptions("las"), gpuNode("k", "k80", 1), gpuNode("v", "v100", 1))
	s.Submit(1, speedup(2))
	s.Submit(1, speedup(3))
	s.Submit(1, speedup(4))
	s.Run(200 * shortRound)
	for i, job := range s.Explain().Jobs {
		// The example of the paper.
		want := []float64{1.0 / 11, 5.0 / 11, 5.0 / 11}[i]
		checkNear(t, "the target share of the V100", job.Target["v100"], want, 1e-6)
		if got := s.Record(job.Job).ByType["v100"].Seconds() / (200 * shortRound).Seconds(); math.Abs(got-want) > 0.05 {
			t.Errorf("job %d had the V100 for %.2f of the time, want %.2f", job.Job, got, want)
		}
		if got := job.Received["v100"]; math.Abs(got-want) > 0.25 || job.Speeds["v100"].Source != "declared" {
			t.Errorf("job %d is shown as %+v", job.Job, job)
		}
	}
}

func TestTightDeadlineGetsTheFastTypeAndIsMet(t *testing.T) {
	s := newSite(t, siteOptions("min-cost-slo"), gpuNode("k", "k80", 2), gpuNode("v", "v100", 2))
	due := func(steps float64, within time.Duration) func(*cluster.Job) {
		return func(j *cluster.Job) { j.Profile.Steps, j.Profile.Deadline = steps, j.Submitted.Add(within) }
	}
	s.Submit(1, speedup(4))
	tight := s.Submit(1, speedup(4), due(1000, 400*time.Second))
	hopeless := s.Submit(1, speedup(4), due(1e6, 400*time.Second))
	s.Step()
	var missed []bool
	for _, job := range s.Explain().Jobs {
		missed = append(missed, job.MissedDeadline)
	}
	if diff := cmp.Diff([]bool{false, false, true}, missed); diff != "" {
		t.Errorf("missed deadlines (-want +got):\n%s", diff)
	}
	for job := s.Job(tight); job.Progress.Steps < 1000; s.Step() {
		if s.Time.After(job.Profile.Deadline) {
			t.Fatalf("at its deadline it has done %v steps", job.Progress.Steps)
		}
		ran := s.Record(tight).ByType
		job.Progress.Steps = 4*ran["v100"].Seconds() + ran["k80"].Seconds()
	}
	if dear := s.Record(1).ByType["v100"] + s.Record(hopeless).ByType["v100"]; dear > 0 || s.Record(tight).ByType["k80"] == 0 {
		t.Errorf("the others had %v of the dear type, and the tight one %v", dear, s.Record(tight).ByType)
	}
}

func TestOnlyWillingJobsShareAGPU(t *testing.T) {
	options := siteOptions("las")
	options.Pairs = true
	light := estimator.Key{Model: "light", GPUs: 1}
	options.Throughputs.SetAlone(light, "v100", 10)
	options.Throughputs.SetPair(light, light, "v100", [2]float64{9, 9})
	for name, tt := range map[string]struct {
		shards int
		edit   func(*cluster.Job)
		want   cluster.JobID
	}{
		"both agree":            {2, func(*cluster.Job) {}, 2},
		"one does not":          {2, func(j *cluster.Job) { j.Profile.Share = false }, 0},
		"one cannot be stopped": {2, fixed, 0},
		"there are no shards":   {0, func(*cluster.Job) {}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, options, gpuNode("v", "v100", 1))
			s.Nodes[0].Shards = map[string]int{"v100": tt.shards}
			willing := func(j *cluster.Job) { j.Profile.Model, j.Profile.Share = "light", true }
			s.Submit(1, willing)
			s.Submit(1, willing, tt.edit)
			s.Run(20 * shortRound)
			if got := s.Decision(1).Placement.Partner; got != tt.want {
				t.Errorf("job 1 has the partner %d, want %d", got, tt.want)
			}
		})
	}
}

func TestNothingChangesWhileNothingHappens(t *testing.T) {
	s := newSite(t, siteOptions("las"), gpuNode("v", "v100", 2))
	s.Tick = shortRound / 16
	s.submitMany(5)
	for round := range 30 {
		s.Step()
		first := s.Plan.Decisions
		for range 15 {
			s.Step()
			if diff := cmp.Diff(first, s.Plan.Decisions); diff != "" {
				t.Fatalf("the plan changed within round %d (-first +later):\n%s", round, diff)
			}
		}
	}
	if solves := s.Explain().Solve.Count; solves != 1 {
		t.Errorf("%d solves, want 1", solves)
	}
}

func TestSameEventsGiveTheSamePlans(t *testing.T) {
	plans := func() (all [][]string) {
		s := newSite(t, siteOptions("hierarchical"), gpuNode("k", "k80", 4), gpuNode("v", "v100", 4))
		s.Accounts = twoAccounts()
		for i := range 100 {
			id := s.Submit(1+i%2, speedup(float64(2+i%3)), owned([]string{"a", "b"}[i%2], []string{"alice", "bob"}[i%2]))
			s.Record(id).Length = time.Duration(1+i%9) * shortRound
			s.Step()
			all = append(all, s.types())
		}
		return all
	}
	if diff := cmp.Diff(plans(), plans()); diff != "" {
		t.Errorf("two runs differ:\n%s", diff)
	}
}

func TestHistoryCarriesCreditOverARestart(t *testing.T) {
	s := newSite(t, siteOptions("las"), gpuNode("v", "v100", 1))
	s.submitMany(3)
	s.Run(20 * shortRound)
	saved, err := s.History()
	if err != nil {
		t.Fatal(err)
	}
	// A tick has passed since, which the next scheduler must book too.
	s.Look()
	before := s.Explain()
	s.Scheduler = newSite(t, siteOptions("las")).Scheduler
	for _, bad := range []string{"", `{"version":9}`, `{"version":1,"credit":{"version":9}}`} {
		if err := s.Restore([]byte(bad)); err == nil {
			t.Errorf("Restore(%q) succeeded", bad)
		}
	}
	if err := s.Restore(saved); err != nil {
		t.Fatal(err)
	}
	s.Look()
	if diff := cmp.Diff(before.Jobs, s.Explain().Jobs); diff != "" {
		t.Errorf("the explanation differs (-before +after):\n%s", diff)
	}
}

func TestBadOptionsAreNamedAndChangeNothing(t *testing.T) {
	for want, edit := range map[string]func(*Options){
		`policy "lass"`:       func(o *Options) { o.Policy = "lass" },
		`mechanism "lottery"`: func(o *Options) { o.Mechanism = "lottery" },
		"the priority":        func(o *Options) { o.Priority = "Slurm" },
		"the round":           func(o *Options) { o.Round = 0 },
		"minimum run":         func(o *Options) { o.MinRun = -1 },
		"restart share":       func(o *Options) { o.MaxRestartShare = math.NaN() },
		"fixed share":         func(o *Options) { o.MaxFixedShare = 2 },
		"restart cost":        func(o *Options) { o.RestartCost = -1 },
		"limit of a solve":    func(o *Options) { o.SolveTimeout = -1 },
		"needs the price":     func(o *Options) { o.Policy, o.Prices = "min-cost", nil },
		`type "k80"`:          func(o *Options) { o.Policy, o.Prices["k80"] = "min-cost", 0 },
		`user "bob"`:          func(o *Options) { o.UserWeights = map[string]float64{"bob": -1} },
		`account "a"`:         func(o *Options) { o.AccountPolicies = map[string]string{"a": "lifo"} },
	} {
		t.Run(want, func(t *testing.T) {
			s := newSite(t, siteOptions("fifo"), gpuNode("v", "v100", 1))
			options := siteOptions("las")
			edit(&options)
			_, errNew := New(options)
			for _, err := range []error{errNew, s.SetOptions(options)} {
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("the error is %v", err)
				}
			}
			s.Submit(1)
			s.Step()
			if got := s.Problem().Policy; got != "fifo" {
				t.Errorf("the policy is now %q", got)
			}
		})
	}
}
