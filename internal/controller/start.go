package controller

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/internal/version"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// start does all that can fail before the first job is touched.
func (c *controller) start(ctx context.Context) error {
	cfg, err := c.options.Load()
	if err != nil {
		return err
	}
	c.log, c.metrics = newLogger(c.options.System.Log(), cfg.Log.Format), newMetrics()
	c.events = newEventLog(c.log, c.metrics)
	if err := c.configure(cfg); err != nil {
		return err
	}
	if c.name, err = nameOf(cfg); err != nil {
		return err
	}
	var pasts []slurm.Past
	if c.options.DryRun {
		c.prepareDryRun()
	} else if err = c.takeStateDir(); err == nil {
		pasts, err = c.restoreState()
	}
	if err != nil {
		return err
	}
	c.openAccounting(c.publisher.dir)

	options := cfg.SlurmOptions()
	options.DryRun, options.Controller = c.options.DryRun, c.name
	options.Audit, options.Warn = c.events.audit, c.events.warn
	if c.slurm, err = c.options.System.Connect(ctx, options); err != nil {
		return err
	}
	c.slurm.Recall(pasts)
	if !c.options.DryRun {
		if err := c.refuseOtherController(ctx); err != nil {
			return err
		}
		if err := c.serveMetrics(ctx); err != nil {
			return err
		}
	}
	c.notify(daemon.SdNotifyReady)
	c.log.Info().Str("release", version.Number).Strs("partitions", cfg.Partitions).Str("mode", cfg.Mode).
		Str("policy", cfg.Policy).Stringer("round", cfg.Round).Bool("dry_run", c.options.DryRun).Msg("scheduling")
	return nil
}

// configure applies the settings that can change while the controller runs.
// After an error nothing has changed.
func (c *controller) configure(cfg config.Config) error {
	options, err := cfg.SchedulerOptions()
	if err != nil {
		return err
	}
	switches, err := cfg.Switches()
	if err != nil {
		return err
	}
	if c.scheduler == nil {
		c.scheduler, err = scheduler.New(options)
	} else {
		err = c.scheduler.SetOptions(options)
	}
	if err != nil {
		return err
	}
	c.config, c.switches = cfg, switches
	setLevel(cfg.Log.Level)
	return nil
}

// nameOf identifies a controller across its restarts.
func nameOf(cfg config.Config) (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	dir, err := filepath.Abs(cfg.StateDir)
	return host + ":" + dir, err
}

func (c *controller) close() error {
	var errs []error
	for _, closer := range slices.Backward(c.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
