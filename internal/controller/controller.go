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
	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/state"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/internal/version"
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
	// System is the real one if nil.
	System System
}

type controller struct {
	options Options
	// name tells this controller from others, and is the same after a restart.
	name    string
	config  config.Config
	log     zerolog.Logger
	events  *eventLog
	metrics *metrics

	slurm     *slurm.Cluster
	scheduler *scheduler.Scheduler
	switches  []cluster.Switch
	store     *state.Store // nil in a dry run
	publisher *publisher
	recorder  *accounting.Recorder

	// The last good read, and what was decided from it.
	snapshot cluster.Snapshot
	plan     cluster.Plan
	// readErr is why the last read failed; nil if it did not.
	readErr error
	// nextRoundAt is when publishRound is next due, and nextStateAt when saveState is.
	nextRoundAt, nextStateAt time.Time
	// savedRoundEnd is the end of the round in which the state was last saved.
	savedRoundEnd time.Time
	// closers undo start, last first.
	closers []func() error
}

// ErrRestart is the cause of a context that has ended for another Run to follow.
var ErrRestart = errors.New("the controller is being restarted")

// Run schedules until ctx ends. Unless the cause is ErrRestart, it then gives every job back to Slurm.
func Run(ctx context.Context, options Options) (err error) {
	if options.System == nil {
		options.System = realSystem{}
	}
	c := &controller{options: options}
	defer func() { err = errors.Join(err, c.close()) }()
	if err := c.start(ctx); err != nil {
		if ctx.Err() != nil { // It was told to stop, and has changed no job.
			c.log.Warn().Err(err).Msg(`stopped before Slurm had answered; if jobs are still parked, run "gavel-slurmctl release --all"`)
			return nil
		}
		return err
	}
	if err := c.loop(ctx); err != nil {
		return err
	}
	if errors.Is(context.Cause(ctx), ErrRestart) {
		c.saveAll(false)
		c.log.Info().Msg(`stopped for a restart; waiting jobs stay parked until then, or until "gavel-slurmctl release --all"`)
		return nil
	}
	return c.stop(context.WithoutCancel(ctx))
}

func (c *controller) loop(ctx context.Context) error {
	for {
		began := time.Now()
		busy, err := c.tick(ctx)
		if err != nil {
			return err
		}
		c.afterTick()
		c.metrics.tickSeconds.Observe(time.Since(began).Seconds())
		pause := idleTick
		if busy {
			pause = busyTick
		}
		select {
		case <-ctx.Done():
			return nil
		case <-c.options.Reload:
			c.reload()
		case <-time.After(pause):
		}
	}
}

// tick is one cycle from reading Slurm to writing it. Each step follows from
// what Slurm shows now, so a failed tick needs no undoing. It reports whether
// a hand-over is under way, and fails only if another controller turns up.
func (c *controller) tick(ctx context.Context) (busy bool, err error) {
	snapshot, err := c.slurm.Snapshot(ctx)
	if ctx.Err() != nil {
		return false, nil
	}
	if c.recordRead(err); c.readErr != nil {
		return false, nil
	}
	if err := c.yieldToOtherController(ctx); err != nil {
		return false, err
	}
	if c.switches != nil {
		snapshot.Switches = c.switches
	}
	c.snapshot, c.plan = snapshot, c.scheduler.Decide(ctx, snapshot)
	c.publisher.observe(snapshot)
	misses, lost := c.slurm.Misses(), c.slurm.LostHandOvers()
	busy, err = c.slurm.Enact(ctx, c.plan)
	if err != nil && ctx.Err() == nil {
		c.events.warn(err.Error())
	}
	c.account(accounting.Tick{
		Snapshot: snapshot, Plan: c.plan, Round: c.config.Round, Misses: c.slurm.Misses() - misses, LostHandOvers: c.slurm.LostHandOvers() - lost,
	})
	return busy && !c.options.DryRun, nil
}

func (c *controller) recordRead(err error) {
	if err != nil {
		c.events.fail("cannot read Slurm, so nothing is changed: " + err.Error())
	} else if c.readErr != nil {
		c.log.Info().Msg("Slurm can be read again")
	}
	c.readErr = err
	c.metrics.observeRead(err)
}

// afterTick logs, publishes and saves what a tick has changed.
func (c *controller) afterTick() {
	c.notify(daemon.SdNotifyWatchdog)
	for _, warning := range c.scheduler.Warnings() {
		c.events.warn(warning)
	}
	now := time.Now()
	if c.publisher.statusDue(now) {
		c.publishStatus(now, false)
	}
	if c.readErr != nil || c.snapshot.Time.IsZero() {
		return
	}
	if c.stateDue(now) {
		c.saveState()
	}
	if !now.Before(c.nextRoundAt) {
		c.nextRoundAt = now.Add(c.config.Round)
		c.publishRound()
	}
}

// publishStatus renews the status files and the metrics.
func (c *controller) publishStatus(now time.Time, stopped bool) {
	explained := c.scheduler.Explain()
	s := buildStatus(c.snapshot, c.plan, explained, c.slurm.LeftAlone())
	s.Time, s.Round.Seconds = now, c.config.Round.Seconds()
	s.SlurmAheadSeconds = c.slurm.Now().Round(0).Sub(time.Now().Round(0)).Truncate(time.Second).Seconds()
	s.Controller = status.Controller{
		Name: c.name, Release: version.Number, Mode: c.config.Mode, Policy: c.config.Policy, Mechanism: c.config.Mechanism,
		DryRun: c.options.DryRun, Stopped: stopped,
	}
	if cluster.Mode(c.config.Mode) == cluster.Cooperative {
		s.Controller.MaxSlowdown, s.Controller.LostHandOvers = c.config.MaxSlowdown, c.slurm.LostHandOvers()
		s.WaitingInSlurm = waitingInSlurm(c.snapshot)
	} else {
		s.Outside = outsideWaiting(c.snapshot)
	}
	if c.readErr != nil {
		s.Controller.Error = c.readErr.Error()
	}
	c.metrics.observeStatus(s, explained.Solve)
	c.metrics.outcomes.observeQueue(c.snapshot, c.plan, s)
	if !s.Seen.IsZero() {
		c.publisher.writeJSON(accounting.PresentFile, c.recorder.Present())
	}
	c.publisher.writeStatus(s)
}

// publishRound writes the files that are renewed once a round.
func (c *controller) publishRound() {
	c.publisher.forget(c.slurm.Now().Add(-recentRounds * c.config.Round))
	c.publisher.writeProblem(c.scheduler.Problem())
	c.publisher.writeEstimates(c.scheduler.Estimates())
}

// reload takes up a changed configuration, or keeps the old one whole.
func (c *controller) reload() {
	next, err := c.options.Load()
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
	c.slurm.SetMode(cluster.Mode(next.Mode))
	c.slurm.SetResize(next.Resizes())
	c.slurm.SetGPUMemory(next.SlurmOptions().GPUMemory)
	c.nextRoundAt = time.Time{}
	c.log.Info().Str("mode", next.Mode).Str("policy", next.Policy).Stringer("round", next.Round).Msg("config reloaded")
}

// saveAll comes last before an exit. Stopped says that the jobs are being given back.
func (c *controller) saveAll(stopped bool) {
	c.notify(daemon.SdNotifyStopping)
	c.saveState()
	c.publishRound()
	c.publishStatus(time.Now(), stopped)
}

// stop fails open: no job stays parked for a controller that is gone.
func (c *controller) stop(ctx context.Context) error {
	c.saveAll(true)
	if c.options.DryRun {
		return nil
	}
	released, err := c.slurm.ReleaseAll(ctx)
	if err != nil {
		return fmt.Errorf(`some jobs may still be parked; run "gavel-slurmctl release --all" once this is mended: %w`, err)
	}
	c.log.Info().Int("freed", len(released.Freed)).Int("running_and_pinned", len(released.Pinned)).Msg("stopped")
	return nil
}

// notify tells systemd, if it is there.
func (c *controller) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		c.events.warn("cannot notify systemd: " + err.Error())
	}
}
