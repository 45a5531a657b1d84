package rest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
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

// scontrol acts as the token's user, whoever runs the controller.
func (c *Client) scontrol(ctx context.Context, why Why, write bool, args []string) (string, error) {
	var output []byte
	entry := Call{Method: "EXEC", Path: "scontrol " + strings.Join(args, " "), Write: write}
	err := c.audited(ctx, why, &entry, func(token string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
		defer cancel()
		command := exec.CommandContext(ctx, c.config.Scontrol, args...)
		command.Env = append(os.Environ(), "SLURM_JWT="+token)
		command.WaitDelay = time.Second
		if output, err = c.config.RunScontrol(command); err == nil {
			return nil
		}
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			err = fmt.Errorf("%w: %.300q", err, strings.TrimSpace(string(exit.Stderr)))
		}
		return fmt.Errorf("%s: %w", entry.Path, err)
	})
	return string(output), err
}
