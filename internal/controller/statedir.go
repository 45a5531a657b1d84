package controller

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/state"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
)

// takeStateDir locks the state directory and takes up what is in it.
func (c *controller) takeStateDir() error {
	dir := c.config.StateDir
	store, err := state.Open(dir)
	if errors.Is(err, state.ErrBusy) {
		return fmt.Errorf("%w: it is using %s; stop it first", ErrOtherController, dir)
	}
	if err != nil {
		return fmt.Errorf("state_dir: %w; create the directory for the controller's user, or name another", err)
	}
	c.store, c.publisher = store, newPublisher(dir, c.events)
	c.closers = append(c.closers, store.Close, c.openAuditLog(dir))
	return c.restoreHistory()
}

func (c *controller) restoreHistory() error {
	history, err := c.store.Load()
	if err != nil && !errors.Is(err, state.ErrDamaged) {
		return err
	}
	if history != nil {
		err = c.scheduler.Restore(history)
	}
	if err == nil {
		return nil
	}
	keptAs, moveErr := c.store.SetAside(time.Now())
	if moveErr != nil {
		return errors.Join(err, moveErr)
	}
	c.log.Warn().Err(err).Str("kept_as", keptAs).Msg("starting with no credit and no estimates; no job is affected")
	return nil
}

// saveHistory only warns of a failure: a full disk is no reason to stop scheduling.
func (c *controller) saveHistory() {
	history, err := c.scheduler.History()
	if err == nil {
		err = c.store.Save(history)
	}
	if err != nil {
		c.events.warn("cannot save credit and estimates; scheduling goes on: " + cause(err))
	}
}

// prepareDryRun keeps a dry run's files apart, so that it can run beside the
// real controller. It needs no directory at all.
func (c *controller) prepareDryRun() {
	dir := filepath.Join(c.config.StateDir, status.DryRunDir)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		c.log.Warn().Err(err).Msg(`"status --dry-run" will have nothing to show; --state-dir names another directory`)
		c.publisher = &publisher{events: c.events}
		return
	}
	c.publisher = newPublisher(dir, c.events)
	c.closers = append(c.closers, c.openAuditLog(dir))
}

// openAuditLog returns the function that closes the log again.
func (c *controller) openAuditLog(dir string) func() error {
	file := c.options.System.OpenAuditLog(filepath.Join(dir, auditFile))
	c.events.auditTo(file)
	return file.Close
}
