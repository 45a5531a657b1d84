package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
)

func statusCommand() *cobra.Command {
	var (
		asJSON, watch bool
		reportFile    string
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show GPUs, jobs with their target and received shares, and accounts",
		Long: `Show GPUs by type, jobs, and accounts. TARGET is the share of time that the
policy gives a job on each GPU type, and RECEIVED is what it had in recent rounds.
UNAVAILABLE counts idle GPUs on nodes that take no new work, or are being cleared
for a job that Slurm schedules by itself. In cooperative mode, MOVED_FROM is the
type that Slurm gave a job, and SPEED_GAIN compares its speed now with that there.

It reads a file that the controller keeps fresh, and asks Slurm nothing.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := statusDir(cmd)
			switch {
			case err != nil:
				return err
			case reportFile != "":
				return writeStatusReport(dir, reportFile)
			case watch:
				return status.Watch(cmd.Context(), os.Stdout, dir, asJSON)
			}
			s, err := status.Read(dir)
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(s)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), s.Text(time.Now()))
			return err
		},
	}
	addStatusFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON; with --watch, one line for each update")
	cmd.Flags().BoolVar(&watch, "watch", false, "keep the display up to date until interrupted")
	cmd.Flags().StringVar(&reportFile, "report", "", "write an HTML report of the recent rounds to `FILE`")
	cmd.MarkFlagsMutuallyExclusive("report", "json")
	cmd.MarkFlagsMutuallyExclusive("report", "watch")
	return cmd
}

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain JOB",
		Short: "Say why a job is where it is, what speeds are assumed, and when it runs next; or where it ran",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := statusDir(cmd)
			if err != nil {
				return err
			}
			text, err := explain(dir, args[0])
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), text)
			return err
		},
	}
	addStatusFlags(cmd)
	return cmd
}

func explain(dir, id string) (string, error) {
	s, err := status.Read(dir)
	if err != nil {
		return "", err
	}
	text, notInQueue := s.Explain(id, time.Now())
	if notInQueue == nil {
		return text, nil
	}
	life, found, err := accounting.FindLife(dir, id)
	if !found {
		return "", errors.Join(notInQueue, err)
	}
	return status.ExplainEnded(life, s.SlurmTime(time.Now())), nil
}

func addStatusFlags(cmd *cobra.Command) {
	config.AddFlags(cmd.Flags(), "state_dir")
	cmd.Flags().Bool("dry-run", false, `show what "run --dry-run" would do`)
}

func statusDir(cmd *cobra.Command) (string, error) {
	cfg, err := config.LoadPart(cmd.Flags(), "state_dir")
	if dryRun, _ := cmd.Flags().GetBool("dry-run"); dryRun {
		return filepath.Join(cfg.StateDir, status.DryRunDir), err
	}
	return cfg.StateDir, err
}

func writeStatusReport(dir, path string) error {
	s, err := status.Read(dir)
	if err != nil {
		return err
	}
	recent, err := status.ReadRecent(dir)
	if err != nil {
		return err
	}
	return writePage(path, s.Page(recent, time.Now()))
}
