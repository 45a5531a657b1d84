package study

import (
	"fmt"
	"math"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
)

const (
	// trustedError is how far simulated Slurm may be from the record before the reader is warned.
	trustedError = 0.15
	// shownLosers bounds the list on a terminal.
	shownLosers = 10
)

// summary is the result of a scenario in one sentence.
func summary(s Scenario) string {
	who := percent(s.Movable) + " of the"
	switch s.Movable {
	case 0:
		who = "none of the"
	case 1:
		who = "all"
	}
	return fmt.Sprintf("With Gavel in %s mode and %s batch jobs able to checkpoint, jobs would have waited %s and taken %s from submission to end, using %s.",
		s.Name, who,
		change(s.Gain.Queued.scaled(100), "%", "less", "longer", "as long"),
		change(s.Gain.JCT.scaled(100), "%", "less time", "more time", "as long"),
		change(s.Gain.GPUHoursSaved, "", "fewer GPU hours", "more GPU hours", "as many GPU hours"))
}

// change words a fall in whole numbers, as in "10% to 30% less".
func change(fall Range, unit, less, more, same string) string {
	low, high := math.Round(fall.Low), math.Round(fall.High)
	amount := func(v float64) string { return report.Whole(math.Abs(v)) + unit }
	switch {
	case low == 0 && high == 0:
		return same
	case low < 0 && high > 0:
		return fmt.Sprintf("between %s %s and %s %s", amount(high), less, amount(low), more)
	case low < 0:
		low, high, less = high, low, more
	}
	switch low {
	case high:
		return amount(low) + " " + less
	case 0:
		return "up to " + amount(high) + " " + less
	}
	return amount(low) + " to " + amount(high) + " " + less
}

func jctChange(g Group) string {
	if g.Gain == nil {
		return "-"
	}
	return g.Gain.JCT.scaled(-1).format(signedPercent)
}

func (w *WhatIf) writeText(text *strings.Builder) {
	fmt.Fprintf(text, "%s\n\n", w.Summary)
	writeTable(text, w.scenarios())
	if w.ModelError != nil {
		fmt.Fprintf(text, "Simulated Slurm's average JCT differs from the recorded one by %s.", signedPercent(*w.ModelError))
		if math.Abs(*w.ModelError) > trustedError {
			text.WriteString(" The model misses something of this site, so trust the gains less.")
		}
		text.WriteString("\n\n")
	}
	chosen := w.Gavel[w.Chosen]
	fmt.Fprintf(text, "In %s mode, with %s movable:\n\n", chosen.Name, percent(chosen.Movable))
	accounts := report.Table{Header: []string{"Account", "Jobs", "Slurm's wait (h)", "Wait (h)", "Slurm's JCT (h)", "JCT (h)", "JCT change"}}
	for i, g := range chosen.Accounts {
		slurm := w.Slurm.Accounts[i]
		accounts.Rows = append(accounts.Rows, []string{
			printable.Line(g.Who), fmt.Sprint(g.Jobs), slurm.AvgWaitHours.String(), g.AvgWaitHours.String(), slurm.AvgJCTHours.String(), g.AvgJCTHours.String(), jctChange(g),
		})
	}
	writeTable(text, accounts)
	fmt.Fprintf(text, "Of all jobs, %s would end sooner and %s later.\n", chosen.Gain.Sooner.format(wholePercent), chosen.Gain.Later.format(wholePercent))
	for i, g := range chosen.Losers {
		if i == shownLosers {
			fmt.Fprintf(text, "  %d more would lose; --json names them.\n", len(chosen.Losers)-i)
			break
		}
		fmt.Fprintf(text, "  Would lose: %s (%d jobs), JCT %s\n", printable.Line(strings.TrimPrefix(g.Kind+" ", "jobs ")+g.Who), g.Jobs, jctChange(g))
	}
	text.WriteString("\n")
}

func (w *WhatIf) scenarios() report.Table {
	table := report.Table{Header: []string{"Scheduler", "Movable", "Avg wait (h)", "p95 wait (h)", "Avg queued (h)", "Avg JCT (h)", "p95 JCT (h)", "GPU hours", "JCT change"}}
	add := func(s Scenario) {
		movable := "-"
		if s.Gain != nil {
			movable = percent(s.Movable)
		}
		table.Rows = append(table.Rows, []string{
			s.Name, movable, figure(s.AvgWaitHours.Median), figure(s.P95WaitHours.Median), figure(s.AvgQueuedHours.Median),
			s.AvgJCTHours.String(), figure(s.P95JCTHours.Median), figure(s.GPUHours.Median), jctChange(s.Group),
		})
	}
	if w.Recorded != nil {
		add(*w.Recorded)
	}
	add(w.Slurm)
	for _, s := range w.Gavel {
		add(s)
	}
	return table
}
