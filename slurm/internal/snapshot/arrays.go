package snapshot

import (
	"cmp"
	"fmt"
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

// throttleArrays blocks the waiting tasks beyond each array's limit. It returns
// how many tasks are split off each array.
func throttleArrays(jobs []*jobcache.Job, seen map[*jobcache.Job]*cluster.Job) map[cluster.JobID]int {
	arrays, split := map[cluster.JobID][]task{}, map[cluster.JobID]int{}
	for _, j := range jobs {
		r := j.Record
		array := cluster.JobID(r.Raw.ArrayJobID.Int())
		if array == 0 || r.Unsplit() || seen[j] == nil {
			continue
		}
		arrays[array] = append(arrays[array], task{r, seen[j]})
		// A task that someone has held or paused must not stall the rest.
		if !r.Report.Paused && !r.HeldByOthers() {
			split[array]++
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
