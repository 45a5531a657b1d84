package jobcache

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
)

// scriptBudget is the time that a Refresh spends on batch scripts, however long its other reads have taken.
const scriptBudget = 500 * time.Millisecond

// readScripts looks for the wrapper in the batch scripts of jobs that have never
// run. A hint only improves a job's first placement, so a failure is passed
// over, and after a flood of submissions the hints come slowly.
//
// Arrays come first, and a few are read whatever the budget: the next plan may start all of their tasks at once.
func (c *Cache) readScripts(ctx context.Context, budget time.Duration) {
	now, deadline := c.config.Now, c.config.Now().Add(budget)
	if c.config.Site.Settings() == nil || c.scriptReads.TokensAt(now()) < 2 {
		return
	}
	var arrays, others []*Job
	for _, j := range c.jobs {
		switch {
		case !lacksHint(j):
		case j.Record.Unsplit():
			arrays = append(arrays, j)
		case budget > 0:
			others = append(others, j)
		}
	}
	for i, j := range slices.Concat(bothEnds(arrays), bothEnds(others)) {
		if i >= min(len(arrays), leastPerBatch) && !now().Before(deadline) {
			return
		}
		if array := c.byID[cluster.JobID(j.Record.Raw.ArrayJobID.Int())]; array != nil && array.hinted {
			j.hint, j.hinted = array.hint, true
			continue
		}
		if !c.scriptReads.AllowN(now(), 1) {
			return
		}
		script, err := c.config.Client.Show(ctx, j.Why("look for gavel-srun in its batch script"), "write", "batch_script", fmt.Sprint(j.ID), "-")
		if j.hinted = true; err != nil {
			return
		}
		j.hint, _ = jobspec.FromScript(script, time.Unix(j.Record.Submitted(), 0))
	}
}

func lacksHint(j *Job) bool {
	r := j.Record
	return j.Live() && !j.hinted && r.InScope && r.Unsupported == "" && r.Pending() && r.Raw.BatchFlag && r.Report.Phase == ""
}
