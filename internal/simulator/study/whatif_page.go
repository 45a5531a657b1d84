package study

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// The page shows the largest accounts and the greatest losses, and folds the other accounts away.
const maxAccountRows, maxLoserRows = 15, 10

var scenarioNames = map[string]string{
	"recorded": "What really happened", "slurm": "Slurm, simulated", "cooperative": "Cooperative mode", "full": "Full mode",
}

var whatIfTerms = []report.Fact{
	{Name: "Waiting time", Value: "The time that a job spends in the queue, before its first start and between its turns."},
	{Name: "Completion time", Value: "The time from a job's submission to its end. The manual calls it JCT."},
	{Name: "GPU hour", Value: "One GPU, held by a job for one hour. A job on a faster GPU needs fewer."},
	{Name: "Adoption", Value: "The part of the batch jobs that can save their work and go on elsewhere. Only those are moved."},
	{Name: "Cooperative mode", Value: "Slurm still decides who starts and when. Gavel only moves running jobs to faster GPUs."},
	{Name: "Full mode", Value: "Gavel also picks each job's first GPUs, and has jobs take turns, within the site's rules."},
	{Name: "Range", Value: "The simulation is repeated with other guesses at the jobs' speeds, and at which jobs can move. " +
		"A figure is the middle result, and its range is from the least to the greatest."},
}

// page is for someone who decides whether to install Gavel, and does not run the cluster.
func (w *WhatIf) page() report.Page {
	chosen := w.Gavel[w.Chosen]
	page := report.Page{
		Title:    "What Gavel would gain",
		Subtitle: fmt.Sprintf("A simulation of the jobs in %s, from %s to %s", w.Source, w.From.Format("2 January 2006"), w.To.Format("2 January 2006")),
		Headline: w.Summary, Facts: w.facts(), GPUs: w.GPUs, Assumptions: w.Assumptions, Terms: whatIfTerms,
		Curves: []report.Curves{
			w.curves("Completion time against adoption", "shorter than under Slurm", func(g *Gain) Range { return g.JCT }),
			w.curves("GPU hours against adoption", "fewer than under Slurm", func(g *Gain) Range { return g.GPUHoursSaved.over(w.Slurm.GPUHours.Median) }),
		},
	}
	page.Tables = []report.Table{w.accountTable(chosen), loserTable(chosen), w.scenarioTable()}
	page.Fold(0, maxAccountRows, "The smaller accounts")

	shown := []Scenario{*cmp.Or(w.Recorded, &w.Slurm), chosen}
	end := max(report.LastEnd(shown[0].Timeline), report.LastEnd(shown[1].Timeline))
	for _, s := range shown {
		page.Usage = append(page.Usage, report.UsageOf(s.title(), w.From, end, s.Timeline))
	}
	return page
}

func (s Scenario) title() string {
	if s.Gain == nil {
		return scenarioNames[s.Name]
	}
	return fmt.Sprintf("%s at %.0f%% adoption", scenarioNames[s.Name], 100*s.Movable)
}

func (w *WhatIf) facts() []report.Fact {
	var gpus []string
	for _, gpuType := range slices.Sorted(maps.Keys(w.GPUs)) {
		gpus = append(gpus, fmt.Sprintf("%d %s", w.GPUs[gpuType], gpuType))
	}
	facts := []report.Fact{
		{Name: "Jobs", Value: report.Whole(float64(w.Jobs))},
		{Name: "GPUs", Value: strings.Join(gpus, ", ")},
		{Name: "With guessed speeds", Value: fmt.Sprintf("%.0f%% of the jobs", 100*float64(w.GuessedJobs)/float64(max(w.Jobs, 1)))},
	}
	if w.ModelError != nil {
		facts = append(facts, report.Fact{Name: "The model's error", Value: signedPercent(*w.ModelError) + " on Slurm's real completion time"})
	}
	return facts
}

func (w *WhatIf) curves(title, yLabel string, gain func(*Gain) Range) report.Curves {
	c := report.Curves{Title: title, Caption: "Higher is better. The shading is the range.", XLabel: "batch jobs that can save their work", YLabel: yLabel}
	for _, s := range w.Gavel {
		if len(c.Series) == 0 || c.Series[len(c.Series)-1].Name != scenarioNames[s.Name] {
			c.Series = append(c.Series, report.Series{Name: scenarioNames[s.Name]})
		}
		series, r := &c.Series[len(c.Series)-1], gain(s.Gain)
		series.Points = append(series.Points, report.Point{X: s.Movable, Y: r.Median, Low: r.Low, High: r.High})
	}
	return c
}

func (w *WhatIf) accountTable(chosen Scenario) report.Table {
	table := report.Table{
		Title: "Each account", Caption: chosen.title() + ", against simulated Slurm. The times are averages, in hours.",
		Header: []string{"Account", "Jobs", "Waiting now", "With Gavel", "Completion now", "With Gavel", "Change", "GPU hours saved"},
	}
	order := make([]int, len(chosen.Accounts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Compare(w.Slurm.Accounts[b].GPUHours.Median, w.Slurm.Accounts[a].GPUHours.Median)
	})
	for _, i := range order {
		before, after := w.Slurm.Accounts[i], chosen.Accounts[i]
		table.Rows = append(table.Rows, []string{
			cmp.Or(after.Who, "(none)"), strconv.Itoa(after.Jobs), rounded(before.AvgQueuedHours.Median), rounded(after.AvgQueuedHours.Median),
			rounded(before.AvgJCTHours.Median), rounded(after.AvgJCTHours.Median), after.Gain.JCT.asChange(), after.Gain.GPUHoursSaved.asAmount(),
		})
	}
	return table
}

func loserTable(chosen Scenario) report.Table {
	later := fmt.Sprintf(" Of all jobs, %.0f%% would end sooner and %.0f%% later.", 100*chosen.Gain.Sooner.Median, 100*chosen.Gain.Later.Median)
	table := report.Table{Title: "Who would lose", Caption: "No account, user or kind of job would take over 5% longer on average." + later}
	if len(chosen.Losers) == 0 {
		return table
	}
	table.Caption, table.Header = "These would take over 5% longer on average."+later, []string{"Who", "Jobs", "Completion with Gavel, hours", "Change"}
	if more := len(chosen.Losers) - maxLoserRows; more > 0 {
		table.Caption += fmt.Sprintf(" The %d who would lose less are left out.", more)
	}
	for _, g := range chosen.Losers[:min(len(chosen.Losers), maxLoserRows)] {
		who := g.Who
		if g.Kind != "jobs" {
			who = g.Kind + " " + who
		}
		table.Rows = append(table.Rows, []string{who, strconv.Itoa(g.Jobs), rounded(g.AvgJCTHours.Median), g.Gain.JCT.asChange()})
	}
	return table
}

func (w *WhatIf) scenarioTable() report.Table {
	table := report.Table{
		Title:   "All results",
		Caption: "The times are averages, in hours. The closer the first two rows, the more the simulation can be trusted.",
		Header:  []string{"", "Waiting", "Completion", "Change", "GPU hours", "Saved"},
	}
	scenarios := slices.Concat([]Scenario{w.Slurm}, w.Gavel)
	if w.Recorded != nil {
		scenarios = slices.Insert(scenarios, 0, *w.Recorded)
	} else {
		table.Caption = "The times are averages, in hours. The file has no start times to check the simulation against."
	}
	for _, s := range scenarios {
		row := []string{s.title(), rounded(s.AvgQueuedHours.Median), rounded(s.AvgJCTHours.Median), "", rounded(s.GPUHours.Median), ""}
		if s.Gain != nil {
			row[3], row[5] = s.Gain.JCT.asChange(), s.Gain.GPUHoursSaved.asAmount()
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}
