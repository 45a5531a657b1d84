package rounds

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// orderedSite follows Slurm's order, on a site whose priority weights add up to a total.
func orderedSite(t *testing.T, mechanism Mechanism, total float64, nodes ...cluster.Node) *site {
	options := with(mechanism)
	options.SlurmOrder = true
	s := newSite(t, options, nodes...)
	s.Multifactor.Total = total
	return s
}

func TestJobsFirstStartInSlurmsOrder(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := orderedSite(t, mechanisms[seed%2], 1000, gpuNode("k", "k80", 1), gpuNode("v", "v100", 2))
		kind := []func(*cluster.Job){fixed, movable}[seed/2%2]
		var ids []cluster.JobID
		for _, priority := range random.Perm(12) {
			id := s.Submit(1, kind, ranked(int64(priority)))
			s.allot(id, twoTypes[random.IntN(2)], float64(random.IntN(4))/8)
			s.Record(id).Length, ids = time.Duration(1+random.IntN(40))*s.Tick, append(ids, id)
		}
		slices.SortFunc(ids, func(a, b cluster.JobID) int { return s.Job(a).Rank.Compare(s.Job(b).Rank) })
		s.Run(100 * round)
		if len(s.Jobs) > 0 || !slices.IsSortedFunc(ids, func(a, b cluster.JobID) int { return s.Record(a).FirstStart.Compare(s.Record(b).FirstStart) }) {
			t.Errorf("seed %d: %d jobs are left, or jobs %v did not start in that order", seed, len(s.Jobs), ids)
		}
	}
}

func TestWhoGetsTheOneGPU(t *testing.T) {
	hasRun := func(j *cluster.Job) { j.Run = 1 }
	type edits = []func(*cluster.Job)
	// The policy favours the second job.
	for name, c := range map[string]struct {
		ownOrder      bool
		total         float64
		first, second edits
		winner        cluster.JobID
	}{
		"a higher priority":                   {total: 1, first: edits{ranked(2)}, second: edits{ranked(1)}, winner: 1},
		"the same, under Gavel's own order":   {ownOrder: true, total: 1, first: edits{ranked(2)}, second: edits{ranked(1)}, winner: 2},
		"a tie on a site with weights":        {total: 1, winner: 1},
		"a tie on a site without":             {winner: 2},
		"nice on a site without":              {second: edits{ranked(-10)}, winner: 1},
		"a job that has run is the policy's":  {total: 1, first: edits{ranked(2)}, second: edits{hasRun}, winner: 2},
		"a requeued fixed job is not":         {total: 1, first: edits{ranked(2)}, second: edits{hasRun, fixed}, winner: 1},
		"interactive, behind a fresh job":     {total: 1, first: edits{ranked(2)}, second: edits{interactive}, winner: 1},
		"interactive, on a site without":      {first: edits{ranked(2)}, second: edits{interactive}, winner: 2},
		"interactive, before one that ran":    {total: 1, first: edits{interactive}, second: edits{hasRun, ranked(2)}, winner: 1},
		"a higher tier, under any order":      {ownOrder: true, first: edits{inTier(2), hasRun}, second: edits{ranked(9)}, winner: 1},
		"a higher tier before an interactive": {first: edits{inTier(2)}, second: edits{interactive}, winner: 1},
	} {
		t.Run(name, func(t *testing.T) {
			options := defaults
			options.SlurmOrder = !c.ownOrder
			s := newSite(t, options, gpuNode("v", "v100", 1))
			s.Multifactor.Total = c.total
			s.add(1, 0.1, c.first...)
			s.add(1, 0.9, c.second...)
			if s.Step(); s.Job(c.winner).State != cluster.Running {
				t.Errorf("places are %q, want job %d to run", s.where(), c.winner)
			}
		})
	}
}

func TestOnlyBackfillPassesAJobThatSlurmRanksHigher(t *testing.T) {
	s := orderedSite(t, Credit, 1, gpuNode("a", "v100", 4), gpuNode("b", "v100", 1))
	s.add(1, 0, fixed, limit(time.Hour), runningOn("a"))
	large := s.add(4, 0.1, fixed, ranked(9))
	long := s.add(1, 1, fixed, ranked(8), limit(2*time.Hour), only("a"))
	s.add(1, 1, ranked(7), fixed, limit(time.Hour/2), only("a"))
	s.add(1, 1, ranked(6), only("a"))
	s.add(1, 1, ranked(5), fixed)
	s.Look()
	s.expectPlaces(t, "a:1", "", "", "a:1", "a:1", "b:1")
	s.expectStandingBy(t, large)
	s.expectReason(t, long, "Slurm ranks higher")
}

func TestJobsForOtherNodesAreNotHeldUp(t *testing.T) {
	s := orderedSite(t, Credit, 1, gpuNode("a", "v100", 1), gpuNode("b", "v100", 1))
	s.add(1, 0, fixed, runningOn("a"))
	s.add(1, 0.5, runningOn("b"))
	s.add(1, 0, ranked(9), only("a"))
	behind := s.add(1, 0.5, ranked(1), fixed, only("b"))
	if s.Run(20 * round); s.Record(behind).Ran == 0 {
		t.Errorf("the job has had no turn: %s", s.Decision(behind).Reason)
	}
}

func TestAChangeOfPriorityIsSeen(t *testing.T) {
	s := orderedSite(t, Credit, 1, gpuNode("v", "v100", 1))
	s.add(1, 0, fixed, runningOn("v"))
	s.add(1, 0.5, ranked(2))
	s.add(1, 0.5, ranked(1))
	s.Look()
	s.expectReason(t, 3, "Slurm ranks higher")
	s.Job(3).Rank.Priority = 3
	s.Look()
	s.expectReason(t, 2, "Slurm ranks higher")
	s.expectReason(t, 3, "its turn")
}

func TestAhead(t *testing.T) {
	s := orderedSite(t, Credit, 1, gpuNode("a", "v100", 1), gpuNode("b", "v100", 1))
	s.add(1, 0, fixed, runningOn("a"))
	s.add(1, 0, fixed, runningOn("b"))
	s.add(1, 1, ranked(5), only("a"))
	s.add(1, 1, ranked(6))
	s.add(1, 1, ranked(9), only("b"))
	s.add(1, 1, ranked(9), func(j *cluster.Job) { j.Run = 1 })
	s.add(1, 1, ranked(0), inTier(1))
	s.SubmitOutside(1, outsideAt(0, 7))
	s.SubmitOutside(1, outsideAt(0, 6))
	s.SubmitOutside(1, outsideAt(0, 1))
	s.Look()
	if count, first := s.planner.Ahead(2); count != 4 || !slices.Equal(first, []cluster.JobID{7, 8, 4}) {
		t.Errorf("%d jobs are ahead, first %v", count, first)
	}
	if count, _ := s.planner.Ahead(0); count != 0 {
		t.Errorf("%d jobs are ahead of one that runs", count)
	}
}

func TestTiersAreStrict(t *testing.T) {
	for _, mechanism := range mechanisms {
		s := newSite(t, with(mechanism), gpuNode("v", "v100", 2))
		s.add(2, 1, runningOn("v"))
		s.Run(s.Tick)
		high := s.add(1, 0.01, inTier(2))
		s.Run(round)
		s.expectPlaces(t, "", "v:1")
		s.add(1, 0, fixed, limit(10*round), runningOn("v")) // so that the first job gets a reservation
		s.Run(50 * round)
		s.End(3)
		if s.Run(50 * round); s.Job(high).Run != 0 || s.Job(high).State != cluster.Running {
			t.Errorf("%s: the job of the higher tier was stopped", mechanism)
		}
	}
}

func TestAJobGivesWayAtTheEndOfARound(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 1), gpuNode("b", "v100", 1))
	s.add(1, 1, runningOn("a"), func(j *cluster.Job) { j.GiveWay = "another job of its owner has its turn" })
	s.Run(round)
	s.expectPlaces(t, "a:1")
	s.Step()
	s.expectPlaces(t, "")
	s.expectReason(t, 1, "another job of its owner")
}

func TestNoJobPassesOneThatWaitsForOutsideJobsToLeave(t *testing.T) {
	s := orderedSite(t, Credit, 1, gpuNode("a", "v100", 4))
	outside := s.SubmitOutside(1)
	s.RunSlurm()
	large, small := s.add(4, 1, fixed, ranked(2)), s.add(1, 1, fixed, ranked(1))
	s.Run(3 * round)
	s.expectPlaces(t, "", "")
	s.expectStandingBy(t, large, small)
	s.EndOutside(outside)
	s.Step()
	s.expectPlaces(t, "a:4", "")
}

func TestForecastsFollowSlurmsOrder(t *testing.T) {
	s := orderedSite(t, Credit, 1, gpuNode("v", "v100", 1))
	s.add(1, 0, fixed, limit(time.Hour), runningOn("v"))
	second, first := s.add(1, 0.5, fixed, limit(time.Hour), ranked(1)), s.add(1, 0.5, fixed, limit(time.Hour), ranked(2))
	s.Look()
	if a, b := s.Decision(first).Expected.Sub(s.Time), s.Decision(second).Expected.Sub(s.Time); a != time.Hour || b <= a {
		t.Errorf("the jobs are expected after %v and %v, want 1h and later", a, b)
	}
}
