package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/state"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// The state is saved every stateInterval, or four times a round, but gets at most 1/stateCostRatio of the time.
const (
	stateInterval  = 15 * time.Second
	stateCostRatio = 50
)

// takeStateDir locks the state directory.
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
	return nil
}

// restoreState gives the scheduler its history, and returns what the adapter is to recall.
func (c *controller) restoreState() (pasts []slurm.Past, err error) {
	saved, err := c.store.Load()
	if err == nil && saved.Jobs != nil {
		err = json.Unmarshal(saved.Jobs, &pasts)
	}
	if err == nil && saved.History != nil {
		err = c.scheduler.Restore(saved.History)
	}
	switch {
	case err == nil && saved.History != nil && saved.Jobs == nil:
		return c.completeOldState(), nil
	case err == nil || errors.Is(err, fs.ErrPermission):
		return pasts, err
	case errors.Is(err, errors.ErrUnsupported):
		return nil, fmt.Errorf("%s is of a later release (%w); install that release, or move the file away to start with no history", c.store.Path(), err)
	}
	keptAs, moveErr := c.store.SetAside(time.Now())
	if moveErr != nil {
		return nil, errors.Join(err, moveErr)
	}
	c.log.Warn().Err(err).Str("kept_as", keptAs).Msg("starting with no credit and no estimates; no job is affected")
	return pasts, nil
}

// stateDue also holds once a round has ended, since that is when most jobs stop and start.
func (c *controller) stateDue(now time.Time) bool {
	return !now.Before(c.nextStateAt) || !c.scheduler.NextWake().Equal(c.savedRoundEnd)
}

// saveState only warns of a failure: a full disk is no reason to stop scheduling.
func (c *controller) saveState() {
	if c.store == nil {
		return
	}
	began := time.Now()
	var saved state.Contents
	var err error
	if saved.History, err = c.scheduler.History(); err == nil {
		saved.Jobs, err = json.Marshal(c.slurm.Pasts())
	}
	if err == nil {
		err = c.store.Save(saved)
	}
	if err != nil {
		c.events.warn("cannot save credit and estimates; scheduling goes on: " + cause(err))
	}
	c.nextStateAt = began.Add(max(min(c.config.Round/4, stateInterval), stateCostRatio*time.Since(began)))
	c.savedRoundEnd = c.scheduler.NextWake()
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
