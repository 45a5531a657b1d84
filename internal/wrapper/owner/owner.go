// Package owner carries out what a job's owner asks of gavel-srun from outside the
// job: to submit, show, pause or resume it, or to clear up after it. None of it
// needs the controller.
package owner

import (
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// jobName is strict because scontrol takes no id to mean every job.
var jobName = regexp.MustCompile(`^[1-9]\d*(_\d+)?$`)

func find(slurm scontrol.Client, id string) ([]scontrol.Job, error) {
	if !jobName.MatchString(id) {
		return nil, fmt.Errorf("%q is not a job id such as 1234, or 1234_5 for an array task", id)
	}
	jobs, err := slurm.Show(id)
	if len(jobs) == 1 && jobs[0].IsTaskRange() && id != jobs[0].ID {
		jobs[0].Label = id
	}
	return jobs, err
}

func tell(out io.Writer, jobs []scontrol.Job, say func(scontrol.Job) (string, error)) error {
	var faults []error
	for _, job := range jobs {
		said, err := say(job)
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

// requeueing reports whether a job has been requeued, and its nodes are not yet free.
func requeueing(job scontrol.Job, report jobrecord.Report) bool {
	return job.State == "COMPLETING" && report.Phase == jobrecord.Saved && report.Run < job.Run
}

// heldByGavel reports the hold by which a controller of release 0.1.0 keeps a job waiting.
func heldByGavel(job scontrol.Job) bool {
	lease, _ := jobrecord.Read[jobrecord.Lease](job.AdminComment) // a task may still have its array's
	return job.Reason == "JobHeldAdmin" && lease.Held
}

// heldByAdministrator reports a hold that the owner cannot lift, and that Gavel will not.
func heldByAdministrator(job scontrol.Job) bool {
	return job.Reason == "JobHeldAdmin" && !heldByGavel(job)
}
