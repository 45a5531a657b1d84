package rounds

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

func TestUpdateMeetsTheSharesOfJobsThatItSeldomLooksAt(t *testing.T) {
	const jobs, gpus, rounds = 200, 6, 6000
	s := newSite(t, defaults, gpuNode("v", "v100", gpus))
	shares := make([]float64, jobs)
	for i := range shares {
		shares[i] = float64(1+i%4) * gpus / (2.5 * jobs)
		s.add(1, shares[i])
	}
	s.Step()
	now, looks, ran := s.Time, 0, make([]float64, jobs)
	lookUp := func(id cluster.JobID) *cluster.Job {
		looks++
		return s.Job(id)
	}
	for range rounds {
		now = now.Add(round)
		for range 2 { // The second sees the hand-overs done.
			for _, d := range s.planner.Update(cluster.Changes{Time: now, Job: lookUp}).Decisions {
				if j := s.Job(d.Job); d.Placement.IsZero() {
					j.State, j.Placement = cluster.Waiting, d.Placement
				} else if j.State != cluster.Running {
					j.State, j.Placement, j.Started = cluster.Running, d.Placement, now
				}
			}
		}
		for i, j := range s.Jobs {
			if j.State == cluster.Running {
				ran[i] += 1.0 / rounds
			}
		}
	}
	for i := range shares {
		if math.Abs(ran[i]/shares[i]-1) > 0.1 {
			t.Errorf("job %d ran for %.4f of the time, want %.4f", i+1, ran[i], shares[i])
		}
	}
	if each := looks / rounds; each > 3*gpus {
		t.Errorf("it looked at %d jobs in a round, on %d GPUs", each, gpus)
	}
}

func TestAWaitingListRanksAFixedJobByAllItsSharesTogether(t *testing.T) {
	s := newSite(t, defaults, gpuNode("v", "v100", 1), gpuNode("k", "k80", 1))
	s.add(1, 1, fixed)
	s.allot(s.Submit(1, fixed), "k80", 1)
	s.Run(round)
	whole, split := s.add(1, 0.4, fixed), s.add(1, 0.3, fixed)
	s.allot(split, "k80", 0.2)
	s.Step()

	var w waitingList
	jobs := s.planner.queue.byID
	w.add(jobs[whole], 0, &s.planner.clock)
	w.add(jobs[split], 0, &s.planner.clock)
	v100 := slices.IndexFunc(w.lists, func(l *offerList) bool {
		return len(l.entries) == 2 && s.planner.nodes.Types()[l.offer.gpuType] == "v100"
	})
	for _, booked := range []float64{0, 100 * round.Seconds()} {
		if best := w.lists[v100].best(1, booked, forever)[0].id; best != split {
			t.Errorf("after %v s job %d is first, whose share is 0.4, and not the one with 0.3 and 0.2", booked, best)
		}
	}
}

func TestAWaitingListFindsTheBestAsASortWould(t *testing.T) {
	random, l, booked := rand.New(rand.NewPCG(1, 2)), &offerList{}, 0.0
	var w waitingList
	for range 2000 {
		for len(l.entries) < 500 {
			o := outlook{base: random.NormFloat64(), slope: random.Float64() / 100, holds: time.Duration(random.IntN(10))}
			o.base -= o.slope * booked
			l.put(len(l.entries), listEntry{o, &job{options: make([]option, 1)}}, booked)
		}
		booked += random.Float64()
		count, within := 1+random.IntN(8), time.Duration(random.IntN(12))
		sorted := slices.DeleteFunc(slices.Clone(l.entries), func(e listEntry) bool { return e.holds > within })
		slices.SortFunc(sorted, func(a, b listEntry) int { return cmp.Compare(b.at(booked), a.at(booked)) })
		best := l.best(count, booked, within)
		if !slices.EqualFunc(best, sorted[:min(count, len(sorted))], func(j *job, e listEntry) bool { return j == e.job }) {
			t.Fatalf("at %v s, the best %d that hold GPUs for at most %d differ from those of a sort", booked, count, within)
		}
		for _, j := range best {
			w.remove(j, booked)
		}
	}
}
