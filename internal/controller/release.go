package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/state"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// ReleaseOptions narrow a Release.
type ReleaseOptions struct {
	// IfSilent, unless 0, is how long no controller must have been heard from.
	IfSilent time.Duration
	// Own leaves the jobs to any controller that runs: in the config's state directory, or under another name.
	Own bool
	// KeepSizes lets the jobs run on that have another size than they asked for.
	KeepSizes bool
}

// Release gives every job back to Slurm, and lists them on out.
func Release(ctx context.Context, out io.Writer, cfg config.Config, options ReleaseOptions) error {
	decline := func(reason string) error {
		_, err := fmt.Fprintf(out, "Nothing released: %s.\n", printable.Line(reason))
		return err
	}
	if options.Own {
		// Any other fault of the directory means that no controller runs in it.
		if lock, err := state.Lock(cfg.StateDir); err == nil {
			defer lock.Close()
		} else if errors.Is(err, state.ErrBusy) {
			return decline("a controller is running in " + cfg.StateDir)
		}
	}
	cluster, err := slurm.Connect(ctx, cfg.SlurmOptions())
	if err != nil {
		return err
	}
	if options.Own || options.IfSilent > 0 {
		beat, err := cluster.LastHeard(ctx)
		if err != nil {
			return err
		}
		if reason := stillThere(beat, cfg, options); reason != "" {
			return decline(reason)
		}
	}
	free := cluster.RestoreAll
	if options.KeepSizes {
		free = cluster.ReleaseAll
	}
	released, err := free(ctx)
	_, printErr := io.WriteString(out, summarize(released))
	return errors.Join(err, printErr)
}

// stillThere says why the controller should not be taken for dead; "" if it should.
func stillThere(beat slurm.Heartbeat, cfg config.Config, options ReleaseOptions) string {
	if options.Own {
		if self, _ := nameOf(cfg); isOthers(beat, self) {
			return heard(beat)
		}
		// The status is renewed more often than the heartbeat, and also while Slurm is away.
		if file, err := os.Stat(filepath.Join(cfg.StateDir, status.StatusFile)); err == nil {
			beat.Silence = min(beat.Silence, time.Since(file.ModTime()).Abs())
		}
	}
	switch {
	case options.IfSilent == 0:
		return ""
	case beat.Controller == "":
		return "no controller keeps a job waiting"
	case beat.Silence < options.IfSilent:
		return heard(beat)
	}
	return ""
}

func summarize(released slurm.Released) string {
	var text strings.Builder
	list := func(heading string, jobs []slurm.Listed) {
		fmt.Fprintf(&text, "%s: %d\n", heading, len(jobs))
		for _, job := range jobs {
			line := fmt.Sprintf("  %-10s %-10s %s", job.Label, job.User, job.Name)
			text.WriteString(printable.Line(line) + "\n")
		}
	}
	list("Jobs freed and restored", released.Freed)
	if len(released.Pinned) > 0 {
		list("Running jobs still pinned to their nodes (release again if one is requeued)", released.Pinned)
	}
	return text.String()
}
