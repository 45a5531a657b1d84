package controller

import (
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
)

// openAccounting goes on with the history in a directory; with none, it keeps none.
func (c *controller) openAccounting(dir string) {
	if dir == "" {
		c.recorder = accounting.NewRecorder(io.Discard, accounting.Present{}, c.scheduler, c.options.DryRun)
		return
	}
	present, err := accounting.ReadPresent(dir)
	if err != nil {
		c.log.Warn().Err(err).Msg("the report will lack what the running jobs have saved so far")
	}
	file := c.options.System.OpenHistory(filepath.Join(dir, accounting.HistoryFile))
	c.closers = append(c.closers, file.Close)
	c.recorder = accounting.NewRecorder(file, present, c.scheduler, c.options.DryRun)
}

// account records a tick in the history, the metrics and the log.
func (c *controller) account(tick accounting.Tick) {
	starts, err := c.recorder.Observe(tick)
	if err != nil {
		c.events.warn("cannot write " + accounting.HistoryFile + "; scheduling goes on: " + cause(err))
	}
	c.metrics.outcomes.observe(tick, starts, c.recorder.Saved())
	for _, start := range starts {
		line := c.log.Info().Str("job", start.ID).Str("user", printable.Line(start.User)).Str("on", gpusOf(start.Run)).Str("reason", printable.Line(start.Reason))
		if start.Moved && start.Before != nil {
			line.Str("from", gpusOf(*start.Before)).Str("stopped_because", printable.Line(start.Before.StopReason)).Msg("moved")
			continue
		}
		if wait, first := start.Wait(); first {
			line.Stringer("waited", wait.Round(time.Second))
		}
		line.Msg("started")
	}
}

func gpusOf(run accounting.Run) string { return fmt.Sprintf("%g %s", run.GPUs, run.GPUType) }
