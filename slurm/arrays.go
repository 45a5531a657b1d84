package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// The waiting tasks of an array share one record, which can only be released
// whole. So Gavel holds that record, and splits off as many tasks as could take
// turns. The last task keeps the record.

// maxSplit bounds the tasks of one array that are split off at a time: reading
// the shared record fetches them all.
const maxSplit = 256

// arrayOf returns the record that a task was split from, if it is still there.
func (c *Cluster) arrayOf(j *job) *job {
	return c.queue.jobs[cluster.JobID(j.raw.ArrayJobID.Int())]
}

// tasksByArray groups the jobs that are single tasks.
func tasksByArray(jobs []*job) map[int64][]*job {
	arrays := map[int64][]*job{}
	for _, j := range jobs {
		if array := j.raw.ArrayJobID.Int(); array != 0 && !j.unsplit() {
			arrays[array] = append(arrays[array], j)
		}
	}
	return arrays
}

// throttle blocks the waiting tasks beyond an array's limit. Those that have
// begun go first, so a task that is moved does not lose its place.
func throttle(tasks []*job, views map[*job]*cluster.Job) {
	limit := 0
	for _, j := range tasks {
		limit = max(limit, int(j.raw.ArrayMaxTasks.Int()))
	}
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(j *job) bool { return views[j].State == cluster.Blocked })
	if limit == 0 || len(tasks) <= limit {
		return
	}
	slices.SortFunc(tasks, func(a, b *job) int {
		return cmp.Or(cmp.Compare(views[b].State, views[a].State), cmp.Compare(min(b.run(), 1), min(a.run(), 1)),
			cmp.Compare(a.raw.ArrayTaskID.Int(), b.raw.ArrayTaskID.Int()))
	})
	for _, j := range tasks[limit:] {
		if views[j].State == cluster.Waiting {
			views[j].State, views[j].Reason = cluster.Blocked, fmt.Sprintf("its array may run %d tasks at a time", limit)
		}
	}
}

// toSplit returns the tasks to split off now, given how many already are.
func (c *Cluster) toSplit(j *job, split int) []string {
	want := min(max(2*c.site.gpus/j.demand.gpus, 2), maxSplit)
	want = min(cmp.Or(int(j.raw.ArrayMaxTasks.Int()), want), want) - split
	// Slurm splits nothing if asked for all the tasks that are left.
	tasks := firstTasks(j.raw.ArrayTaskString, want+1)
	return tasks[:max(len(tasks)-1, 0)]
}

// firstTasks lists up to n tasks of "0-9:2,15%4". Slurm may cut a long list short with "...".
func firstTasks(list string, n int) []string {
	list, _, _ = strings.Cut(list, "%")
	var tasks []string
	for span := range strings.SplitSeq(list, ",") {
		span, stride, _ := strings.Cut(span, ":")
		first, last, _ := strings.Cut(span, "-")
		low, lowErr := strconv.ParseUint(first, 10, 32)
		high, highErr := strconv.ParseUint(cmp.Or(last, first), 10, 32)
		step, stepErr := strconv.ParseUint(cmp.Or(stride, "1"), 10, 32)
		if cmp.Or(lowErr, highErr, stepErr) != nil || step == 0 {
			break
		}
		for task := low; task <= high && len(tasks) < n; task += step {
			tasks = append(tasks, strconv.FormatUint(task, 10))
		}
	}
	return tasks
}

// split gives tasks records of their own, which inherit the hold and the lease.
// REST cannot name a task.
func (c *Cluster) split(ctx context.Context, t *turn) error {
	tasks := c.toSplit(t.job, c.ledger.split[int64(t.id)])
	c.ledger.split[int64(t.id)] += len(tasks)
	t.stale, c.queue.flooded = true, true
	return c.wire.Command(ctx, t.why("split tasks off the array, to schedule them one by one"),
		"hold", fmt.Sprintf("%d_[%s]", t.id, strings.Join(tasks, ",")))
}
