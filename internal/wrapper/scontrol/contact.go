package scontrol

import (
	"regexp"
	"strings"
)

// noContact has the texts of Slurm and of the C library for a request that slurmctld has not answered.
const noContact = `Unable to contact|timed out|Zero Bytes|Communication|standby mode|Rate limit exceeded|Message (send|receive) failure|` +
	`missing socket|delayed socket error|Connection (reset|refused|rejected|forced closed)|Broken pipe|endpoint is not connected`

var (
	unanswered     = regexp.MustCompile(noContact)
	srunUnanswered = regexp.MustCompile(`srun: error: Unable to (confirm allocation|create step) for job \d+: .*(` + noContact + `)`)
	// taskStep leaves out the steps that Slurm makes itself, such as batch and extern.
	taskStep = regexp.MustCompile(`(?m)^StepId=\S+\.\d`)
)

// Unreachable tells a Slurm that is away from one that refuses.
func Unreachable(err error) bool {
	return unanswered.MatchString(err.Error()) || strings.Contains(err.Error(), "signal: ")
}

// SrunUnanswered reports whether output has the error of an srun that has launched no task because
// slurmctld did not answer. srun itself tries again only if its request for the step times out.
func SrunUnanswered(output []byte) bool { return srunUnanswered.Match(output) }

// HasSteps reports whether slurmctld has a step of some srun on record for the job.
func (c Client) HasSteps(job Job) (bool, error) {
	output, err := c.scontrol("--oneliner", "show", "step", job.Label)
	return taskStep.MatchString(output), err
}
