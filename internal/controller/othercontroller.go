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

// A controller renews its heartbeat at least once a round.
const silentRounds = 3

// refuseOtherController keeps a second controller from starting on another host,
// where the lock on the state directory cannot.
func (c *controller) refuseOtherController(ctx context.Context) error {
	beat, err := c.slurm.LastHeard(ctx)
	if err != nil {
		return err
	}
	return otherController(beat, c.name)
}

// yieldToOtherController settles a race: two controllers that started while no job was parked could not see each other.
func (c *controller) yieldToOtherController(ctx context.Context) error {
	if c.options.DryRun {
		return nil
	}
	if beat, err := c.slurm.LastHeard(ctx); err == nil && yields(c.name, c.slurm.Since(), beat) {
		return otherController(beat, c.name)
	}
	return nil
}

// yields holds for exactly one of two controllers that run side by side: the one that started later.
func yields(self string, since time.Time, other slurm.Heartbeat) bool {
	switch {
	case !other.Time.After(since): // It may have left before this one came.
		return false
	case other.Since.IsZero() || other.Since.Equal(since): // Release 0.1.0 goes by the names alone.
		return other.Controller < self
	}
	return other.Since.Before(since)
}

// otherController fails if the heartbeat is recent and not that of self.
func otherController(beat slurm.Heartbeat, self string) error {
	if !isOthers(beat, self) {
		return nil
	}
	return fmt.Errorf(`%w: %s; stop it first or, if it is dead, run "gavel-slurmctl release --all"`, ErrOtherController, heard(beat))
}

// isOthers reports whether a heartbeat is that of a live controller other than self.
func isOthers(beat slurm.Heartbeat, self string) bool {
	return beat.Controller != "" && beat.Controller != self && beat.Silence <= max(silentRounds*beat.Round, time.Minute)
}

func heard(beat slurm.Heartbeat) string {
	return fmt.Sprintf("%s was heard from %v ago", beat.Controller, beat.Silence.Round(time.Second))
}
