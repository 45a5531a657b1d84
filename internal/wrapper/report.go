package wrapper

import (
	"cmp"
	"math"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/slurmclock"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/progress"
)

// buildReport returns the report for a phase. The obstacle, if any, is why the job cannot be moved.
func buildReport(phase jobrecord.Phase, spec *jobspec.Spec, v view, past jobdir.State, measured progress.Reading, obstacle string) jobrecord.Report {
	report := spec.Report(past.Submitted)
	report.Job, report.Run, report.Phase, report.Paused = v.job.Label, v.run, phase, v.paused()

	report.Movable = phase == jobrecord.Saving || phase == jobrecord.Saved || phase == jobrecord.Running && obstacle == ""
	report.Note, report.Finished = past.Note, v.lastReport().Finished
	if phase == jobrecord.Running {
		report.Note = cmp.Or(obstacle, past.Note)
	}
	report.Share = report.Share && !past.Alone
	report.Barred = past.Barred
	report.Continues = report.Continues && (spec.Continue == 0 || past.Continued < spec.Continue)

	report.GPUType, report.Steps = v.gpuType(), measured.Steps
	report.StartSeconds, report.SaveSeconds = roundSeconds(measured.StartSeconds), roundSeconds(past.SaveSeconds)
	if onWrongType(spec, past, v) {
		report.GPUType = past.FirstType
	}
	// A count that leaps would have the controller ignore the whole report.
	withSpeed := report
	withSpeed.RunSteps, withSpeed.RunSeconds = measured.RunSteps, roundSeconds(measured.RunSeconds)
	if withSpeed.Validate() == nil {
		return withSpeed
	}
	return report
}

// withTotal adds the program's own forecast of its steps, if the owner gave none.
func withTotal(report jobrecord.Report, dir control.Dir) jobrecord.Report {
	if total, _, ok := progress.ReadFile(dir.Path(control.Total)); ok && report.TotalSteps == 0 && total >= report.Steps {
		report.TotalSteps = total
	}
	return report
}

// withOverhead adds what tells the site's prolog and epilog from the run itself.
func withOverhead(report jobrecord.Report, o overhead, clock *slurmclock.Clock) jobrecord.Report {
	report.PrologSeconds, report.EpilogSeconds = roundSeconds(o.prolog.Seconds()), roundSeconds(o.epilog.Seconds())
	if report.Phase == jobrecord.Saved {
		report.Ended, report.Skew = clock.Now().Unix(), int64(clock.Skew()/time.Second)
	}
	return report
}

// roundSeconds rounds to milliseconds, since the record has little room.
func roundSeconds(seconds float64) float64 { return math.Round(seconds*1000) / 1000 }
