package simulator

import (
	"container/heap"
	"context"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
)

// A sizeClass is the jobs present that have one size. On equal slices they
// all get the same part of the cluster, so one clock serves them all.
type sizeClass struct {
	gpus int
	// served is the GPU seconds that one job would have had of each GPU since the start.
	served float64
	jobs   byFinish
}

// A sliceHolder is the index of a task, and what its class will have been served when it ends.
type sliceHolder struct {
	task   int
	finish float64
}

// byFinish is a heap with the next job to end on top.
type byFinish []sliceHolder

func (h byFinish) Len() int           { return len(h) }
func (h byFinish) Less(a, b int) bool { return h[a].finish < h[b].finish }
func (h byFinish) Swap(a, b int)      { h[a], h[b] = h[b], h[a] }
func (h *byFinish) Push(x any)        { *h = append(*h, x.(sliceHolder)) }

func (h *byFinish) Pop() (last any) {
	*h, last = (*h)[:len(*h)-1], (*h)[len(*h)-1]
	return last
}

// isolate says how long the measured jobs would take if each of the n jobs present
// had an nth of every type, up to the GPUs that it can use at once.
func (s *Simulation) isolate(ctx context.Context) ([]time.Duration, error) {
	var classes []*sizeClass
	var now time.Duration
	ends, arrived, present := make([]time.Duration, len(s.tasks)), 0, 0
	slowdown := func(c *sizeClass) float64 { return float64(max(s.machines.total, present*c.gpus)) }
	for unfinished := s.measured; unfinished > 0 && ctx.Err() == nil; {
		next := never
		if arrived < len(s.tasks) {
			next = s.tasks[arrived].Arrival
		}
		var ending *sizeClass
		for _, c := range classes {
			if len(c.jobs) == 0 {
				continue
			}
			if at := now + duration(max(c.jobs[0].finish-c.served, 0)*slowdown(c)); at <= next {
				next, ending = at, c
			}
		}
		if next >= workload.Longest {
			return nil, errCentury
		}
		for _, c := range classes {
			c.served += (next - now).Seconds() / slowdown(c)
		}
		if now = next; ending == nil {
			classes = s.giveSlice(classes, arrived)
			arrived, present = arrived+1, present+1
			continue
		}
		i := heap.Pop(&ending.jobs).(sliceHolder).task
		if ends[i], present = now, present-1; s.tasks[i].measured {
			unfinished--
		}
	}
	took := make([]time.Duration, 0, s.measured)
	for i := range s.tasks {
		if s.tasks[i].measured {
			took = append(took, ends[i]-s.tasks[i].submitted())
		}
	}
	return took, ctx.Err()
}

// giveSlice puts the i-th task in its class, which is new if need be.
func (s *Simulation) giveSlice(classes []*sizeClass, i int) []*sizeClass {
	t := &s.tasks[i]
	at := slices.IndexFunc(classes, func(c *sizeClass) bool { return c.gpus == t.GPUs })
	if at < 0 {
		at, classes = len(classes), append(classes, &sizeClass{gpus: t.GPUs})
	}
	var speed float64
	for gpuType, count := range s.machines.counts {
		speed += t.speeds[gpuType] * float64(count)
	}
	heap.Push(&classes[at].jobs, sliceHolder{task: i, finish: classes[at].served + t.Steps/speed})
	return classes
}
