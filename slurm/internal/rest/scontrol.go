package rest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Show runs an scontrol command that changes nothing, and returns its output.
func (c *Client) Show(ctx context.Context, why Why, args ...string) (string, error) {
	return c.scontrol(ctx, why, false, args)
}

// Command runs an scontrol command that changes a job or a reservation.
func (c *Client) Command(ctx context.Context, why Why, args ...string) error {
	_, err := c.scontrol(ctx, why, true, args)
	return err
}

// ScontrolOutside returns the path of our scontrol, if there is none in any of dirs.
func (c *Client) ScontrolOutside(dirs []string) string {
	for _, dir := range dirs {
		if _, err := exec.LookPath(filepath.Join(dir, "scontrol")); err == nil {
			return ""
		}
	}
	path, _ := exec.LookPath(c.config.Scontrol) // empty if we have none either
	return path
}

func (c *Client) scontrol(ctx context.Context, why Why, write bool, args []string) (string, error) {
	return c.exec(ctx, why, Call{Path: "scontrol " + strings.Join(args, " "), Write: write}, c.config.Scontrol, os.Environ(), args)
}

// exec runs one of Slurm's programs as the token's user, whoever runs the controller.
func (c *Client) exec(ctx context.Context, why Why, entry Call, program string, env, args []string) (string, error) {
	var output string
	entry.Method = "EXEC"
	err := c.audited(ctx, why, &entry, func(token string) (err error) {
		if output, err = c.run(ctx, program, append(env, "SLURM_JWT="+token), args); err != nil {
			return fmt.Errorf("%.200s: %w", entry.Path, err)
		}
		return nil
	})
	return output, err
}

func (c *Client) run(ctx context.Context, program string, env, args []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.Env, command.WaitDelay = env, time.Second
	output, err := c.config.RunScontrol(command)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %.300q", err, strings.TrimSpace(string(exit.Stderr)))
	}
	return string(output), err
}
