package owner

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// Status tells where the jobs that id names stand, and why they wait.
func Status(slurm scontrol.Client, out io.Writer, id string) error {
	return each(slurm, out, id, func(_ scontrol.Client, job scontrol.Job) (string, error) { return describe(job, time.Now()), nil })
}

func describe(job scontrol.Job, now time.Time) string {
	lease, managed := job.Lease()
	report, reported := job.Report()
	lines := []string{headline(job, lease, report)}
	add := func(name, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("  %-10s %s", name+":", printable.Line(fmt.Sprintf(format, args...))))
	}

	if expected := time.Unix(lease.Expected, 0); job.State == "PENDING" && !report.Paused && expected.After(now) {
		add("Expected", "to start at about %s, in %s", expected.Format("Jan 2 15:04"), expected.Sub(now).Round(time.Second))
	}
	if report.Steps > 0 {
		add("Progress", "%s", progress(report))
	}
	if job.Run > 0 {
		add("Restarts", "%d", job.Run)
	}
	if len(report.Barred) > 0 {
		add("Barred", "%s, where the program failed at once", strings.Join(report.Barred, ", "))
	}
	if job.State == "RUNNING" {
		add("Movable", "%s", movability(job, report, reported))
	}
	if report.Note != "" && (report.Movable || job.State != "RUNNING") {
		add("Note", "%s", report.Note)
	}
	if !managed && (job.State == "RUNNING" || job.State == "PENDING") {
		add("Gavel", "has not taken charge of this job; Slurm alone schedules it")
	}
	return strings.Join(lines, "\n")
}

func headline(job scontrol.Job, lease jobrecord.Lease, report jobrecord.Report) string {
	switch {
	case job.State == "RUNNING" && report.Run == job.Run && report.Phase == jobrecord.Saving:
		return "is saving a checkpoint on " + job.Nodes + "."
	case job.State == "RUNNING" && job.GPUType != "":
		return fmt.Sprintf("is running on %s (%s).", job.Nodes, job.GPUType)
	case job.State == "RUNNING":
		return "is running on " + job.Nodes + "."
	case job.State != "PENDING":
		return "is " + job.State + "."
	case report.Paused:
		return "is paused. To let it run: gavel-srun --resume " + job.Target()
	case job.Reason == "JobHeldUser":
		return "is held by its owner. To let it run: scontrol release " + job.Target()
	case lease.Reason != "":
		return "is waiting: " + printable.Line(lease.Reason)
	}
	return "is waiting. Slurm's reason: " + job.Reason
}

func progress(report jobrecord.Report) string {
	text := fmt.Sprintf("step %.0f", report.Steps)
	if report.TotalSteps > 0 {
		text += fmt.Sprintf(" of %.0f (%.0f%%)", report.TotalSteps, 100*report.Steps/report.TotalSteps)
	}
	if report.RunSeconds > 0 {
		text += fmt.Sprintf(", %.3g steps/s", report.RunSteps/report.RunSeconds)
		if report.GPUType != "" {
			text += " on " + report.GPUType
		}
	}
	return text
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
