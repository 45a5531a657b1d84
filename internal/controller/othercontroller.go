package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// ErrOtherController means that this controller stopped for another, whose jobs must stay parked.
var ErrOtherController = errors.New("another controller is running")

// A controller renews its heartbeat about once a round.
const silentRounds = 3

// refuseOtherController keeps a second controller from starting on another host,
// where the lock on the state directory cannot.
func (c *controller) refuseOtherController(ctx context.Context) error {
	beat, err := c.slurm.LastHeard(ctx)
	if err != nil {
		return err
	}
	return otherController(beat, c.name, c.config.Round)
}

// yieldToOtherController settles a race: two controllers that started while no
// job was parked could not see each other. Both compare names, so exactly one leaves.
func (c *controller) yieldToOtherController(ctx context.Context) error {
	if c.options.DryRun {
		return nil
	}
	if beat, err := c.slurm.LastHeard(ctx); err == nil && beat.Controller < c.name {
		return otherController(beat, c.name, c.config.Round)
	}
	return nil
}

// otherController fails if the heartbeat is recent and not that of self.
func otherController(beat slurm.Heartbeat, self string, round time.Duration) error {
	silence := time.Since(beat.Time)
	if beat.Controller == "" || beat.Controller == self || silence > max(silentRounds*round, time.Minute) {
		return nil
	}
	return fmt.Errorf(`%w: %s was heard from %v ago; stop it first or, if it is dead, run "gavel-slurmctl release --all"`,
		ErrOtherController, beat.Controller, max(0, silence).Round(time.Second))
}
