package scontrol

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
)

var (
	// jobName is strict because scontrol takes no id to mean every job.
	jobName = regexp.MustCompile(`^[1-9]\d*(_\d+)?$`)
	// unsplit matches the label of an array's tasks that have no records of their own yet.
	unsplit = regexp.MustCompile(`^(\d+)_(\d+[-,][\d,:-]*)(%\d+)?$|^(\d+)_(\d+)%\d+$`)
)

// Pause makes the jobs that id names save, give up their GPUs, and wait for Resume.
func Pause(out io.Writer, id string) error { return each(out, id, pause) }

// Resume lets the paused jobs that id names run again.
func Resume(out io.Writer, id string) error { return each(out, id, resume) }

// each prints what act says of each job that id names.
func each(out io.Writer, id string, act func(Job) (string, error)) error {
	if !jobName.MatchString(id) {
		return fmt.Errorf("%q is not a job id such as 1234, or 1234_5 for an array task", id)
	}
	jobs, err := Show(id)
	if err != nil {
		return err
	}
	var faults []error
	for _, job := range jobs {
		if len(jobs) == 1 && unsplit.MatchString(job.Label) && id != job.ID {
			job.Label = id
		}
		said, err := act(job)
		if err != nil {
			faults = append(faults, fmt.Errorf("job %s: %w", job.Label, err))
			continue
		}
		if _, err := fmt.Fprintf(out, "Job %s %s\n", job.Label, said); err != nil {
			return err
		}
	}
	return errors.Join(faults...)
}

func pause(job Job) (string, error) {
	report, _ := job.Report()
	switch {
	case job.State == "COMPLETING" && report.Phase == jobrecord.Saved:
		// Should it start again all the same, its wrapper will hold it.
		return "is paused.", markPaused(job, true)
	case job.State == "PENDING":
		// A hold by Gavel swallows ours, so the wish goes in the report as well.
		if err := markPaused(job, true); err != nil {
			return "", err
		}
		_, err := scontrol("uhold", target(job))
		return "is paused.", err
	case job.State != "RUNNING":
		return "", fmt.Errorf("it is %s, so there is nothing to pause", job.State)
	case report.Run != job.Run || report.Phase == "" || report.Phase == jobrecord.Exited || report.Phase == jobrecord.Submitted:
		return "", errors.New("gavel-srun is not running in it, so a pause would lose its work")
	case !report.Movable:
		return "", fmt.Errorf("a pause would lose its work: %s", printable.Line(report.Note))
	}
	if err := insistOnPause(job); err != nil {
		return "", err
	}
	return "will save a checkpoint, and then pause.", ring(job)
}

// ring makes a job's wrapper read its record. The wrapper may have done so by
// itself and requeued the job, and scancel then retries for minutes.
func ring(job Job) error {
	const limit = 15 * time.Second
	// The first ring reaches a wrapper in the batch script, the second one under srun.
	_, err := call(limit, "scancel", "--full", "--signal=CONT", job.Label)
	if err == nil {
		_, _ = call(limit, "scancel", "--signal=CONT", job.Label) // there may be no step
	} else if now, showErr := Show(job.Label); showErr == nil && now[0].State != "RUNNING" {
		return nil
	}
	return err
}

// insistOnPause marks a running job as paused. Its wrapper writes the same
// record, and a report that was under way would undo the mark.
func insistOnPause(job Job) error {
	for range 3 {
		if err := markPaused(job, true); err != nil {
			return err
		}
		time.Sleep(250 * time.Millisecond)
		jobs, err := Show(job.Label)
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

func resume(job Job) (string, error) {
	if report, _ := job.Report(); !report.Paused {
		return "is not paused.", nil
	}
	if err := markPaused(job, false); err != nil {
		return "", err
	}
	if job.Reason != "JobHeldAdmin" && job.State != "RUNNING" { // that hold is Gavel's own, or an administrator's
		if _, err := scontrol("release", target(job)); err != nil {
			return "", err
		}
	}
	return "may run again.", nil
}

func markPaused(job Job, paused bool) error {
	report, found := job.Report()
	if !found {
		// The controller prefers any report to the batch script's hint, so it must say as much.
		script, _ := scontrol("write", "batch_script", job.ID, "-") // no script, no hint
		report, _ = jobspec.FromScript(script, job.Submitted)
		report.Phase = jobrecord.Submitted
	}
	report.Paused = paused
	job.Label = target(job)
	return Publish(job, report)
}

// target returns the name under which scontrol changes a job, or a range of tasks.
func target(job Job) string { return unsplit.ReplaceAllString(job.Label, "${1}${4}_[${2}${5}]") }
