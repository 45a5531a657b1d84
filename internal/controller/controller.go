// Package controller runs Gavel against a real Slurm: it reads the cluster,
// asks the scheduler, enacts the plan, and tells people what it did.
package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/state"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// Slurm is looked at every idleTick, and every busyTick during a hand-over.
const (
	idleTick = time.Second
	busyTick = 250 * time.Millisecond
)

// Options say how to run a controller.
type Options struct {
	// Load reads the configuration: at the start, and on each signal from Reload.
	Load   func() (config.Config, error)
	Reload <-chan os.Signal
	// DryRun changes nothing in Slurm and leaves the history as it is.
	DryRun bool
}

type controller struct {
	Options
	name    string
	config  config.Config
	log     zerolog.Logger
	journal *journal
	metrics *metrics

	slurm     *slurm.Cluster
	scheduler *scheduler.Scheduler
	switches  []cluster.Switch
	store     *state.Store // nil in a dry run
	publisher *publisher

	// The last good read, and what was decided from it.
	snapshot cluster.Snapshot
	plan     cluster.Plan
	// readErr is why the last read failed; nil if it did not.
	readErr error
	// nextRoundAt is when the work that is done once a round is next due.
	nextRoundAt time.Time
	// closers undo start, last first.
	closers []func() error
}

// Run schedules until ctx ends, and then gives every job back to Slurm.
func Run(ctx context.Context, options Options) (err error) {
	c := &controller{Options: options}
	defer func() { err = errors.Join(err, c.close()) }()
	if err := c.start(ctx); err != nil {
		return err
	}
	if err := c.loop(ctx); err != nil {
		return err
	}
	return c.stop(context.WithoutCancel(ctx))
}

func (c *controller) loop(ctx context.Context) error {
	for {
		busy := c.tick(ctx)
		if err := c.keepHouse(ctx); err != nil {
			return err
		}
		pause := idleTick
		if busy {
			pause = busyTick
		}
		select {
		case <-ctx.Done():
			return nil
		case <-c.Reload:
			c.reload()
		case <-time.After(pause):
		}
	}
}

// tick is one pass from reading Slurm to writing it. Each step follows from
// what Slurm shows now, so a failed tick needs no undoing. It reports whether
// a hand-over is under way.
func (c *controller) tick(ctx context.Context) (busy bool) {
	snapshot, err := c.slurm.Snapshot(ctx)
	if ctx.Err() != nil {
		return false
	}
	c.noteRead(err)
	if err != nil {
		return false
	}
	if c.switches != nil {
		snapshot.Switches = c.switches
	}
	c.snapshot, c.plan = snapshot, c.scheduler.Decide(ctx, snapshot)
	c.publisher.recent.Observe(snapshot)
	busy, err = c.slurm.Enact(ctx, c.plan)
	if err != nil && ctx.Err() == nil {
		c.journal.warn(err.Error())
	}
	return busy && !c.DryRun
}

func (c *controller) noteRead(err error) {
	if err != nil {
		c.journal.fail("cannot read Slurm, so nothing is changed: " + err.Error())
	} else if c.readErr != nil {
		c.log.Info().Msg("Slurm can be read again")
	}
	c.readErr = err
	c.metrics.observeRead(err)
}

// keepHouse does all that follows a tick. It fails only if another controller turns up.
func (c *controller) keepHouse(ctx context.Context) error {
	c.notify(daemon.SdNotifyWatchdog)
	for _, warning := range c.scheduler.Warnings() {
		c.journal.warn(warning)
	}
	now := time.Now()
	if c.publisher.due(now) {
		c.publishStatus(false)
	}
	if c.readErr != nil || now.Before(c.nextRoundAt) {
		return nil
	}
	c.nextRoundAt = now.Add(c.config.Round)
	c.saveRound()
	return c.yieldToRival(ctx)
}

// reload takes up a changed configuration, or keeps the old one whole.
func (c *controller) reload() {
	next, err := c.Load()
	if err == nil {
		var kept []string
		if next, kept = c.config.Reload(next); len(kept) > 0 {
			c.log.Warn().Strs("keys", kept).Msg("these settings change only at a restart")
		}
		err = c.configure(next)
	}
	c.metrics.observeReload(err)
	if err != nil {
		c.log.Error().Err(err).Msg("the new config is refused; the old one stays in force")
		return
	}
	c.slurm.SetRound(next.Round)
	c.nextRoundAt = time.Time{}
	c.log.Info().Str("policy", next.Policy).Stringer("round", next.Round).Msg("config reloaded")
}

// stop fails open: no job stays held for a controller that is gone.
func (c *controller) stop(ctx context.Context) error {
	c.notify(daemon.SdNotifyStopping)
	c.saveRound()
	c.publishStatus(true)
	if c.DryRun {
		return nil
	}
	released, err := c.slurm.ReleaseAll(ctx)
	if err != nil {
		return fmt.Errorf(`some jobs may still be held; run "gavel-slurmctl release --all" once this is mended: %w`, err)
	}
	c.log.Info().Int("freed", len(released.Freed)).Int("running_and_pinned", len(released.Pinned)).Msg("stopped")
	return nil
}

// notify tells systemd, if it is there.
func (c *controller) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		c.journal.warn("cannot notify systemd: " + err.Error())
	}
}
