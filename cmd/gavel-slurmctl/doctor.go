package main

import (
	"github.com/spf13/cobra"

	"github.com/gavel-slurm/gavel-slurm/internal/controller"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the site, and give the line that mends each finding",
		Long: `Check the config, slurmrestd, the token, the partitions, typed GRES, scontrol,
slurm.conf, shards and topology. Nothing is changed.

A fault keeps Gavel from working and makes the exit status 1. A warning costs
speed or users' output. A note is a suggestion.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(cmd.Flags())
			if err != nil {
				return err
			}
			return controller.Doctor(cmd.Context(), cmd.OutOrStdout(), cfg)
		},
	}
	config.AddFlags(cmd.Flags(), "")
	return cmd
}
