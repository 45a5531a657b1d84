package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/gavel-slurm/gavel-slurm/internal/controller"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
)

func releaseCommand() *cobra.Command {
	var (
		all     bool
		options controller.ReleaseOptions
	)
	cmd := &cobra.Command{
		Use:   "release --all",
		Short: "Give every job back to Slurm",
		Long: `Unpark every job of Gavel's, in any partition, and restore each pending job's
request. It needs only slurmrestd and the token, so it works from any host, with
the state lost, and with faults in the rest of the config.

A job that runs at another size than it asked for first saves and requeues itself.
Slurm refuses to unpin any other running job. Those are listed, and are freed by a
later release if they are ever requeued. Stop the controller first, or it takes
the jobs again.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !all {
				return errors.New("release frees every job, so it needs --all")
			}
			if cmd.Flags().Changed("if-silent") && options.IfSilent <= 0 {
				return errors.New("--if-silent must be above 0")
			}
			cfg, err := config.LoadPart(cmd.Flags(), "slurm.")
			if err == nil && options.Own {
				var own config.Config
				own, err = config.LoadPart(cmd.Flags(), "state_dir")
				cfg.StateDir = own.StateDir
			}
			if err != nil {
				return err
			}
			return controller.Release(cmd.Context(), cmd.OutOrStdout(), cfg, options)
		},
	}
	config.AddFlags(cmd.Flags(), "slurm.")
	cmd.Flags().BoolVar(&all, "all", false, "release every job (required)")
	cmd.Flags().DurationVar(&options.IfSilent, "if-silent", 0, "do nothing unless the controller has been silent for `TIME`; allow three rounds or more")
	cmd.Flags().BoolVar(&options.Own, "own", false, "do nothing if a controller runs in state_dir, or if one of another host or state_dir is alive")
	cmd.Flags().BoolVar(&options.KeepSizes, "keep-sizes", false, "let resized jobs run on, for a controller that is about to come back")
	return cmd
}
