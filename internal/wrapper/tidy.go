package wrapper

import (
	"os"
	"regexp"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

var (
	callLine = regexp.MustCompile(`(?m)^[^#\n]*gavel-srun`)
	// repeats matches what lets one line of shell run more than once.
	repeats = regexp.MustCompile(`(?m)(^|[;\s])(done|xargs|parallel|function)([;\s]|$)|\(\)\s*\{`)
)

// clear removes what only a running program needs. The adapter's checkpoints are among that
// once the work is done, since the script has written the results that it wants.
func (w *workspace) clear(adaptersToo bool) {
	if adaptersToo && !w.isOwners() {
		warnIf(w.log, jobdir.ClearAll(w.checkpoints))
	}
	warnIf(w.log, os.RemoveAll(w.adapter()))
	_ = os.Remove(w.defaultCheckpoints) // only if the program did not use it
}

// tidy removes the job's directory after the script's last call, if no call has saved anything. The
// calls that have finished go into the report, so that a later run still skips them. Unless news
// is set, the report is written only for that.
func (w *workspace) tidy(link *link, report jobrecord.Report, news bool) {
	finished, calls, bare := w.calls.Summary(w.name)
	if bare = bare && !w.tasks && len(finished) <= jobrecord.MaxFinished && w.isLast(link, calls); bare {
		report.Job, report.Run, report.Phase, report.Finished = link.view.job.Label, link.view.run, jobrecord.Exited, finished
		report.Movable = false
	}
	if (news || bare) && link.publish(report) && bare {
		warnIf(w.log, w.calls.Remove())
	}
}

// isLast reports whether the batch script has plainly made all its calls.
func (w *workspace) isLast(link *link, calls int) bool {
	if w.sole || !link.view.job.Batch {
		return w.sole
	}
	script, err := link.script()
	lines := len(callLine.FindAllString(script, -1))
	return err == nil && lines == calls && !repeats.MatchString(script)
}
