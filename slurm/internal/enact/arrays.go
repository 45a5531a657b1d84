package enact

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot"
)

// The waiting tasks of an array share one record, which can only be released
// whole. So Gavel parks that record, and splits off as many tasks as could take
// turns. The last task keeps the record.

// maxWaiting bounds the tasks of one array that wait in records of their own: reading
// the shared record fetches them all.
const maxWaiting = 256

// tasksToSplit returns the tasks to split off now, given the GPUs of the site. They come in batches, while enough others wait.
func tasksToSplit(array *record.Job, split snapshot.SplitTasks, gpus int) []string {
	want := max(2*gpus/array.Demand.GPUs, 2)
	want = min(min(cmp.Or(int(array.Raw.ArrayMaxTasks.Int()), want), want)-split.All, maxWaiting-split.Waiting)
	if want <= split.Waiting/3 {
		return nil
	}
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
