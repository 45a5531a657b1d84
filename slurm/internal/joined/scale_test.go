package joined

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

func nodesOf(count, gpus int) (nodes []*slurmtest.Node) {
	for i := range count {
		nodes = append(nodes, &slurmtest.Node{Name: fmt.Sprint("n", i), GPUType: []string{"v100", "k80"}[i%2], GPUs: gpus})
	}
	return nodes
}

func TestShortJobsFollowEachOtherAsUnderSlurm(t *testing.T) {
	const seconds = 120
	var done [2]int
	t.Cleanup(func() {
		if done[1] < done[0]*97/100 {
			t.Errorf("%d jobs end under Gavel, and %d under Slurm", done[1], done[0])
		}
	})
	for i, name := range []string{"Slurm", "Gavel"} {
		t.Run(name, func(t *testing.T) {
			scenario(t, nodesOf(2, 4), func(_ *testing.T, s *site) {
				for range 250 {
					s.submit(notWrapped, func(j *slurmtest.Job) { j.Work, j.Speeds = 5, nil })
				}
				if name == "Gavel" {
					s.newService().start()
				}
				ended := func() int {
					return len(slices.DeleteFunc(slices.Clone(s.slurm.Jobs), func(j *slurmtest.Job) bool { return !j.Ended() }))
				}
				s.pass(round)
				before := ended()
				s.pass(seconds * time.Second)
				done[i] = ended() - before
			})
		})
	}
}

func TestHandOversSideBySideLoseNoWork(t *testing.T) {
	scenario(t, nodesOf(6, 2), func(t *testing.T, s *site) {
		for i := range 30 {
			s.submit(func(j *slurmtest.Job) { j.UserName = fmt.Sprint("user", i%3) })
		}
		v := s.newService()
		v.concurrent = 8
		v.start()
		s.await("every job's turn", 2*longestTurn, func() bool {
			return !slices.ContainsFunc(s.slurm.Jobs, func(j *slurmtest.Job) bool { return j.Steps == 0 })
		})
		if err := v.stop(); err != nil || v.cluster.Misses() > 0 {
			t.Errorf("%d misses; the stop: %v", v.cluster.Misses(), err)
		}
		checkNoWorkLost(t, s)
	})
}

func TestReadingsSideBySideTakeOneJobOfEachRequest(t *testing.T) {
	const requests, each = 10, 40
	scenario(t, nodesOf(1, 1), func(t *testing.T, s *site) {
		for i := range requests * each {
			s.submit(notWrapped, func(j *slurmtest.Job) { j.TimeLimit = rest.N(int64(60 + i/each)) })
		}
		v := s.newService()
		v.concurrent, v.latency = 8, time.Millisecond
		v.start()
		s.pass(10 * time.Second)
		if known := len(v.status().Jobs); known != requests*each {
			t.Errorf("%d jobs are known", known)
		}
		if err := v.stop(); err != nil {
			t.Fatal(err)
		}
		if reads := strings.Count(v.auditLog.String(), "it is new, or has changed"); reads == 0 || reads > requests {
			t.Errorf("%d waiting jobs are read, for %d different requests", reads, requests)
		}
	})
}

var (
	longQueue  = flag.Int("queue", 1000, "the jobs in TestTakingOverALongQueue")
	queueRuns  = flag.Int("queue-runs", 1, "its runs, of which the median counts")
	mostGrowth = flag.Float64("most-growth", math.Inf(1), "the most CPU time that they may take, over that of a tenth of them")
)

// It also measures the CPU time, the double's included, for the queue and for a tenth of it. A benchmark could not have the fake clock.
func TestTakingOverALongQueue(t *testing.T) {
	long(t)
	watch := round + time.Duration(*longQueue/150)*time.Second
	growths := make([]float64, max(*queueRuns, 1))
	for i := range growths {
		tenth := takeOver(t, *longQueue/10, watch)
		growths[i] = takeOver(t, *longQueue, watch) / tenth
	}
	slices.Sort(growths)
	median := growths[len(growths)/2]
	t.Logf("%d jobs take %.1f times the CPU of a tenth of them, the median of %.1f", *longQueue, median, growths)
	if median > *mostGrowth {
		t.Errorf("the target is %v times", *mostGrowth)
	}
}

// takeOver starts a controller on a queue, which it must take over within watch, and returns the CPU seconds of that time.
func takeOver(t *testing.T, jobs int, watch time.Duration) (cpu float64) {
	play(t, nodesOf(6, 4), func(t *testing.T, s *site) {
		for i := range jobs {
			s.submit(func(j *slurmtest.Job) { j.UserName = fmt.Sprint("user", i%20) })
		}
		began := clustertest.CPUTime()
		s.newService().start()
		s.pass(watch)
		if i := slices.IndexFunc(s.slurm.Jobs, func(j *slurmtest.Job) bool { return !j.StartTime.Set && j.AdminComment == "" }); i >= 0 {
			t.Errorf("job %d of %d has not been taken over", i+1, jobs)
		}
		cpu = (clustertest.CPUTime() - began).Seconds()
	})
	t.Logf("%d jobs take %.1f CPU seconds", jobs, cpu)
	return cpu
}
