package wrapper

import (
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

func TestNearLimit(t *testing.T) {
	for name, c := range map[string]struct {
		limit, lastSave, want time.Duration
	}{
		"a long run saves a grace time ahead": {8 * time.Hour, 0, 2 * time.Minute},
		"a short run keeps most of its time":  {2 * time.Minute, 0, 30 * time.Second},
		"unless its saves are slow":           {2 * time.Minute, 40 * time.Second, 80 * time.Second},
	} {
		end := time.Unix(1e9, 0)
		job := scontrol.Job{Started: end.Add(-c.limit), End: end}
		rules := stopRules{
			now:       time.Now,
			spec:      &jobspec.Spec{Grace: 2 * time.Minute},
			call:      &jobdir.Call{State: jobdir.State{SaveSeconds: c.lastSave.Seconds()}},
			stoppable: true,
		}
		if !rules.nearLimit(job, end.Add(-c.want)) || rules.nearLimit(job, end.Add(-c.want-time.Second)) {
			t.Errorf("%s: the save does not begin %s ahead", name, c.want)
		}
	}
}
