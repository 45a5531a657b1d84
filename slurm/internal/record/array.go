package record

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Unsplit reports whether the record stands for several tasks of an array.
func (j *Job) Unsplit() bool {
	return j.Raw.ArrayTaskString != "" && !strings.Contains(j.Label, "_")
}

// labelOf builds the label from numbers alone, so it is safe as an argument.
func labelOf(raw *rest.Job) string {
	task, err := strconv.ParseUint(strings.Split(raw.ArrayTaskString, "%")[0], 10, 32)
	switch {
	case raw.ArrayJobID.Int() != 0 && raw.ArrayTaskID.Set:
		return fmt.Sprintf("%d_%d", raw.ArrayJobID.Int(), raw.ArrayTaskID.Int())
	case err == nil:
		return fmt.Sprintf("%d_%d", raw.JobID, task)
	}
	return strconv.FormatInt(raw.JobID, 10)
}

// FirstTasks lists up to n tasks of "0-9:2,15%4". Slurm may cut a long list short with "...".
func FirstTasks(list string, n int) []string {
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
