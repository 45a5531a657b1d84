package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// maxProblemBytes is ample for the most jobs that a policy takes.
const maxProblemBytes = 256 << 20

// solved is what "solve --json" prints.
type solved struct {
	policy.Allocation
	Seconds float64 `json:"solve_seconds"`
}

func solveCommand() *cobra.Command {
	var name string
	var agnostic, asJSON bool
	command := &cobra.Command{
		Use:   "solve PROBLEM.json",
		Short: "Compute the shares that a policy gives a list of jobs",
		Long: "Compute the share of time that each job of a problem should spend on each GPU type.\n" +
			"The file's format is in docs/policies.md; - reads standard input.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			problem, err := readProblem(args[0], command.InOrStdin())
			if err != nil {
				return err
			}
			if name != "" {
				problem.Policy = name
			}
			problem.Agnostic = problem.Agnostic || agnostic
			start := time.Now()
			allocation, err := policy.Solve(command.Context(), problem)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			result := solved{allocation, time.Since(start).Seconds()}
			if asJSON {
				return json.NewEncoder(command.OutOrStdout()).Encode(result)
			}
			return printSolved(command.OutOrStdout(), problem, result)
		},
	}
	command.Flags().StringVar(&name, "policy", "", "use this policy, not the file's: "+strings.Join(policy.Names(), ", "))
	command.Flags().BoolVar(&agnostic, "agnostic", false, "use the policy's baseline, which treats all GPU types as alike")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func readProblem(path string, input io.Reader) (policy.Problem, error) {
	tooLarge := fmt.Errorf("%s: the file is larger than the limit of %d MiB", path, maxProblemBytes>>20)
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return policy.Problem{}, err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Size() > maxProblemBytes {
			return policy.Problem{}, tooLarge
		}
		input = file
	}
	text := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(text, maxProblemBytes+1))
	if err != nil {
		return policy.Problem{}, err
	}
	if len(data) > maxProblemBytes {
		return policy.Problem{}, tooLarge
	}
	problem, err := policy.ParseProblem(data)
	if err != nil {
		return policy.Problem{}, fmt.Errorf("%s: %w", path, err)
	}
	return problem, nil
}

func printSolved(w io.Writer, problem policy.Problem, result solved) error {
	out := bufio.NewWriter(w)
	printShares(out, problem, result.Entries)
	variant := ""
	if problem.Agnostic {
		variant = " (type-agnostic)"
	}
	fmt.Fprintf(out, "\nObjective of %s%s: %.6g\n", problem.Policy, variant, result.Objective)
	for _, id := range result.MissedDeadlines {
		fmt.Fprintf(out, "Job %s cannot meet its deadline.\n", printable.Line(id))
	}
	return out.Flush()
}

// printShares lists every job, even one with no share, and then the pairs.
func printShares(w io.Writer, problem policy.Problem, entries []policy.Entry) {
	types := slices.Sorted(maps.Keys(problem.GPUs))
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	row := func(name, gpus string, cell func(gpuType string) string) {
		cells := []string{printable.Line(name), gpus}
		for _, gpuType := range types {
			cells = append(cells, cell(gpuType))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	size, used := map[string]int{}, map[string]float64{}
	entryRow := func(jobs []string, shares map[string]float64) {
		row(strings.Join(jobs, " + "), fmt.Sprint(size[jobs[0]]), func(gpuType string) string {
			if shares[gpuType] == 0 {
				return "-"
			}
			used[gpuType] += shares[gpuType] * float64(size[jobs[0]])
			return fmt.Sprintf("%.1f%%", 100*shares[gpuType])
		})
	}

	row("JOB", "GPUS", printable.Line)
	for _, job := range problem.Jobs {
		size[job.ID] = max(job.GPUs, 1)
		var shares map[string]float64
		if len(entries) > 0 && slices.Equal(entries[0].Jobs, []string{job.ID}) {
			size[job.ID] = cmp.Or(entries[0].GPUs, size[job.ID])
			shares, entries = entries[0].Shares, entries[1:]
		}
		entryRow([]string{job.ID}, shares)
	}
	for _, pair := range entries {
		entryRow(pair.Jobs, pair.Shares)
	}
	row("GPUs in use", "", func(gpuType string) string {
		return fmt.Sprintf("%.1f/%d", used[gpuType], problem.GPUs[gpuType])
	})
}
