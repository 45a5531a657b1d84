package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// ReleaseOptions narrow a Release.
type ReleaseOptions struct {
	// IfSilent, unless 0, is how long no controller must have been heard from.
	IfSilent time.Duration
	// KeepSizes lets the jobs run on that have another size than they asked for.
	KeepSizes bool
}

// Release gives every job back to Slurm, and lists them on out.
func Release(ctx context.Context, out io.Writer, cfg config.Config, options ReleaseOptions) error {
	cluster, err := slurm.Connect(ctx, cfg.SlurmOptions())
	if err != nil {
		return err
	}
	if options.IfSilent > 0 {
		beat, err := cluster.LastHeard(ctx)
		if err != nil {
			return err
		}
		if reason := stillThere(beat, options.IfSilent); reason != "" {
			_, err := fmt.Fprintf(out, "Nothing released: %s.\n", printable.Line(reason))
			return err
		}
	}
	release := cluster.RestoreAll
	if options.KeepSizes {
		release = cluster.ReleaseAll
	}
	released, err := release(ctx)
	_, printErr := io.WriteString(out, summarize(released))
	return errors.Join(err, printErr)
}

// stillThere says why the controller should not be taken for dead; "" if it should.
func stillThere(beat slurm.Heartbeat, limit time.Duration) string {
	if beat.Controller == "" {
		return "no controller keeps a job waiting"
	}
	if silence := time.Since(beat.Time); silence < limit {
		return fmt.Sprintf("%s was heard from %v ago", beat.Controller, max(0, silence).Round(time.Second))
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
