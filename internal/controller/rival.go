package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// ErrRival means that this controller gave way to another, whose holds must stay.
var ErrRival = errors.New("another controller is running")

// A controller renews its heartbeat about once a round.
const silentRounds = 3

// refuseIfRival keeps a second controller from starting on another host, where
// the lock on the state directory cannot.
func (c *controller) refuseIfRival(ctx context.Context) error {
	beat, err := c.slurm.LastHeard(ctx)
	if err != nil {
		return err
	}
	return c.rival(beat)
}

// yieldToRival settles a race: two controllers that started while no job was
// held could not see each other. Both compare names, so exactly one leaves.
func (c *controller) yieldToRival(ctx context.Context) error {
	if c.DryRun {
		return nil
	}
	if beat, err := c.slurm.LastHeard(ctx); err == nil && beat.Controller < c.name {
		return c.rival(beat)
	}
	return nil
}

func (c *controller) rival(beat slurm.Heartbeat) error {
	silence := time.Since(beat.Time)
	if beat.Controller == "" || beat.Controller == c.name || silence > max(silentRounds*c.config.Round, time.Minute) {
		return nil
	}
	return fmt.Errorf(`%w: %s was heard from %v ago; stop it first or, if it is dead, run "gavel-slurmctl release --all"`,
		ErrRival, beat.Controller, max(0, silence).Round(time.Second))
}
