package rounds

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// ranked gives a job a priority, and its submission as the time that it was queued.
func ranked(priority int64) func(*cluster.Job) {
	return func(j *cluster.Job) { j.Rank.Priority, j.Rank.Queued = priority, j.Submitted }
}

func inTier(tier int) func(*cluster.Job) { return func(j *cluster.Job) { j.Rank.Tier = tier } }

func only(nodes ...string) func(*cluster.Job) {
	return func(j *cluster.Job) { j.Request.Nodes = setOf(nodes) }
}

func outsideAt(tier int, priority int64, nodes ...string) func(*cluster.OutsideJob) {
	return func(j *cluster.OutsideJob) { j.Tier, j.Priority, j.Needs[0].Nodes = tier, priority, setOf(nodes) }
}

func setOf(nodes []string) (set map[string]bool) {
	for _, name := range nodes {
		if set == nil {
			set = map[string]bool{}
		}
		set[name] = true
	}
	return set
}

func (s *site) expectPlaces(t *testing.T, places ...string) {
	t.Helper()
	s.expect(t, nil, places...)
}

func (s *site) expectStandingBy(t *testing.T, want ...cluster.JobID) {
	t.Helper()
	var got []cluster.JobID
	for _, d := range s.Plan.Decisions {
		if d.StandBy {
			got = append(got, d.Job)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("jobs %v stand by, want %v", got, want)
	}
}

func (s *site) expectReason(t *testing.T, id cluster.JobID, part string) {
	t.Helper()
	if reason := s.Decision(id).Reason; !strings.Contains(reason, part) {
		t.Errorf("job %d is told %q, want a reason with %q", id, reason, part)
	}
}

func TestNoJobPassesAnOutsideJobOfBetterRank(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(*cluster.OutsideJob)
		place string
	}{
		"of higher priority":       {outsideAt(0, 6), ""},
		"of a higher tier":         {outsideAt(1, 0), ""},
		"of lower priority":        {outsideAt(0, 4), "a:1"},
		"that came later":          {func(j *cluster.OutsideJob) { j.Priority, j.Queued = 5, j.Queued.Add(time.Second) }, "a:1"},
		"for one of the nodes":     {outsideAt(0, 6, "a"), "b:1"},
		"that requires one":        {func(j *cluster.OutsideJob) { j.Priority, j.Needs[0].Required = 6, []string{"a"} }, "b:1"},
		"that is blocked":          {func(j *cluster.OutsideJob) { j.Priority, j.State = 6, cluster.Blocked }, "a:1"},
		"for another type":         {func(j *cluster.OutsideJob) { j.Priority, j.Needs[0].GPUs = 6, map[string]int{"k80": 1} }, "a:1"},
		"the job in another queue": {func(j *cluster.OutsideJob) { j.Tier, j.ID = 1, 1 }, "a:1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults, gpuNode("a", "v100", 2), gpuNode("b", "v100", 2))
			s.add(1, 1, ranked(5))
			s.SubmitOutside(4, c.edit)
			s.Look()
			if s.expectPlaces(t, c.place); c.place == "" {
				s.expectStandingBy(t, 1)
				s.expectReason(t, 1, "Slurm ranks higher")
				if at := s.Decision(1).Expected; !at.IsZero() {
					t.Errorf("it is told to expect its turn at %v", at)
				}
			}
		})
	}
}

func TestAJobInTwoQueuesStillYieldsToOthers(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 2))
	s.add(1, 1, ranked(5))
	s.SubmitOutside(4, func(j *cluster.OutsideJob) { j.Priority, j.ID = 7, 1 })
	s.SubmitOutside(4, outsideAt(0, 6))
	s.Look()
	s.expectPlaces(t, "")
}

func TestThePlanFollowsTheOutsideQueue(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 1))
	s.add(1, 1, ranked(5))
	s.add(1, 1, ranked(3))
	rival := s.SubmitOutside(4, outsideAt(0, 6))
	s.Look()
	s.expectStandingBy(t, 1, 2)
	s.Job(1).Rank.Priority = 7
	s.Look()
	s.expectPlaces(t, "a:1", "")
	s.expectStandingBy(t, 2)
	s.EndOutside(rival)
	s.Look()
	s.expectStandingBy(t)
}

func TestNoJobIsStoppedForOneThatMustYield(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 1))
	s.add(1, 0.1, runningOn("a"))
	s.add(1, 0.9, ranked(5))
	rival := s.SubmitOutside(1, outsideAt(0, 6))
	s.Run(30 * round)
	if got := s.Job(1).Run; got != 0 {
		t.Errorf("the running job was stopped %d times", got)
	}
	s.EndOutside(rival)
	s.Run(round + s.Tick)
	s.expectPlaces(t, "", "a:1")
}

func TestMovesBesideAWaitingOutsideJob(t *testing.T) {
	for name, c := range map[string]struct {
		tier    int
		planned time.Duration
		// idle leaves the faster GPU without a job to swap with.
		idle, moves bool
	}{
		"a swap":                             {moves: true},
		"a swap beside a higher tier":        {tier: 1},
		"a swap that delays a planned start": {planned: 2 * time.Hour},
		"a swap that ends before it":         {planned: 9 * time.Hour, moves: true},
		"to GPUs that are being gathered":    {idle: true},
		"to those, but gone in time":         {idle: true, planned: 9 * time.Hour, moves: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults, gpuNode("k", "k80", 1), gpuNode("v", "v100", 1))
			s.add(1, 1, runningOn("k"), limit(8*time.Hour), func(j *cluster.Job) {
				j.Placement.GPUType, j.Profile.Throughputs = "k80", map[string]float64{"k80": 1, "v100": 9}
			})
			if !c.idle {
				s.allot(s.Submit(1, runningOn("v")), "k80", 1)
			}
			if c.planned > 0 {
				s.Nodes[1].PlannedAt = s.Time.Add(c.planned)
			}
			s.SubmitOutside(2, outsideAt(c.tier, 6, "v"))
			s.Run(20 * round)
			if moved := s.Job(1).Placement.GPUType == "v100"; moved != c.moves || !moved && s.Job(1).Run > 0 {
				t.Errorf("the job is at %v after %d stops", s.Job(1).Placement, s.Job(1).Run)
			}
		})
	}
}

func TestAnOutsideJobThatComesDuringAHandOver(t *testing.T) {
	for tier, want := range []string{"a:1", ""} {
		s := newSite(t, defaults, gpuNode("a", "v100", 1))
		s.StopDelay = 2 * round
		s.add(1, 0, runningOn("a"))
		s.add(1, 1, ranked(5))
		for s.Job(1).State == cluster.Running {
			s.Step()
		}
		s.SubmitOutside(1, outsideAt(tier, 6))
		s.Step()
		s.expectPlaces(t, "", want)
	}
}

func TestWhoStandsBy(t *testing.T) {
	options := defaults
	options.MaxFixedShare = 0.5
	s := newSite(t, options, gpuNode("a", "v100", 4), gpuNode("b", "k80", 4))
	s.SubmitOutside(4, outsideAt(0, 0))
	s.SubmitOutside(4, outsideAt(0, 0))
	s.RunSlurm()
	s.SubmitOutside(1, outsideAt(0, 0, "a"))
	s.add(1, 1, ranked(9), func(j *cluster.Job) { j.State = cluster.Blocked })
	s.add(1, 1, ranked(9), only("b"))
	s.add(8, 1, ranked(9))
	first := s.add(3, 1, ranked(8), fixed)
	s.add(3, 1, ranked(7), fixed) // beyond the cap
	choosy := s.add(1, 1, ranked(6), func(j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"v100": 1} })
	want := []cluster.JobID{first, choosy}
	for i := range int64(100) {
		if id := s.add(1, 1, ranked(i-200)); 100-i <= mostStandingByPerPool-2 {
			want = append(want, id)
		}
	}
	s.Look()
	s.expectStandingBy(t, want...)
	for id, gpuType := range map[cluster.JobID]string{first: "", choosy: "v100"} {
		if diff := cmp.Diff(cluster.Placement{GPUType: gpuType}, s.Decision(id).Kept); diff != "" {
			t.Errorf("job %d is kept to (-want +got):\n%s", id, diff)
		}
	}
}

func TestReservedGPUsAreKeptFromSlurmAndFromInteractiveJobs(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 4))
	s.add(1, 0, fixed, limit(60*round), runningOn("v"))
	large := s.add(4, 0.5)
	s.Run(4 * round)
	s.add(1, 0, interactive, limit(100*round))
	s.add(3, 0, interactive, limit(10*round))
	for range 8 { // with no GPU free, and over a round's end
		s.Step()
		s.expectPlaces(t, "v:1", "", "", "v:3")
		s.expectStandingBy(t, large)
		if got := s.Decision(large).Kept; got.GPUType != "v100" || !slices.Equal(got.Slots, []cluster.Slot{{Node: "v", GPUs: 4}}) {
			t.Fatalf("the large job is kept to %v", got)
		}
	}
}

// Each side keeps a queue of small jobs, and one of them submits a job that needs a whole node.
func TestNeitherSideStarves(t *testing.T) {
	for seed := range uint64(12) {
		largeIsOurs, kind := seed%2 == 0, []func(*cluster.Job){fixed, movable}[seed/2%2]
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := newSite(t, defaults, gpuNode("a", "v100", 4), gpuNode("b", "v100", 4))
			s.StopDelay = s.Tick
			var ours, theirs []cluster.JobID
			submit := func(isOurs bool, gpus int) (id cluster.JobID) {
				if isOurs {
					id = s.add(gpus, 0.5, ranked(0), kind)
					ours = append(ours, id)
				} else {
					id = s.SubmitOutside(gpus)
					theirs = append(theirs, id)
				}
				s.Record(id).Length = time.Duration(4+random.IntN(16)) * s.Tick
				return id
			}
			var large cluster.JobID
			for tick := range 600 {
				for len(s.Jobs) < 10 || len(s.Outside) < 10 {
					submit(len(s.Jobs) < 10, 1)
				}
				if tick == 40 {
					large = submit(largeIsOurs, 4)
				}
				s.Step()
				if tick == 160 && s.Record(large).Ran == 0 {
					t.Error("the large job has not started in 30 rounds")
				}
			}
			if a, b := len(ours), len(theirs); a > 2*b || b > 2*a {
				t.Errorf("%d jobs of ours and %d outside ones have gone through", a, b)
			}
		})
	}
}

// The world checks every plan, and here also that no waiting job passes an outside job.
func TestAnySeriesOfEventsBesideOutsideJobs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := with(rapid.SampledFrom(mechanisms).Draw(t, "mechanism"))
		options.SlurmOrder = true
		s := newSite(t, options, rapid.Custom(drawNodes).Draw(t, "nodes")...)
		s.Tick, s.Multifactor.Total = round/2, float64(rapid.IntRange(0, 1).Draw(t, "weights"))
		s.StopDelay = time.Duration(rapid.IntRange(0, 3).Draw(t, "stop")) * s.Tick
		s.Grace = time.Duration(rapid.IntRange(0, 3).Draw(t, "grace")) * s.Tick
		for range 60 {
			drawEvent(t, s, options)
			drawRanks(t, s)
			last := s.Plan.Decisions
			s.Look()
			checkNobodyPasses(t, s, last)
			for i := range s.Jobs {
				if count, first := s.planner.Ahead(i); len(first) != min(count, namedAhead) || slices.Contains(first, s.Jobs[i].ID) {
					t.Fatalf("%d jobs are ahead of job %d, first %v", count, s.Jobs[i].ID, first)
				}
			}
			s.Step()
		}
	})
}

func drawRanks(t *rapid.T, s *site) {
	tier, priority := rapid.IntRange(0, 1).Draw(t, "tier"), rapid.Int64Range(0, 3).Draw(t, "priority")
	if len(s.Jobs) > 0 && s.Jobs[len(s.Jobs)-1].Submitted.Equal(s.Time) {
		j := &s.Jobs[len(s.Jobs)-1]
		ranked(priority)(j)
		inTier(tier)(j)
		rapid.SampledFrom([]func(*cluster.Job){movable, []func(*cluster.Job){preemptible, preempting}[tier]}).Draw(t, "pre-emption")(j)
	} else if rapid.IntRange(0, 3).Draw(t, "outside") == 0 {
		id := s.SubmitOutside(rapid.IntRange(1, 2).Draw(t, "gpus"), outsideAt(tier, priority, rapid.SampledFrom([][]string{nil, {"n0"}}).Draw(t, "nodes")...))
		s.OutsideJob(id).Preemption.Class = []string{"scavenger", ""}[tier]
		s.Record(id).Length = 5 * round
	}
}

func checkNobodyPasses(t *rapid.T, s *site, last []cluster.Decision) {
	for _, j := range s.Jobs {
		promised := slices.ContainsFunc(last, func(d cluster.Decision) bool { return d.Job == j.ID && !d.Placement.IsZero() })
		if j.State != cluster.Waiting || promised {
			continue
		}
		for _, slot := range s.Decision(j.ID).Placement.Slots {
			for _, o := range s.Outside {
				if o.State == cluster.Waiting && o.Compare(j.Rank) < 0 && (o.Needs[0].Nodes == nil || o.Needs[0].Nodes[slot.Node]) {
					t.Fatalf("job %d passes outside job %d on node %s", j.ID, o.ID, slot.Node)
				}
			}
		}
	}
}

func TestAJobThatIsLargerThanTheCapKeepsNoOtherFromStandingBy(t *testing.T) {
	options := defaults
	options.MaxFixedShare = 0.5
	s := newSite(t, options, gpuNode("a", "v100", 4))
	s.add(4, 1, fixed, ranked(2))
	small := s.add(1, 1, fixed, ranked(1))
	s.SubmitOutside(4, outsideAt(0, 9))
	s.Look()
	s.expectStandingBy(t, small)
}
