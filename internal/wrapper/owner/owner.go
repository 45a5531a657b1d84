// Package owner carries out what a job's owner asks of gavel-srun from outside the
// job: to submit it, show it, pause it or resume it. None of it needs the controller.
package owner

import (
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// jobName is strict because scontrol takes no id to mean every job.
var jobName = regexp.MustCompile(`^[1-9]\d*(_\d+)?$`)

// each prints what act says of each job that id names.
func each(slurm scontrol.Client, out io.Writer, id string, act func(scontrol.Client, scontrol.Job) (string, error)) error {
	if !jobName.MatchString(id) {
		return fmt.Errorf("%q is not a job id such as 1234, or 1234_5 for an array task", id)
	}
	jobs, err := slurm.Show(id)
	if err != nil {
		return err
	}
	var faults []error
	for _, job := range jobs {
		if len(jobs) == 1 && job.IsTaskRange() && id != job.ID {
			job.Label = id
		}
		said, err := act(slurm, job)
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
