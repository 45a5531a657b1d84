// Command gavel-srun runs a program in a Slurm job so that Gavel can move it
// between GPUs without losing its work.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/version"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/owner"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// Exit statuses of a call that runs no program.
const (
	statusFailed = 1
	statusUsage  = 2
)

// jobActions are the options that act on a job in place of running a command.
var jobActions = []struct {
	name, usage string
	act         func(scontrol.Client, io.Writer, string) error
}{
	{"status", "show where `JOB` stands, and why it waits; with no JOB, list all of yours", owner.Status},
	{"pause", "have `JOB` save and give up its GPUs until it is resumed", owner.Pause},
	{"resume", "let a paused `JOB` run again", owner.Resume},
}

func main() {
	if wrapper.RunHelper() {
		return
	}
	var status int
	if err := rootCommand(&status).Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "gavel-srun:", err)
		status = max(status, statusFailed)
	}
	os.Exit(status)
}

func rootCommand(status *int) *cobra.Command {
	root := &cobra.Command{
		Use:   "gavel-srun [OPTION...] [SLURM-OPTION... --] COMMAND [ARGUMENT...]",
		Short: "Run a program in a Slurm job so that Gavel can move it between GPUs",
		Long: `gavel-srun runs a command inside a Slurm job, measures its speed, and has it save a
checkpoint when Gavel moves the job. Its output and exit status are passed through.

Options that are not listed here are Slurm's. Outside a job they go to sbatch, which
submits the command; inside a job they go to srun.`,
		Example: `  sbatch --gpus=1 --wrap 'gavel-srun --signal USR1 python train.py'
  gavel-srun --signal USR1 --gpus=1 --time=8:00:00 -- python train.py
  gavel-srun --status
  gavel-srun --status 1234
  gavel-srun --clean`,
		Args: cobra.ArbitraryArgs,
		// Cobra cannot tell which of Slurm's options take a value.
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		DisableAutoGenTag:     true,
		SilenceUsage:          true,
		SilenceErrors:         true,
		CompletionOptions:     cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	flags := root.Flags()
	flags.SortFlags = false
	spec := jobspec.Define(flags)
	for _, action := range jobActions {
		flags.String(action.name, "", action.usage)
	}
	flags.Bool("clean", false, "show the checkpoint directories of your finished jobs, and remove them if you agree")
	flags.Bool("yes", false, "with --clean: do not ask")
	flags.Bool("check", false, "only check the options")
	flags.String("generate", "", "print the `FILE` for packaging: man, or the completions for bash, zsh or fish")
	flags.BoolP("version", "V", false, "print the version")
	flags.BoolP("help", "h", false, "print this help")
	for _, role := range jobspec.Roles() {
		flags.Bool(string(role), false, "")
		flags.Lookup(string(role)).Hidden = true
	}
	root.ValidArgsFunction = complete

	root.RunE = func(root *cobra.Command, args []string) (err error) {
		*status, err = run(root, spec, args)
		return err
	}
	return root
}

func run(root *cobra.Command, spec *jobspec.Spec, args []string) (int, error) {
	slurm := scontrol.New(scontrol.Exec)
	if slices.Equal(args, []string{"--status"}) {
		return 0, owner.List(slurm, root.OutOrStdout())
	}
	err := spec.Parse(root.Flags(), args)
	value := func(name string) string { return root.Flags().Lookup(name).Value.String() }
	role := jobspec.Ordinary
	for _, candidate := range jobspec.Roles() {
		if value(string(candidate)) == "true" {
			role = candidate
		}
	}

	switch {
	case value("help") == "true":
		return 0, root.Help()
	case value("version") == "true":
		_, err := fmt.Fprintln(root.OutOrStdout(), "gavel-srun version", version.Number)
		return 0, err
	case err != nil && role == jobspec.BatchScript && len(spec.Command) > 0:
		// A job that has waited for its GPUs should not fail over an option.
		return wrapper.RunUnwrapped(spec.Command, err), nil
	case err != nil:
		return statusUsage, err
	case value("check") == "true":
		return 0, nil
	case value("generate") != "":
		return 0, generate(root, value("generate"))
	case value("clean") == "true" || value("yes") == "true":
		return clean(root, slurm, args)
	}
	for _, action := range jobActions {
		if id := value(action.name); id != "" {
			if len(spec.Own) > 1 || len(spec.Slurm)+len(spec.Command) > 0 {
				return statusUsage, fmt.Errorf("--%s takes one job id and nothing else", action.name)
			}
			return 0, action.act(slurm, root.OutOrStdout(), id)
		}
	}
	switch {
	case len(spec.Command) == 0:
		return statusUsage, errors.New("no command to run; see gavel-srun --help")
	case len(spec.Slurm) > 0 && !wrapper.InJob():
		return 0, owner.Submit(spec)
	}
	return wrapper.Run(spec, role), nil
}

func clean(root *cobra.Command, slurm scontrol.Client, args []string) (int, error) {
	switch args := slices.Sorted(slices.Values(args)); {
	case slices.Equal(args, []string{"--clean"}):
		return 0, owner.Clean(slurm, root.InOrStdin(), root.OutOrStdout())
	case slices.Equal(args, []string{"--clean", "--yes"}):
		return 0, owner.Clean(slurm, nil, root.OutOrStdout())
	}
	return statusUsage, errors.New("--clean takes --yes and nothing else, and --yes is only for --clean")
}
