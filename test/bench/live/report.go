package main

import (
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
)

// result is all that one scheduler did.
type result struct {
	runs      []outcome
	predicted outcome
}

// report takes the results in the order of schedulers.
func report(results []result) {
	runs := len(results[0].runs)
	// overRuns prints a figure as its median and range.
	overRuns := func(format string, figure func(run int) float64) string {
		values := make([]float64, runs)
		for run := range values {
			values[run] = figure(run)
		}
		slices.Sort(values)
		n := len(values)
		return fmt.Sprintf(format+" ("+format+" to "+format+")", (values[(n-1)/2]+values[n/2])/2, values[0], values[n-1])
	}

	fmt.Printf("\n8 V100, 8 P100 and 8 K80, all fake; rounds of %v; every job can checkpoint.\n", round)
	fmt.Printf("Each figure is the median and range of %d runs.\n\n", runs)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\taverage JCT, s\tsimulated\tmakespan, s\tsimulated\trestarts\tsimulated")
	for i, r := range results {
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%s\t%.0f\t%s\t%d\n", schedulers[i].name,
			overRuns("%.0f", func(run int) float64 { return r.runs[run].jct }), r.predicted.jct,
			overRuns("%.0f", func(run int) float64 { return r.runs[run].makespan }), r.predicted.makespan,
			overRuns("%.0f", func(run int) float64 { return float64(r.runs[run].restarts) }), r.predicted.restarts)
	}
	table.Flush()
	for i, sched := range schedulers {
		if sched.mode == "" {
			continue
		}
		fmt.Printf("\n%s:\n", sched.name)
		gavel := results[i].runs
		for k, other := range schedulers {
			if plain := results[k].runs; other.mode == "" {
				fmt.Printf("  against %q: average JCT %s, makespan %s\n", other.name,
					overRuns("%+.0f%%", func(run int) float64 { return 100 * (gavel[run].jct/plain[run].jct - 1) }),
					overRuns("%+.0f%%", func(run int) float64 { return 100 * (gavel[run].makespan/plain[run].makespan - 1) }))
			}
		}
		if !slices.ContainsFunc(gavel, func(o outcome) bool { return len(o.handOvers) == 0 }) {
			fmt.Printf("  a run's median hand-over took %s s; the simulator charged %.1f s a restart\n",
				overRuns("%.1f", func(run int) float64 { return gavel[run].handOvers[len(gavel[run].handOvers)/2].Seconds() }), restartCost.Seconds())
		}
	}
}
