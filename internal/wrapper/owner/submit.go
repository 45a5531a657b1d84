package owner

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/container"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// Submit replaces this process with an sbatch that submits the call. It returns
// only if that fails.
func Submit(spec *jobspec.Spec) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	sbatch, err := exec.LookPath("sbatch")
	if err != nil {
		return fmt.Errorf("cannot submit the job: %w", scontrol.ErrNoSlurm)
	}
	args, env, err := sbatchCall(spec, self, os.Environ())
	if err != nil {
		return err
	}
	return syscall.Exec(sbatch, args, env)
}

// sbatchCall returns sbatch's arguments and environment. A container's options stay with the call.
func sbatchCall(spec *jobspec.Spec, self string, env []string) (args, sbatchEnv []string, err error) {
	split := *spec
	var forSrun []string
	split.Slurm, sbatchEnv, forSrun = container.SplitSubmission(spec.Slurm, env)
	split.Own = slices.Concat(spec.Own, forSrun)
	args, err = sbatchArgs(&split, self)
	return args, sbatchEnv, err
}

func sbatchArgs(spec *jobspec.Spec, self string) ([]string, error) {
	for _, option := range spec.Slurm {
		if strings.HasPrefix(option, "--wrap") {
			return nil, fmt.Errorf("%s is not needed; put the command after --", option)
		}
	}
	if gpus, known := spec.AskedGPUs(); known {
		if err := spec.CheckAsked(gpus); err != nil {
			return nil, err
		}
	}
	// The owner's options come later, and so win over these.
	args := []string{"sbatch", "--open-mode=append"}
	if spec.Movable() {
		args = append(args, "--requeue")
	}
	if spec.Model != "" {
		args = append(args, "--job-name="+spec.Model)
	}
	// The script is read later, and perhaps in another time zone. A span counts from Slurm's time of the submission.
	own := spec.Own
	if at := spec.Deadline.At; !at.IsZero() {
		own = slices.DeleteFunc(slices.Clone(own), func(word string) bool { return strings.HasPrefix(word, "--deadline=") })
		own = append(own, "--deadline="+at.UTC().Format(time.RFC3339))
	}
	call := slices.Concat([]string{"exec", self}, own, []string{"--"}, spec.Command)
	return slices.Concat(args, spec.Slurm, []string{"--wrap=" + jobspec.Quote(call...)}), nil
}
