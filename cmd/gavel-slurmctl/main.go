// Command gavel-slurmctl schedules a Slurm cluster's GPU jobs by how fast each
// runs on each GPU type.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gavel-slurm/gavel-slurm/internal/controller"
	"github.com/gavel-slurm/gavel-slurm/internal/version"
)

// exitOtherController tells whoever started the controller that the parked jobs are another's.
const exitOtherController = 75

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the program at once.
	context.AfterFunc(ctx, stop)
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "gavel-slurmctl:", err)
		if errors.Is(err, controller.ErrOtherController) {
			os.Exit(exitOtherController)
		}
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "gavel-slurmctl",
		Short:         "Schedule Slurm's GPU jobs by how fast each runs on each GPU type",
		Version:       version.Number,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	// The controller.
	root.AddCommand(runCommand(), statusCommand(), explainCommand(), reportCommand(), doctorCommand(), releaseCommand())

	// Planning tools, which need no cluster.
	root.AddCommand(simulateCommand())
	root.AddCommand(solveCommand())

	root.AddCommand(manCommand())
	return root
}
