package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gavel-slurm/gavel-slurm/internal/controller"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
)

func runCommand() *cobra.Command {
	var options controller.Options
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Schedule the cluster's GPU jobs until stopped",
		Long: `Schedule the GPU jobs of the configured partitions until stopped.

SIGTERM or SIGINT gives every job back to Slurm and exits. SIGQUIT is for a
restart: it exits, and leaves the jobs parked for the next controller. SIGHUP
reloads the config; a bad one leaves the old in force. The exit status is 75 if
another controller is running.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			// A closed log pipe must not kill a controller that has parked jobs.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			options.Reload = reload
			options.Load = func() (config.Config, error) { return config.Load(cmd.Flags()) }
			ctx, stop := untilQuit(cmd.Context())
			defer stop()
			return controller.Run(ctx, options)
		},
	}
	config.AddFlags(cmd.Flags(), "")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "change nothing in Slurm, and log what would be done")
	return cmd
}

// untilQuit ends a context at SIGQUIT, for a restart. Release 0.1.0 also leaves its jobs alone at that signal, which kills it.
func untilQuit(parent context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	quit := make(chan os.Signal, 1)
	signal.Notify(quit, syscall.SIGQUIT)
	go func() {
		defer signal.Stop(quit)
		select {
		case <-quit:
			cancel(controller.ErrRestart)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
