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
	jobs, err := find(slurm, id)
	if err == nil {
		err = slurm.AddGPUs(id, jobs)
	}
	if err != nil {
		return err
	}
	return tell(out, jobs, func(job scontrol.Job) (string, error) { return describe(job, time.Now()), nil })
}

func describe(job scontrol.Job, now time.Time) string {
	// A job with no lease may be Gavel's all the same: in cooperative mode it gets one only to be moved.
	lease, _ := job.Lease()
	if lease.Run != job.Run {
		lease = jobrecord.Lease{}
	}
	report, reported := job.Report()
	lines := []string{headline(job, lease, report)}
	add := func(name, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("  %-10s %s", name+":", printable.Line(fmt.Sprintf(format, args...))))
	}

	if expected := expectedStart(job, lease); job.State == "PENDING" && !paused(job, report) && expected.After(now) {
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
	return strings.Join(lines, "\n")
}

// expectedStart is the forecast of whoever keeps the job waiting.
func expectedStart(job scontrol.Job, lease jobrecord.Lease) time.Time {
	switch {
	case job.Reason == "JobHeldUser":
		return time.Time{}
	case lease.Expected != 0 || lease.Reason != "" || lease.Parked != 0 || job.Held:
		return time.Unix(lease.Expected, 0)
	}
	return job.Started
}

// paused reports whether a pause is in force. After "scontrol release", only a
// wrapper or a controller that holds the job keeps to it.
func paused(job scontrol.Job, report jobrecord.Report) bool {
	lease, _ := job.Lease()
	return report.Paused && (job.Held || report.Movable || lease.Parked != 0)
}

func headline(job scontrol.Job, lease jobrecord.Lease, report jobrecord.Report) string {
	switch {
	case job.State == "RUNNING" && report.Run == job.Run && report.Phase == jobrecord.Saving:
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
	case paused(job, report):
		return "is paused. To let it run: gavel-srun --resume " + job.Target()
	case job.Reason == "JobHeldUser":
		return "is held by its owner. To let it run: scontrol release " + job.Target()
	case lease.Reason != "":
		return "is waiting: " + printable.Line(lease.Reason)
	case heldByAdministrator(job):
		return "is held by an administrator."
	}
	return "is waiting. Slurm's reason: " + printable.Line(job.Reason)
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
