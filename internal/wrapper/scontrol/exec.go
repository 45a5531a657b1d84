package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// noCredential matches the complaint of a command that cannot use the site's own authentication.
var noCredential = regexp.MustCompile(`(?i)munge|authentication|\bauth[_/ ]`)

// Exec runs one of Slurm's commands and returns what it printed, with times in
// Unix seconds. An error holds the command's own complaint.
func Exec(ctx context.Context, name string, args ...string) (string, error) {
	// The owner's defaults for these commands are filters, which could leave a job or a node out.
	env := jobenv.Env(os.Environ()).Without("SCANCEL_", "SINFO_", "SQUEUE_").With("SLURM_TIME_FORMAT=%s")
	if !env.InJob() {
		return run(ctx, env, name, args)
	}
	// A job inherits these from its submission. It may run on another
	// cluster than the first names, and for longer than the token lasts.
	env = env.Without("SLURM_CLUSTERS=")
	output, err := run(ctx, env.Without(jobenv.Token+"="), name, args)
	if err != nil && env.Get(jobenv.Token) != "" && noCredential.MatchString(err.Error()) {
		return run(ctx, env, name, args) // a container may have no other way
	}
	return output, err
}

func run(ctx context.Context, env jobenv.Env, name string, args []string) (string, error) {
	var complaint strings.Builder
	command := exec.CommandContext(ctx, name, args...)
	command.Env, command.Stderr = env, &complaint
	// Signals meant for the batch script's process group would end the request.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := command.Output()
	switch {
	case err == nil:
		return string(output), nil
	case errors.Is(err, exec.ErrNotFound):
		return "", ErrNoSlurm
	case complaint.Len()+len(output) == 0:
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return string(output), fmt.Errorf("%s: %s", name, strings.Join(strings.Fields(cmp.Or(complaint.String(), string(output))), " "))
}
