package rounds

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
	"github.com/google/go-cmp/cmp"
)

func TestReceivedTimeConvergesToShares(t *testing.T) {
	type job struct {
		gpus      int
		v100, k80 float64
	}
	for name, tt := range map[string]struct {
		v100s, k80s int
		jobs        []job
	}{
		"unequal shares of one GPU": {1, 0, []job{{1, 0.6, 0}, {1, 0.3, 0}, {1, 0.1, 0}}},
		"the paper's three jobs":    {1, 1, []job{{1, 5.0 / 11, 0}, {1, 5.0 / 11, 1.0 / 11}, {1, 1.0 / 11, 10.0 / 11}}},
		"two jobs that swap types":  {1, 1, []job{{1, 0.7, 0.3}, {1, 0.3, 0.7}}},
		"a gang among small jobs":   {4, 0, []job{{4, 0.25, 0}, {1, 0.75, 0}, {1, 0.75, 0}, {2, 0.75, 0}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults, gpuNode("k", "k80", tt.k80s), gpuNode("v", "v100", tt.v100s))
			s.Tick = round
			for _, j := range tt.jobs {
				s.allot(s.add(j.gpus, j.v100), "k80", j.k80)
			}
			s.Run(2000 * round)
			for i, j := range tt.jobs {
				id := cluster.JobID(i + 1)
				if v100, k80 := s.received(id, "v100"), s.received(id, "k80"); math.Abs(v100-j.v100)+math.Abs(k80-j.k80) > 0.03 {
					t.Errorf("job %d got %.3f and %.3f, want %.3f and %.3f", id, v100, k80, j.v100, j.k80)
				}
			}
		})
	}
}

func TestPaperTakesTurnsByShareOverTimeReceived(t *testing.T) {
	s := newSite(t, with(Paper), gpuNode("v", "v100", 1))
	s.Tick = round
	s.add(1, 0.75)
	s.add(1, 0.25)
	var turns []int
	for range 12 {
		s.Step()
		turns = append(turns, slices.Index(s.where(), "v:1")+1)
	}
	// After one round the priorities tie, at 0.75/1.5 and 0.25/0.5, and the larger share wins.
	if diff := cmp.Diff([]int{1, 1, 2, 1, 1, 1, 2, 1, 1, 1, 2, 1}, turns); diff != "" {
		t.Errorf("turns (-want +got):\n%s", diff)
	}
}

func TestDearerRestartsMakeLongerTurns(t *testing.T) {
	runs := func(mechanism Mechanism, cost time.Duration) int {
		s := newSite(t, with(mechanism), gpuNode("v", "v100", 1))
		s.Tick, s.advisor.restartCost = round, cost
		s.add(1, 0.5)
		s.add(1, 0.5)
		s.Run(1000 * round)
		return len(s.Record(1).Runs)
	}
	paper, cheap, dear := runs(Paper, time.Second), runs(Credit, time.Second), runs(Credit, 16*time.Second)
	if cheap*5 > paper || dear*3 > cheap || dear < 2 {
		t.Errorf("%d runs under paper, %d with cheap restarts and %d with dear ones", paper, cheap, dear)
	}
}

func TestNoRunIsShorterThanItsMinimum(t *testing.T) {
	for name, tt := range map[string]struct{ minRun, cost, want time.Duration }{
		"a round by default":        {0, 0, round - 2*time.Second},
		"the site's minimum":        {5 * round, 0, 5 * round},
		"ten times a dear restart":  {0, 2 * round, 20 * round},
		"the longer of the two":     {7 * round, round / 2, 7 * round},
		"less than a round if told": {10 * time.Second, 0, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			options := defaults
			options.MinRun = tt.minRun
			s := newSite(t, options, gpuNode("v", "v100", 1))
			s.Tick, s.StartDelay, s.advisor.restartCost = 2*time.Second, 2*time.Second, tt.cost
			s.add(1, 0.01)
			s.add(1, 0.99, func(j *cluster.Job) { j.State = cluster.Blocked })
			s.Step()
			s.Job(2).State = cluster.Waiting
			s.Run(tt.want + 2*round)
			if got := s.Record(1).Runs[0]; got < tt.want || got > tt.want+round {
				t.Errorf("the first run took %v, want %v, or up to a round more", got, tt.want)
			}
		})
	}
}

func TestUnattainableSharesStarveNobody(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 8))
	s.Tick = round
	a, b := s.add(5, 1), s.add(5, 0.6)
	s.Run(3000 * round)
	if got := s.received(b, "v100"); got < 0.25 || got > s.received(a, "v100") {
		t.Errorf("the job with the smaller share got %.2f of the time", got)
	}
	newcomer := s.add(5, 0.5)
	s.Run(40 * round)
	if s.Record(newcomer).Ran == 0 {
		t.Error("the newcomer has not run after 40 rounds")
	}
}

func TestLargeJobAmongSmallOnesGetsItsTurn(t *testing.T) {
	for name, edits := range map[string][]func(*cluster.Job){
		"movable":                nil,
		"fixed, with limits":     {fixed, limit(12 * round)},
		"fixed, with no limit":   {fixed},
		"every other one fixed":  {func(j *cluster.Job) { j.Movable = j.ID%2 == 0 }},
		"near their time limits": {limit(round)},
	} {
		for _, mechanism := range mechanisms {
			t.Run(name+"/"+string(mechanism), func(t *testing.T) {
				s := newSite(t, with(mechanism), gpuNode("a", "v100", 8), gpuNode("b", "v100", 8))
				s.advisor.restartCost = round / 2
				var large cluster.JobID
				for tick := 0; large == 0 || s.Record(large).Ran == 0; tick++ {
					for len(s.Jobs) < 20 { // each that ends is replaced, and they never end together
						id := s.add(1, 0.75, edits...)
						s.Record(id).Length = 2*round + time.Duration(id*7%31)*s.Tick
					}
					if tick == 20 {
						large = s.add(8, 0.125)
					} else if tick > 4*200 {
						t.Fatalf("the large job still waits: %s", s.Decision(large).Reason)
					}
					s.Step()
				}
			})
		}
	}
}

func TestReservedGPUsGoOnlyToJobsThatLeaveInTime(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 4))
	s.add(1, 0, fixed, limit(60*round), runningOn("v"))
	large := s.add(4, 0.5)
	s.Run(4 * round)
	s.add(1, 0.5, fixed, limit(100*round))
	s.add(1, 0.5, fixed)
	s.add(1, 0.5, fixed, limit(10*round))
	s.add(1, 0.5)
	s.Step()
	if diff := cmp.Diff([]string{"v:1", "", "", "", "v:1", "v:1"}, s.where()); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
	d := s.Decision(large)
	if wait := d.Expected.Sub(clustertest.Epoch); !strings.Contains(d.Reason, "being kept") || wait < 60*round || wait > 62*round {
		t.Errorf("the large job is told %q, and to expect its turn after %v", d.Reason, wait)
	}
}

func TestFixedJobsStayUnderTheirCap(t *testing.T) {
	options := defaults
	options.MaxFixedShare = 0.5
	s := newSite(t, options, gpuNode("v", "v100", 8))
	s.add(2, 1, fixed, runningOn("v"))
	s.add(4, 0.9, fixed)
	s.add(1, 0.5, fixed) // would fit, but must not overtake for ever
	s.add(5, 1, fixed)
	s.add(6, 0.1)
	s.Run(3 * round)
	if diff := cmp.Diff([]string{"v:2", "", "", "", "v:6"}, s.where()); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
	for _, id := range []cluster.JobID{2, 3, 4} {
		if reason := s.Decision(id).Reason; !strings.Contains(reason, "site allows") {
			t.Errorf("job %d is told %q", id, reason)
		}
	}
	s.End(1)
	s.Run(10 * round)
	if got := s.Job(2).State; got != cluster.Running {
		t.Errorf("with room under the cap, job 2 is %v", got)
	}
}

func TestInteractiveJobGetsTheNextFreeGPU(t *testing.T) {
	for _, mechanism := range mechanisms {
		s := newSite(t, with(mechanism), gpuNode("v", "v100", 1))
		s.add(1, 0, fixed, runningOn("v"))
		s.add(1, 1)
		s.Run(20*round + s.Tick)
		s.add(1, 0, interactive)
		s.End(1)
		s.Step()
		if diff := cmp.Diff([]string{"", "v:1"}, s.where()); diff != "" {
			t.Errorf("%s: places (-want +got):\n%s", mechanism, diff)
		}
	}
}

func TestWhoIsNeverStopped(t *testing.T) {
	for name, edit := range map[string]func(*cluster.Job){
		"a job that is not movable": fixed,
		"a job near its time limit": limit(round * 3 / 2),
	} {
		for _, mechanism := range mechanisms {
			t.Run(name+"/"+string(mechanism), func(t *testing.T) {
				s := newSite(t, with(mechanism), gpuNode("v", "v100", 1))
				s.add(1, 0, edit, runningOn("v"))
				s.add(1, 1)
				s.Run(50 * round)
				if got := s.Record(1).Ran; got != 50*round {
					t.Errorf("it ran for %v of %v", got, 50*round)
				}
			})
		}
	}
}

func TestSpareGPUs(t *testing.T) {
	speeds := func(j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"v100": 9, "p100": 3, "k80": 1} }
	nodes := []cluster.Node{gpuNode("k", "k80", 1), gpuNode("p", "p100", 1), gpuNode("v", "v100", 1)}
	t.Run("go to jobs with no share, fastest first", func(t *testing.T) {
		s := newSite(t, defaults, nodes...)
		s.add(1, 0, speeds)
		s.add(1, 1, speeds)
		s.Step()
		if diff := cmp.Diff([]string{"p:1", "v:1"}, s.where()); diff != "" {
			t.Errorf("places (-want +got):\n%s", diff)
		}
	})
	t.Run("of other types are used only as far as the share goes", func(t *testing.T) {
		s := newSite(t, defaults, nodes...)
		s.Tick, s.advisor.spare = round, "k80"
		s.add(1, 0.25, speeds)
		s.Run(1000 * round)
		if v100, k80 := s.received(1, "v100"), s.received(1, "k80"); math.Abs(v100-0.25)+math.Abs(k80-0.75) > 0.04 {
			t.Errorf("it got %.2f of a V100 and %.2f of a K80", v100, k80)
		}
	})
}

func TestTrialIsOneShortRun(t *testing.T) {
	s := newSite(t, defaults, gpuNode("p", "p100", 1), gpuNode("v", "v100", 1))
	s.add(1, 1)
	s.allot(s.Submit(1), "p100", 1)
	s.Run(3 * round)
	s.advisor.trial = "p100"
	s.planner.Readvise()
	s.Run(40 * round)
	if r := s.Record(1); len(r.Runs) != 3 || r.ByType["p100"] == 0 || r.ByType["p100"] > 3*round {
		t.Errorf("it had the runs %v, with %v on the type to try", r.Runs, r.ByType["p100"])
	}
}

func TestJobLeavesATypeThatItCannotRunOn(t *testing.T) {
	s := newSite(t, defaults, gpuNode("k", "k80", 1), gpuNode("v", "v100", 1))
	s.add(1, 1, runningOn("v"), func(j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"v100": 0, "k80": 1} })
	s.Run(round + s.Tick)
	if diff := cmp.Diff([]string{"k:1"}, s.where()); diff != "" {
		t.Errorf("places (-want +got):\n%s", diff)
	}
}

func TestExpectedTimeIsAboutRight(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 2))
	for range 6 {
		s.add(1, 1.0/3)
	}
	s.Run(100 * round)
	told := map[cluster.JobID]time.Time{}
	var off, waited time.Duration
	for range 4 * 300 {
		s.Step()
		for _, d := range s.Plan.Decisions {
			if at, waits := told[d.Job]; waits && !d.Placement.IsZero() {
				off += s.Time.Sub(at).Abs()
				delete(told, d.Job)
			} else if !waits && d.Placement.IsZero() {
				told[d.Job] = d.Expected
			} else if waits {
				waited += s.Tick
			}
		}
	}
	if off > waited/2 {
		t.Errorf("forecasts were off by %v in all, for waits of %v", off, waited)
	}
}

func TestJobsWithNoShareExpectOthersToEnd(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 2))
	s.add(1, 1, limit(10*round))
	s.add(1, 1, limit(30*round))
	s.add(1, 0, limit(40*round))
	s.add(1, 0, limit(40*round))
	s.Step()
	var got []time.Duration
	for _, d := range s.Plan.Decisions[2:] {
		got = append(got, d.Expected.Sub(clustertest.Epoch))
	}
	if diff := cmp.Diff([]time.Duration{10 * round, 30 * round}, got); diff != "" {
		t.Errorf("expected waits (-want +got):\n%s", diff)
	}
}

func TestHistory(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 1))
	s.add(1, 0, fixed, runningOn("v"))
	s.add(1, 0.1)
	s.add(1, 0.9)
	s.Run(20 * round)
	saved, err := s.planner.History()
	if err != nil {
		t.Fatal(err)
	}
	s.End(1)
	s.allot(2, "v100", 0.5)
	s.allot(3, "v100", 0.5)
	restart := func() []string {
		s.planner = newPlanner(t, defaults, s.advisor)
		if err := s.planner.Restore(saved); err != nil {
			t.Fatal(err)
		}
		s.Look()
		return s.where()
	}
	if diff := cmp.Diff([]string{"", "v:1"}, restart()); diff != "" {
		t.Errorf("the credit is lost (-want +got):\n%s", diff)
	}
	s.Job(3).Submitted = s.Time
	if diff := cmp.Diff([]string{"v:1", ""}, restart()); diff != "" {
		t.Errorf("a new job has the credit of an old one with its id (-want +got):\n%s", diff)
	}
	for _, bad := range []string{"", "[]", `{"version":2}`} {
		if err := s.planner.Restore([]byte(bad)); err == nil {
			t.Errorf("Restore(%q) succeeded", bad)
		}
	}
}

func FuzzRestore(f *testing.F) {
	f.Add(`{"version":1,"round":3,"jobs":[{"id":1,"submitted":1893456000,"served":1e308,"types":{"v100":{"credit":-1e308}}}]}`)
	f.Fuzz(func(t *testing.T, saved string) {
		s := newSite(t, defaults, gpuNode("v", "v100", 1))
		if s.planner.Restore([]byte(saved)) != nil {
			return
		}
		s.add(1, 0.5)
		s.add(1, 0.5)
		s.Run(2 * round)
		if _, err := s.planner.History(); err != nil || s.Record(1).Ran+s.Record(2).Ran != 2*round {
			t.Errorf("the GPU was idle, or the history cannot be saved again: %v", err)
		}
	})
}

func TestAJobMovesToIdleFasterGPUsWhenItsShortestStayRepaysIt(t *testing.T) {
	for name, tt := range map[string]struct {
		k80         float64
		restartCost time.Duration
		roundsLeft  float64 // on the K80
		want        string
	}{
		"far faster":                          {1, round / 12, 1000, "v:1"},
		"hardly faster":                       {9.9, round / 12, 1000, "k:1"},
		"a restart longer than a round":       {5, 2 * round, 1000, "v:1"},
		"such a restart, and hardly faster":   {9.5, 2 * round, 1000, "k:1"},
		"such a restart, and nearly finished": {5, 2 * round, 3, "k:1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults, gpuNode("k", "k80", 1), gpuNode("v", "v100", 1))
			s.Tick, s.advisor.restartCost = round, tt.restartCost
			id := s.add(1, 0, func(j *cluster.Job) {
				j.Profile.Throughputs = map[string]float64{"v100": 10, "k80": tt.k80}
				j.Profile.Steps = tt.roundsLeft * round.Seconds() * tt.k80
			})
			s.allot(id, "k80", 1)
			s.Run(200 * round) // long enough for a wide margin
			s.allot(id, "k80", 0)
			s.allot(id, "v100", 1)
			s.Run(2 * round)
			if got := s.where()[0]; got != tt.want {
				t.Errorf("the job is on %s, want %s", got, tt.want)
			}
		})
	}
}
