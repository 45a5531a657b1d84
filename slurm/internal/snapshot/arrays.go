package snapshot

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// task is a task of an array that has a record of its own.
type task struct {
	record *record.Job
	seen   *cluster.Job
}

// SplitTasks counts the tasks of an array that have records of their own, and run or could.
type SplitTasks struct{ All, Waiting int }

// tasksOf is cluster.Job.Tasks. It is 0 for an array whose tasks Slurm would start in a way that Gavel would not.
func (rs *Rules) tasksOf(j *jobcache.Job) int {
	r := j.Record
	if !r.Unsplit() || rs.whyIneligible(j, rs.now) != "" {
		return 0
	}
	limit := int(r.Raw.ArrayMaxTasks.Int())
	// Under a throttle, a new task would take the place of one that is being moved.
	if limit > 0 && j.Profile().Movable && !j.Brief() {
		return 0
	}
	return min(max(j.Tasks(), 2), cmp.Or(limit, math.MaxInt))
}

// throttleArrays blocks the waiting tasks beyond each array's limit, and counts the tasks of each.
func throttleArrays(jobs []*jobcache.Job, seen map[*jobcache.Job]*cluster.Job) map[cluster.JobID]SplitTasks {
	arrays, split := map[cluster.JobID][]task{}, map[cluster.JobID]SplitTasks{}
	for _, j := range jobs {
		r := j.Record
		array := cluster.JobID(r.Raw.ArrayJobID.Int())
		if array == 0 || r.Unsplit() || seen[j] == nil {
			continue
		}
		arrays[array] = append(arrays[array], task{r, seen[j]})
		// A task that someone has held or paused must not stall the rest.
		if !r.Report.Paused && !r.HeldByOthers() {
			count := split[array]
			if count.All++; r.Pending() {
				count.Waiting++
			}
			split[array] = count
		}
	}
	for _, tasks := range arrays {
		throttle(tasks)
	}
	return split
}

// throttle lets the tasks that have begun go first, so that one that is moved does not lose its place.
func throttle(tasks []task) {
	limit := 0
	for _, t := range tasks {
		limit = max(limit, int(t.record.Raw.ArrayMaxTasks.Int()))
	}
	tasks = slices.DeleteFunc(tasks, func(t task) bool { return t.seen.State == cluster.Blocked })
	if limit == 0 || len(tasks) <= limit {
		return
	}
	slices.SortFunc(tasks, func(a, b task) int {
		return cmp.Or(cmp.Compare(b.seen.State, a.seen.State), cmp.Compare(min(b.seen.Run, 1), min(a.seen.Run, 1)),
			cmp.Compare(a.record.Raw.ArrayTaskID.Int(), b.record.Raw.ArrayTaskID.Int()))
	})
	for _, t := range tasks[limit:] {
		if t.seen.State == cluster.Waiting {
			t.seen.State, t.seen.Reason = cluster.Blocked, fmt.Sprintf("its array may run %d tasks at a time", limit)
		}
	}
}
