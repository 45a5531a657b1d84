package owner

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// Pause makes the jobs that id names save, give up their GPUs, and wait for Resume.
func Pause(slurm scontrol.Client, out io.Writer, id string) error {
	return each(slurm, out, id, pause)
}

// Resume lets the paused jobs that id names run again.
func Resume(slurm scontrol.Client, out io.Writer, id string) error {
	return each(slurm, out, id, resume)
}

func pause(slurm scontrol.Client, job scontrol.Job) (string, error) {
	report, _ := job.Report()
	switch {
	case job.State == "PENDING", requeueing(job, report):
		// A hold by Gavel hides ours, so the pause goes in the report as well.
		if err := markPaused(slurm, job, true); err != nil {
			return "", err
		}
		return "is paused.", slurm.Hold(job)
	case job.State != "RUNNING":
		return "", fmt.Errorf("it is %s, so there is nothing to pause", job.State)
	case report.Run != job.Run || report.Phase == "" || report.Phase == jobrecord.Exited || report.Phase == jobrecord.Submitted:
		return "", errors.New("gavel-srun is not running in it, so a pause would lose its work")
	case !report.Movable:
		return "", fmt.Errorf("a pause would lose its work: %s", printable.Line(report.Note))
	}
	if err := insistOnPause(slurm, job); err != nil {
		return "", err
	}
	return "will save a checkpoint, and then pause.", notify(slurm, job)
}

// notify makes a job's wrapper read its record. It is no fault if the wrapper has
// done so by itself, and has requeued the job.
func notify(slurm scontrol.Client, job scontrol.Job) error {
	err := slurm.SendSIGCONT(job)
	if err == nil {
		return nil
	}
	if now, showErr := slurm.Show(job.Label); showErr == nil && now[0].State != "RUNNING" {
		return nil
	}
	return err
}

// insistOnPause marks a running job as paused. Its wrapper writes the same
// record, and a report that was under way would undo the mark.
func insistOnPause(slurm scontrol.Client, job scontrol.Job) error {
	for range 3 {
		if err := markPaused(slurm, job, true); err != nil {
			return err
		}
		time.Sleep(250 * time.Millisecond)
		jobs, err := slurm.Show(job.Label)
		if err != nil {
			return err
		}
		job = jobs[0]
		if report, _ := job.Report(); report.Paused {
			return nil
		}
	}
	return errors.New("its record keeps being overwritten; try again")
}

func resume(slurm scontrol.Client, job scontrol.Job) (string, error) {
	if report, _ := job.Report(); !report.Paused {
		return "is not paused.", nil
	}
	if err := markPaused(slurm, job, false); err != nil {
		return "", err
	}
	if heldByAdministrator(job) {
		return "is no longer paused, but an administrator holds it.", nil
	}
	if job.Reason != "JobHeldAdmin" && job.Held { // the other hold is Gavel's own
		if err := slurm.Release(job); err != nil {
			return "", err
		}
	}
	return "may run again.", nil
}

func markPaused(slurm scontrol.Client, job scontrol.Job, paused bool) error {
	report, found := job.Report()
	if !found {
		// The controller prefers any report to the batch script's hint, so it must say as much.
		script, _ := slurm.BatchScript(job) // no script, no hint
		report, _ = jobspec.FromScript(script, job.Submitted)
		report.Phase = jobrecord.Submitted
	}
	report.Paused = paused
	job.Label = job.Target()
	return slurm.Publish(job, report)
}
