package enact

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// The waiting tasks of an array share one record, which can only be released
// whole. So Gavel parks that record, and splits off as many tasks as could take
// turns. The last task keeps the record.

// maxSplit bounds the tasks of one array that are split off at a time: reading
// the shared record fetches them all.
const maxSplit = 256

// tasksToSplit returns the tasks to split off now, given how many already are, and the GPUs of the site.
func tasksToSplit(array *record.Job, already, gpus int) []string {
	want := min(max(2*gpus/array.Demand.GPUs, 2), maxSplit)
	want = min(cmp.Or(int(array.Raw.ArrayMaxTasks.Int()), want), want) - already
	// Slurm splits nothing if asked for all the tasks that are left.
	tasks := record.FirstTasks(array.Raw.ArrayTaskString, want+1)
	return tasks[:max(len(tasks)-1, 0)]
}

// split gives tasks records of their own, which inherit the begin time and the lease.
// Any update does that, also one that changes nothing, but REST cannot name a task.
func (w *writer) split(ctx context.Context, array *jobcache.Job, tasks []string) error {
	array.MarkStale()
	w.jobs.ExpectNewJobs()
	list := fmt.Sprintf("%d_[%s]", array.ID, strings.Join(tasks, ","))
	args := []string{"update", "JobId=" + list, fmt.Sprint("Nice=", array.Record.Raw.Nice)}
	if count := array.Record.TasksToKeep(); count != nil {
		args = append(args, fmt.Sprint("NumTasks=", *count))
	}
	return w.client.Command(ctx, array.Why("split tasks off the array, to schedule them one by one"), args...)
}
