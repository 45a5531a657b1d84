package owner

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// Status tells where the jobs that id names stand, and why they wait.
func Status(slurm scontrol.Client, out io.Writer, id string) error {
	jobs, err := find(slurm, id)
	if err == nil {
		err = slurm.AddGPUs(id, jobs)
	}
	if err != nil {
		return err
	}
	slurm.ReadClock()
	return tell(out, jobs, func(job scontrol.Job) (string, error) { return describe(job, slurm.Clock.Now()), nil })
}

const clockLayout = "Jan 2 15:04"

func describe(job scontrol.Job, now time.Time) string {
	report, reported := job.Report()
	lines := []string{headline(job, report, now)}
	add := func(name, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("  %-10s %s", name+":", printable.Line(fmt.Sprintf(format, args...))))
	}

	if start := waitOf(job, report, now).start; job.State == "PENDING" && start.After(now) {
		add("Expected", "to start at about %s, in %s", start.Format(clockLayout), start.Sub(now).Round(time.Second))
	}
	if end := expectedEnd(job, report, now); !end.IsZero() {
		var caution string
		if overruns(job, report, end) {
			caution = ", which is past its time limit"
		}
		add("Expected", "to end at about %s, in %s at this speed%s", end.Format(clockLayout), end.Sub(now).Round(time.Second), caution)
	}
	if report.Steps > 0 {
		add("Progress", "%s", progress(report))
	}
	if size := sizes(job, report); size != "" {
		add("GPUs", "%s", size)
	}
	if job.Run > 0 {
		add("Restarts", "%d", job.Run)
	}
	if len(report.Barred) > 0 {
		add("Barred", "%s, where the program failed", strings.Join(report.Barred, ", "))
	}
	if job.State == "RUNNING" {
		add("Movable", "%s", movability(job, report, reported))
	}
	if report.Note != "" && (report.Movable || job.State != "RUNNING") && !strings.HasSuffix(lines[0], ": "+report.Note) {
		add("Note", "%s", report.Note)
	}
	return strings.Join(lines, "\n")
}

// expectedEnd is when a running program will have done its steps, if it keeps
// its GPUs and its speed. It is zero if either is unknown.
func expectedEnd(job scontrol.Job, report jobrecord.Report, now time.Time) time.Time {
	const longest = 10 * 365 * 24 * time.Hour
	seconds := (report.TotalSteps - report.Steps) * report.RunSeconds / report.RunSteps
	if job.State != "RUNNING" || report.Run != job.Run || report.Phase != jobrecord.Running || !(seconds > 0 && seconds < longest.Seconds()) {
		return time.Time{}
	}
	return now.Add(time.Duration(seconds * float64(time.Second)))
}

// overruns reports whether a job's time limit will end it before its work does.
func overruns(job scontrol.Job, report jobrecord.Report, end time.Time) bool {
	return !job.End.IsZero() && end.After(job.End) && !report.Continues
}

func saving(job scontrol.Job, report jobrecord.Report) bool {
	return job.State == "RUNNING" && report.Run == job.Run && report.Phase == jobrecord.Saving
}

func headline(job scontrol.Job, report jobrecord.Report, now time.Time) string {
	switch {
	case saving(job, report):
		return "is saving a checkpoint on " + job.Nodes + "."
	case job.State == "RUNNING" && job.GPUs.Mixed():
		return "is running on " + job.Nodes + " (GPUs of several types)."
	case job.State == "RUNNING" && job.GPUs.Type() != "":
		return fmt.Sprintf("is running on %s (%s).", job.Nodes, job.GPUs.Type())
	case job.State == "RUNNING":
		return "is running on " + job.Nodes + "."
	case requeueing(job, report):
		return "has saved a checkpoint, and is giving up its GPUs."
	case job.State != "PENDING":
		return "is " + job.State + "."
	}
	return printable.Line(waitOf(job, report, now).sentence)
}

// sizes is empty for a job that has only its own size.
func sizes(job scontrol.Job, report jobrecord.Report) string {
	var parts []string
	lease, _ := job.Lease()
	if size := cmp.Or(job.Size, lease.GPUs); job.State == "RUNNING" && size > 0 {
		parts = append(parts, fmt.Sprintf("%d now", size))
	} else if report.GPUs > 0 {
		parts = append(parts, fmt.Sprintf("%d when it last ran", report.GPUs))
	}
	if lease.AskedGPUs > 0 {
		parts = append(parts, fmt.Sprintf("asked for %d", lease.AskedGPUs))
	} else if len(report.Sizes) == 0 {
		return ""
	}
	if len(report.Sizes) > 0 {
		parts = append(parts, "can run on "+jobspec.FormatSizes(report.Sizes))
	}
	return strings.Join(parts, "; ")
}

func progress(report jobrecord.Report) string {
	text := "step " + stepCount(report, " of ")
	if report.RunSeconds > 0 {
		text += ", " + speedOf(report) + " steps/s"
		if report.GPUType != "" {
			text += " on " + report.GPUType
		}
	}
	return text
}

func stepCount(report jobrecord.Report, of string) string {
	if report.TotalSteps == 0 {
		return fmt.Sprintf("%.0f", report.Steps)
	}
	return fmt.Sprintf("%.0f%s%.0f (%.0f%%)", report.Steps, of, report.TotalSteps, 100*report.Steps/report.TotalSteps)
}

func speedOf(report jobrecord.Report) string {
	speed := report.RunSteps / report.RunSeconds
	if speed >= 100 {
		return fmt.Sprintf("%.0f", speed)
	}
	return fmt.Sprintf("%.3g", speed)
}

func movability(job scontrol.Job, report jobrecord.Report, reported bool) string {
	switch {
	case !reported || report.Run != job.Run || report.Phase == jobrecord.Submitted || report.Phase == jobrecord.Exited:
		return "no: gavel-srun is not running in it"
	case report.Movable:
		return "yes"
	}
	return strings.TrimSuffix("no: "+report.Note, ": ")
}
