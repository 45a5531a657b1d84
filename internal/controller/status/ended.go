package status

import (
	"fmt"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// maxRunsShown keeps a long job's last runs in sight.
const maxRunsShown = 20

// ExplainEnded says where a job ran that has left the queue, and why there.
func ExplainEnded(life accounting.Life, now time.Time) string {
	var t text
	t.line("Job %s (%s) of %s has ended, at %s. sacct says how.", life.ID, life.Name, life.User, clock(life.At, now))
	t.line("")
	if len(life.Runs) == 0 {
		t.line("Gavel never saw it run. It was in the queue for %s.", span(life.At.Sub(life.Submitted)))
	} else if wait, first := life.Runs[0].Wait(); first {
		t.line("Waited:    %s, from its submission at %s.", span(wait), clock(life.Submitted, now))
	}
	if life.Reason != "" {
		t.line("Last wait: %s.", life.Reason)
	}
	moves, saved := 0, 0.0
	runs := report.Table{Header: []string{"RUN", "FROM", "FOR", "GPUS", "WHY THERE", "WHY STOPPED"}}
	for i, run := range life.Runs {
		if saved += run.Saved; run.Moved {
			moves++
		}
		if i >= len(life.Runs)-maxRunsShown {
			runs.Rows = append(runs.Rows, []string{
				strconv.Itoa(run.Number), clock(run.From, now), span(run.To.Sub(run.From)), fmt.Sprintf("%g %s", run.GPUs, run.GPUType), run.Reason, run.StopReason,
			})
		}
	}
	switch {
	case moves > 0 && saved >= 0:
		t.line("Moving:    %s saved %s GPU hours.", count(moves, "move"), amount(saved/3600))
	case moves > 0:
		t.line("Moving:    %s cost %s GPU hours.", count(moves, "move"), amount(-saved/3600))
	}
	if len(runs.Rows) > 0 {
		t.table(runs)
	}
	return t.String()
}
