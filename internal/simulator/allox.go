package simulator

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"
)

// alloxWindow bounds the jobs in one matching, whose time is cubic in them.
const alloxWindow = 500

// allox is AlloX (EuroSys '20) as the Gavel authors model it. It queues the
// waiting jobs on the free GPUs so that their completion times sum to the least,
// and starts the first of each queue. A job is stopped only to move to a faster
// GPU that would stand idle.
type allox struct{}

func checkAllox(s *Simulation) error {
	if i := slices.IndexFunc(s.tasks, func(t task) bool { return t.GPUs > 1 }); i >= 0 {
		return fmt.Errorf("allox schedules only single-GPU jobs, but job %q has %d", s.tasks[i].ID, s.tasks[i].GPUs)
	}
	return nil
}

func (allox) schedule(_ context.Context, e *engine) (time.Duration, error) {
	startWaiting(e)
	for promote(e) {
		startWaiting(e)
	}
	return never, nil
}

// promote moves the oldest job that would end sooner on a free GPU, if there is one.
func promote(e *engine) bool {
	if e.pool.left == 0 {
		return false
	}
	for _, j := range e.active {
		if !j.running() || j.Fixed {
			continue
		}
		best, ends := j.gpuType, j.ends
		for t, speed := range j.speeds {
			if speed <= j.speeds[j.gpuType] || e.pool.find(j.task, t).IsZero() {
				continue
			}
			if there := e.now + e.config.RestartCost + duration((j.Steps-j.doneAt(e.now))/speed); there < ends {
				best, ends = t, there
			}
		}
		if best != j.gpuType {
			e.stop(j)
			e.start(j, e.pool.find(j.task, best))
			return true
		}
	}
	return false
}

func startWaiting(e *engine) {
	for before := -1; e.pool.left > 0 && e.pool.left != before; {
		before = e.pool.left
		free := make([]int, len(e.machines.types))
		for t := range free {
			free[t] = e.pool.freeOf(t)
		}
		for t, queue := range queueUp(waitingFor(e, free), free) {
			// The shortest jobs of a type are the first on its GPUs.
			slices.SortStableFunc(queue, func(a, b *job) int { return cmp.Compare(a.Steps/a.speeds[t], b.Steps/b.speeds[t]) })
			for _, j := range queue {
				if where := e.pool.find(j.task, t); !where.IsZero() {
					e.start(j, where)
				}
			}
		}
	}
}

// waitingFor lists the oldest jobs that could use a free GPU.
func waitingFor(e *engine, free []int) []*job {
	var jobs []*job
	for _, j := range e.active {
		for t, speed := range j.speeds {
			if !j.running() && speed > 0 && free[t] > 0 && len(jobs) < alloxWindow {
				jobs = append(jobs, j)
				break
			}
		}
	}
	return jobs
}

// queueUp divides jobs between types. The job that is kth from the end of a
// GPU's queue delays k jobs, itself included, so that place costs k run times.
func queueUp(jobs []*job, free []int) [][]*job {
	var types []int
	for t, n := range free {
		if n > 0 {
			types = append(types, t)
		}
	}
	queues := make([][]*job, len(free))
	if len(types) == 1 {
		queues[types[0]] = jobs
		return queues
	}
	// No type can need more than its len(jobs) cheapest places.
	places := match(len(jobs), len(jobs)*len(types), func(i, place int) float64 {
		t := types[place%len(types)]
		k := place/len(types)/free[t] + 1
		return float64(k) * jobs[i].Steps / jobs[i].speeds[t]
	})
	for i, place := range places {
		t := types[place%len(types)]
		queues[t] = append(queues[t], jobs[i])
	}
	return queues
}

// match gives each row a column of its own at the least total cost, by the
// Hungarian method. A cost may be infinite, if some matching avoids all such.
func match(rows, columns int, cost func(row, column int) float64) []int {
	// The extra column is where the path of each new row begins.
	root := columns
	rowOf := slices.Repeat([]int{-1}, columns+1)
	rowPrice, columnPrice := make([]float64, rows), make([]float64, columns+1)
	before := make([]int, columns)
	for row := range rows {
		rowOf[root] = row
		slack := slices.Repeat([]float64{math.Inf(1)}, columns)
		reached := make([]bool, columns+1)
		at := root
		for rowOf[at] >= 0 {
			reached[at] = true
			from, next := rowOf[at], -1
			for c := range columns {
				if reached[c] {
					continue
				}
				if reduced := cost(from, c) - rowPrice[from] - columnPrice[c]; reduced < slack[c] {
					slack[c], before[c] = reduced, at
				}
				if next < 0 || slack[c] < slack[next] {
					next = c
				}
			}
			step := slack[next]
			for c, ok := range reached {
				if ok {
					rowPrice[rowOf[c]] += step
					columnPrice[c] -= step
				} else {
					slack[c] -= step
				}
			}
			at = next
		}
		for ; at != root; at = before[at] {
			rowOf[at] = rowOf[before[at]]
		}
	}
	columnOf := make([]int, rows)
	for c, row := range rowOf[:columns] {
		if row >= 0 {
			columnOf[row] = c
		}
	}
	return columnOf
}
