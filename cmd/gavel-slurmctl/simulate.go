package main

import (
	"bytes"
	"cmp"
	"os"
	"runtime/debug"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/study"
)

// fileMemory is a soft limit that the largest file fits. Without it the collector lets the heap grow to twice what is live.
const fileMemory = 400 << 20

func simulateCommand() *cobra.Command {
	var f simulateFlags
	command := &cobra.Command{
		Use:   "simulate",
		Short: "Show what Gavel would do with a workload, beside other schedulers",
		Long: "Simulate runs the controller's own deciding code on a list of jobs. It needs no cluster.\n" +
			"With --sacct it shows a site what each mode would have gained, as more of its jobs can checkpoint.\n" +
			"With no arguments it runs a built-in example with synthetic speeds.",
		Example: "  gavel-slurmctl simulate --report example.html\n" +
			"  gavel-slurmctl simulate --sacct jobs.txt --movable 0.2 --report ours.html\n" +
			"  gavel-slurmctl simulate --trace jobs.csv --throughputs speeds.csv --policy slurm,las,ftf --json",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options, err := f.options(command.Flags().Changed)
			if err != nil {
				return err
			}
			return simulate(command, options, f)
		},
	}
	flags, defaults := command.Flags(), scheduler.DefaultOptions()
	flags.SortFlags = false
	flags.StringVar(&f.TraceFile, "trace", "", "`file` of jobs: CSV, or a trace of the Gavel authors")
	flags.StringVar(&f.SacctFile, "sacct", "", "`file` of jobs from sacct -P")
	flags.StringVar(&f.ThroughputsFile, "throughputs", "", "`file` of speeds: CSV, or the authors' JSON (default: a synthetic catalogue;\nwith --sacct, the controller's speeds if it has any)")
	flags.StringVar(&f.relativeSpeeds, "relative-speed", "", "how fast GPU types are for the catalogue, as `type=speed,...`; an A100 is 1")
	flags.StringVar(&f.gpus, "gpus", "", "the cluster, as `type=count,...` (default v100=36,p100=36,k80=36;\n8 of each in the example; with --sacct, the peak in use)")
	flags.IntVar(&f.GPUsPerNode, "gpus-per-node", 0, "GPUs in each node (default: no node boundaries)")
	flags.StringVar(&f.prices, "prices", "", "prices per GPU and hour, as `type=price,...`")
	flags.StringVar(&f.mode, "mode", string(defaults.Mode), "full, or cooperative: Slurm starts the jobs, and Gavel only moves them to faster GPUs")
	flags.Float64Var(&f.MaxSlowdown, "max-slowdown", defaults.MaxSlowdown, "in cooperative mode, how many times slower a job may run than where Slurm put it")
	flags.Float64Var(&f.Movable, "movable", 1, "the `share` of the batch jobs that can checkpoint, from 0 to 1")
	flags.IntVar(&f.Draws, "draws", 0, "with --sacct, how many times to guess the unknown speeds (default 3)")
	flags.StringSliceVar(&f.policies, "policy", nil, "`names` of policies, cooperative, or the baselines recorded, slurm, slurm-fastest, gandiva, allox and fluid\n(default las, with Slurm beside it unless --json is given; with --sacct, a what-if of both modes)")
	flags.StringVar(&f.AccountPolicy, "account-policy", "", "under hierarchical, how each account serves its jobs: fairness (the default), fifo or ftf")
	flags.BoolVar(&f.agnostic, "agnostic", false, "treat all GPU types as alike")
	flags.BoolVar(&f.pairs, "pairs", false, "let two single-GPU jobs run on one GPU")
	flags.StringVar(&f.Mechanism, "mechanism", defaults.Mechanism, "how rounds are filled: credit or paper")
	flags.Var(newTimeFlag(&f.Round, defaults.Round), "round", "length of a round")
	flags.Var(newTimeFlag(&f.RestartCost, defaults.RestartCost), "restart-cost", "time that a job loses at each restart")
	flags.BoolVar(&f.Estimate, "estimate", false, "hide speeds and model names, so that the scheduler must learn them")
	flags.Float64Var(&f.Noise, "noise", 0, "relative noise on the speeds that jobs report (default 0.05 with --estimate)")
	flags.Float64Var(&f.Rate, "rate", 0, "jobs per hour, for the generator or to rescale a file's arrivals")
	flags.IntVar(&f.Jobs, "jobs", 0, "number of jobs to generate (default 400, or enough for --measure)")
	flags.BoolVar(&f.MultiGPU, "multi-gpu", false, "generate jobs of 1 to 8 GPUs")
	flags.Uint64Var(&f.Seed, "seed", 0, "seed of all that is random")
	flags.StringVar(&f.measure, "measure", "", "measure only the jobs `from:to`, counted from 0 and without the last")
	flags.BoolVar(&f.json, "json", false, "print JSON: an object for one policy, a list for several")
	flags.StringVar(&f.report, "report", "", "also write an HTML page to this `file`")
	command.MarkFlagsMutuallyExclusive("trace", "sacct", "jobs")
	command.MarkFlagsMutuallyExclusive("trace", "sacct", "multi-gpu")
	return command
}

func simulate(command *cobra.Command, options study.Options, f simulateFlags) error {
	if os.Getenv("GOMEMLIMIT") == "" && cmp.Or(options.SacctFile, options.TraceFile) != "" {
		debug.SetMemoryLimit(fileMemory)
	}
	s, err := study.Load(command.Context(), options)
	if err != nil {
		return err
	}
	if err := f.checkReportPath(); err != nil {
		return err
	}
	bar := progressbar.NewOptions(s.Work(),
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetDescription("simulating"),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish())
	// A bar that cannot be drawn is no reason to stop.
	if err := s.Run(command.Context(), func() { _ = bar.Add(1) }); err != nil {
		_ = bar.Clear()
		return err
	}
	write := s.WriteText
	if f.json {
		write = s.WriteJSON
		if n := s.Skipped(); n > 0 {
			command.PrintErrf("gavel-slurmctl: jobs left out: %d; the key \"skipped\" names them\n", n)
		}
	}
	if err := write(command.OutOrStdout()); err != nil || f.report == "" {
		return err
	}
	var page bytes.Buffer
	if err := report.Write(&page, s.Page()); err != nil {
		return err
	}
	return os.WriteFile(f.report, page.Bytes(), 0o644)
}
