package owner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// pollPause is the time between two looks at a job that is being paused.
const pollPause = 250 * time.Millisecond

// Pause makes the jobs that id names save, give up their GPUs, and wait for Resume.
// An administrator's pause ends in an administrator's hold, so it waits for the saves.
func Pause(slurm scontrol.Client, out io.Writer, id string) error {
	jobs, err := find(slurm, id)
	if err != nil {
		return err
	}
	var saving []scontrol.Job
	err = tell(out, jobs, func(job scontrol.Job) (string, error) {
		said, err := pause(slurm, job)
		if err == nil && job.State == "RUNNING" && !callersOwn(job) {
			saving = append(saving, job)
		}
		return said, err
	})
	return errors.Join(err, tell(out, saving, func(job scontrol.Job) (string, error) { return "is paused.", holdOnceSaved(slurm, job) }))
}

// Resume lets the paused jobs that id names run again.
func Resume(slurm scontrol.Client, out io.Writer, id string) error {
	jobs, err := find(slurm, id)
	if err != nil {
		return err
	}
	return tell(out, jobs, func(job scontrol.Job) (string, error) { return resume(slurm, job) })
}

func callersOwn(job scontrol.Job) bool { return job.OwnedBy(os.Getuid()) }

func pause(slurm scontrol.Client, job scontrol.Job) (string, error) {
	report, _ := job.Report()
	switch {
	case job.State == "PENDING", requeueing(job, report):
		// The mark tells a pause from any other hold, and stops a job that has just started.
		if err := markPaused(slurm, job, true); err != nil {
			return "", err
		}
		return "is paused.", hold(slurm, job)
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

func hold(slurm scontrol.Client, job scontrol.Job) error {
	switch {
	case !callersOwn(job):
		return slurm.HoldAsAdministrator(job)
	case job.Held:
		return nil // an owner who is an operator would turn an administrator's hold into their own
	}
	return slurm.Hold(job)
}

// holdOnceSaved replaces the hold with which the wrapper requeues its job, since the owner can
// lift that. It cannot go first: Slurm drops a run from its reports if the running job is held.
func holdOnceSaved(slurm scontrol.Client, running scontrol.Job) error {
	report, _ := running.Report()
	// One grace time is for the end of a step, and another for the save.
	limit := 2*time.Duration(min(report.GraceSeconds, 24*60*60))*time.Second + time.Minute
	for began := time.Now(); time.Since(began) < limit; time.Sleep(max(pollPause, time.Since(began)/20)) {
		jobs, err := slurm.Show(running.Label)
		if err != nil {
			return err
		}
		job := jobs[0]
		switch report, _ = job.Report(); {
		case job.Run > running.Run && (job.State == "PENDING" || job.State == "COMPLETING"):
			// Only a release clears the reason "job requeued in held state". The requeue's delay keeps the job waiting.
			return errors.Join(slurm.Release(job), slurm.HoldAsAdministrator(job))
		case job.State != "RUNNING":
			return fmt.Errorf("it is %s, so there is nothing to pause", job.State)
		case !report.Paused && report.Phase == jobrecord.Running:
			return errors.New("its owner has resumed it before it had saved, so it runs on")
		}
	}
	return fmt.Errorf("it has not stopped within %s; if it does later, its owner can resume it", limit)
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
		time.Sleep(pollPause)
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

// resume lifts an administrator's hold only for another administrator. That needs no
// mark of a pause, since the owner can take the mark off.
func resume(slurm scontrol.Client, job scontrol.Job) (string, error) {
	const stillHeld = " paused, but an administrator holds it."
	report, _ := job.Report()
	bound := heldByAdministrator(job) && callersOwn(job)
	switch {
	case !report.Paused && bound:
		return "is not" + stillHeld, nil
	case !report.Paused && !heldByAdministrator(job):
		return "is not paused.", nil
	case report.Paused:
		if err := markPaused(slurm, job, false); err != nil {
			return "", err
		}
	}
	var err error
	if job.Held && !bound && !heldByGavel(job) {
		err = slurm.Release(job)
	}
	// Slurm keeps showing an earlier reason if an administrator holds a job that is held already.
	if bound || errors.Is(err, scontrol.ErrDenied) && callersOwn(job) {
		return "is no longer" + stillHeld, nil
	}
	return "may run again.", err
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
