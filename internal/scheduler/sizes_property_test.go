package scheduler

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

var sites = flag.Uint64("sites", 40, "the number of random sites on which jobs are resized")

// A trouble is a site at which things happen at random. The World checks every plan against the nodes and the requests.
type trouble struct {
	*site
	*rand.Rand
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newTrouble(t *testing.T, seed uint64) trouble {
	r := rand.New(rand.NewPCG(seed, 0))
	options := siteOptions("elastic")
	options.Agnostic, options.MaxFixedShare = r.IntN(6) == 0, oneOf(r, 1, 1, 0.9)
	var nodes []cluster.Node
	for i := range 1 + r.IntN(4) {
		nodes = append(nodes, gpuNode(fmt.Sprint("n", i), oneOf(r, "k80", "v100"), oneOf(r, 2, 4, 4, 8)))
	}
	s := newSite(t, options, nodes...)
	s.StopDelay, s.StartDelay = time.Duration(r.IntN(4))*s.Tick, time.Duration(r.IntN(2))*s.Tick
	s.Multifactor.Total = float64(r.IntN(2))
	return trouble{s, r}
}

func (s trouble) submit() {
	edit := func() func(*cluster.Job) {
		return oneOf(s.Rand, func(*cluster.Job) {}, fixed, speedup(2), speedup(5),
			func(j *cluster.Job) { j.Request.MaxNodes = 4 },
			func(j *cluster.Job) { j.Request.CPUsPerGPU = 15 },
			func(j *cluster.Job) { j.Request.MemoryMBPerNode = 400_000 },
			func(j *cluster.Job) { j.Request.Exclusive = true },
			func(j *cluster.Job) { j.Request.Types = []string{"k80"} },
			func(j *cluster.Job) { j.Request.Nodes = map[string]bool{"n0": true, "n2": true} },
			func(j *cluster.Job) { j.Movable, j.Request.Interactive = false, true },
			func(j *cluster.Job) { j.Rank.Tier = 1 },
			func(j *cluster.Job) { j.Rank.Priority = s.Int64N(3) },
			func(j *cluster.Job) { j.User = "bob" },
			func(j *cluster.Job) { j.TimeLeft = 9 * shortRound })
	}
	s.Submit(oneOf(s.Rand, 1, 1, 2, 4), edit(), edit(), oneOf(s.Rand, sized(), sized(1, 2, 4), sized(1, 2, 4, 8), sized(1, 2, 3, 4, 6)))
}

func (s trouble) happen(t *testing.T) {
	event := s.IntN(24)
	if event < 3 || len(s.Jobs) == 0 {
		s.submit()
		return
	}
	switch job := &s.Jobs[s.IntN(len(s.Jobs))]; event {
	case 3, 4:
		s.End(job.ID)
	case 5:
		next := map[cluster.State]cluster.State{cluster.Waiting: cluster.Blocked, cluster.Blocked: cluster.Waiting, cluster.Running: cluster.Stopping}
		if state, ok := next[job.State]; ok {
			job.State = state
		}
	case 6:
		node := &s.Nodes[s.IntN(len(s.Nodes))]
		node.Closed = map[string]string{"": "drained"}[node.Closed]
	case 7:
		s.Scheduler, s.Plan.Decisions = newSite(t, s.options).Scheduler, nil
	case 8:
		job.Sizes = slices.DeleteFunc(slices.Clone(job.Sizes), func(cluster.Request) bool { return s.IntN(3) == 0 })
	case 9:
		if job.State == cluster.Running { // Slurm's own counts need not match the size's.
			job.Request.MaxNodes = len(job.Placement.Slots)
		}
	case 10:
		s.Record(s.SubmitOutside(oneOf(s.Rand, 1, 2), func(j *cluster.OutsideJob) { j.Priority = s.Int64N(3) })).Length = 5 * shortRound
	}
}

// step also sees that no running job is stopped within a round.
func (s trouble) step(t *testing.T) {
	var staying []cluster.JobID
	for _, d := range s.Plan.Decisions {
		if job := s.Job(d.Job); job != nil && job.State == cluster.Running && slices.Equal(job.Placement.Slots, d.Placement.Slots) {
			staying = append(staying, job.ID)
		}
	}
	before, _ := s.planner.Round()
	s.Step()
	if after, _ := s.planner.Round(); after == before && slices.ContainsFunc(staying, func(id cluster.JobID) bool { return s.Job(id) != nil && s.Job(id).State != cluster.Running }) {
		t.Fatal("a job is stopped within a round")
	}
	if explained := s.Explain(); explained.Solve.Failures > 0 || len(explained.Warnings) > 0 {
		t.Fatalf("%+v, %q", explained.Solve, explained.Warnings)
	}
}

func forEachTrouble(t *testing.T, then func(*testing.T, trouble)) {
	for seed := range *sites {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := newTrouble(t, seed)
			for range 80 {
				s.happen(t)
				s.step(t)
			}
			for i := range s.Nodes {
				s.Nodes[i].Closed = ""
			}
			then(t, s)
		})
	}
}

func TestEveryJobThatFitsEndsAfterAnyEvents(t *testing.T) {
	forEachTrouble(t, func(t *testing.T, s trouble) {
		for _, job := range s.Jobs {
			s.Record(job.ID).Length = s.Record(job.ID).Ran + 5*shortRound
		}
		s.Run(200 * shortRound)
		for _, job := range s.Explain().Jobs {
			if job.LeftOut == "" {
				t.Errorf("job %d is left: %s", job.Job, s.Decision(job.Job).Reason)
			}
		}
	})
}

// Jobs that all have GPUs take no turns, so any restart that recurs is waste.
func TestSizesSettleAfterAnyEvents(t *testing.T) {
	restarts := func(s trouble) (sum int) {
		for _, job := range s.Jobs {
			sum += job.Run
		}
		return sum
	}
	forEachTrouble(t, func(t *testing.T, s trouble) {
		s.Jobs = slices.DeleteFunc(s.Jobs, func(j cluster.Job) bool { return j.State != cluster.Running })
		s.Run(100 * shortRound)
		before, waited := restarts(s), false
		for range 200 {
			s.step(t)
			waited = waited || slices.ContainsFunc(s.Plan.Decisions, func(d cluster.Decision) bool { return d.Placement.IsZero() }) ||
				slices.ContainsFunc(s.Problem().Jobs, func(j policy.Job) bool { return j.Boost > 1 })
		}
		if after := restarts(s); after > before && !waited {
			t.Errorf("%d more restarts were made", after-before)
		}
	})
}
