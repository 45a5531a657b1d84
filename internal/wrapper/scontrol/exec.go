package scontrol

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Exec runs one of Slurm's commands and returns what it printed, with times in
// Unix seconds. An error holds the command's own complaint.
func Exec(ctx context.Context, name string, args ...string) (string, error) {
	var complaint strings.Builder
	command := exec.CommandContext(ctx, name, args...)
	command.Env = append(os.Environ(), "SLURM_TIME_FORMAT=%s")
	command.Stderr = &complaint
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
	return "", fmt.Errorf("%s: %s", name, strings.Join(strings.Fields(complaint.String()+string(output)), " "))
}
