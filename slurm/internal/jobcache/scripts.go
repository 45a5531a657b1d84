package jobcache

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
)

// scriptBudget is how far into a Refresh batch scripts are still read.
const scriptBudget = 500 * time.Millisecond

// readScripts looks for the wrapper in the batch scripts of jobs that have never
// run. A hint only improves a job's first placement, so a failure is passed
// over, and after a flood of submissions the hints come slowly.
func (c *Cache) readScripts(ctx context.Context, deadline time.Time) {
	now := c.config.Now
	if c.config.Site.Settings() == nil || c.scriptReads.TokensAt(now()) < 2 {
		return
	}
	lacking := slices.DeleteFunc(slices.Clone(c.jobs), func(j *Job) bool { return !lacksHint(j) })
	for _, j := range bothEnds(lacking) {
		if !now().Before(deadline) {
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
