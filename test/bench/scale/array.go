package main

import (
	"flag"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var arrayMinutes = flag.Int("minutes", 5, "how long the array of short tasks is watched")

// A scheduler is plain Slurm if its mode is empty.
type scheduler struct{ name, mode string }

var schedulers = []scheduler{{"Slurm", ""}, {"Cooperative", "cooperative"}, {"Full", "full"}}

// start runs the controller, if there is one, with its default round.
func (sched scheduler) start(s *sandbox.Sandbox) {
	if sched.mode != "" {
		s.StartController("round: 6m\nmode: " + sched.mode)
	}
}

// shortTask notes when its five seconds began and ended.
const shortTask = `a=$(date +%s.%N); sleep 5; echo "$a $(date +%s.%N)" >>"$HOME/runs"`

// shortTasks has the clusters of one run side by side.
func shortTasks(t sandbox.T, runs int) *table {
	const tasks, gpus = 5000, 24
	results := newTable("%d tasks of 5 s on %d GPUs", tasks, gpus)
	cases := []struct {
		scheduler
		users []string
	}{{schedulers[0], []string{"alice"}}, {schedulers[1], []string{"alice"}}, {schedulers[2], []string{"alice"}}, {scheduler{"Full, two users' arrays", "full"}, []string{"alice", "bob"}}}
	for range runs {
		scope := &sandbox.Scope{T: t}
		sandboxes, began := make([]*sandbox.Sandbox, len(cases)), make([]time.Time, len(cases))
		var ready sync.WaitGroup
		for i, c := range cases {
			ready.Go(func() {
				sandboxes[i] = sandbox.Start(scope, sandbox.Options{Conf: []string{"MaxArraySize=10001", "MinJobAge=300"}})
				c.start(sandboxes[i])
			})
		}
		ready.Wait()
		for i, c := range cases {
			began[i] = time.Now()
			for _, user := range c.users {
				sandboxes[i].Sbatch(user, fmt.Sprint("--array=1-", tasks/len(c.users)), "--gpus=1", "--output=/dev/null", "--wrap", shortTask)
			}
		}
		span := time.Duration(*arrayMinutes) * time.Minute
		time.Sleep(span + 10*time.Second) // until the last task that counts has ended
		for i, c := range cases {
			s, from, to := sandboxes[i], began[i], began[i].Add(span)
			spans := s.Run("root", "cat /home/*/runs")
			results.add("GPUs busy, %", c.name, 100*busyGPUs(spans, from, to)/gpus)
			results.add("  in the first minute", c.name, 100*busyGPUs(spans, from, from.Add(time.Minute))/gpus)
			results.add("  in the last minute", c.name, 100*busyGPUs(spans, to.Add(-time.Minute), to)/gpus)
			if c.mode != "" {
				results.add("Requests for each task", c.name, float64(len(s.Audit()))/float64(strings.Count(spans, "\n")+1))
			}
		}
		scope.End()
	}
	return results
}

// busyGPUs is the mean number over a period, from the lines of shortTask.
func busyGPUs(spans string, from, to time.Time) float64 {
	low, high, seconds := float64(from.UnixMilli())/1000, float64(to.UnixMilli())/1000, 0.0
	for line := range strings.Lines(spans) {
		var began, ended float64
		if _, err := fmt.Sscan(line, &began, &ended); err == nil {
			seconds += max(min(ended, high)-max(began, low), 0)
		}
	}
	return seconds / (high - low)
}
