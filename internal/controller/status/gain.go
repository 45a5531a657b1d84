package status

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// Gain shows what the controller's history says of a period.
type Gain accounting.Summary

// Text returns the Gain for a terminal.
func (g Gain) Text() string {
	var t text
	t.line("%s", g.headline())
	t.line("%s.", g.period())
	for _, note := range g.notes() {
		t.line("%s", note)
	}
	t.line("")
	for _, fact := range g.facts() {
		t.line("%-17s%s", fact.Name+":", fact.Value)
	}
	for _, table := range g.tables() {
		t.line("")
		t.WriteString(table.Title + ":")
		t.table(table)
	}
	t.line("")
	for _, assumption := range g.assumptions() {
		t.line("%s", assumption)
	}
	return t.String()
}

// Page returns the Gain for someone who does not run the cluster.
func (g Gain) Page() report.Page {
	page := report.Page{
		Title: "What Gavel has gained", Subtitle: g.period(), Headline: g.headline(),
		Facts: g.facts(), Notes: g.notes(), Tables: g.tables(), GPUs: g.GPUs, Assumptions: g.assumptions(),
		Usage: []report.Usage{{Start: g.Usage.Start.Local(), Step: seconds(g.Usage.StepSeconds), GPUs: g.Usage.GPUs}},
		Terms: []report.Fact{
			{Name: "GPU hour", Value: "One GPU, held by a job for one hour."},
			{Name: "Move", Value: "Gavel has a job save its work, and restarts it, usually on other GPUs."},
			{Name: "Movable job", Value: "One that runs under gavel-srun and can save its work. Any other is fixed: it stays where it starts."},
			{Name: "Adoption", Value: "The part of the GPU hours that went to movable jobs."},
			{Name: "Share", Value: "An account's part of the cluster by Slurm's fair-share tree, among those who ran jobs."},
			{Name: "Miss", Value: "Slurm did not start a job where Gavel had placed it. The job was placed again."},
			{Name: "Lost hand-over", Value: "A job that had stopped for a move found its new GPUs taken, and was first in the queue for others."},
		},
	}
	if len(g.Accounts) > 0 {
		page.Fold(0, maxUnfoldedRows, "The smaller accounts")
	}
	return page
}

func (g Gain) headline() string {
	took := length(g.To.Sub(g.From).Hours())
	switch {
	case g.GPUHours == 0:
		return "No job of Gavel's ran in this period."
	case g.DryRun:
		return fmt.Sprintf("In %s of dry run, Gavel's moves would have saved about %s GPU hours, %s of the %s that jobs used.",
			took, amount(g.ForecastGPUHours), percent(g.ForecastGPUHours/g.GPUHours), amount(g.GPUHours))
	case g.Moves == 0 && g.GPUHoursSaved == 0:
		return fmt.Sprintf("In %s, Gavel moved no job, and so saved none of the %s GPU hours that jobs used.", took, amount(g.GPUHours))
	case g.GPUHoursSaved < 0:
		return fmt.Sprintf("In %s, Gavel's moves cost %s GPU hours more than they saved, %s of the %s that jobs used.",
			took, amount(-g.GPUHoursSaved), percent(-g.GPUHoursSaved/g.GPUHours), amount(g.GPUHours))
	}
	return fmt.Sprintf("In %s, Gavel's moves saved %s GPU hours: the same work would otherwise have taken %s more than the %s that it did.",
		took, amount(g.GPUHoursSaved), percent(g.GPUHoursSaved/g.GPUHours), amount(g.GPUHours))
}

func (g Gain) period() string {
	const layout = "2006-01-02 15:04 MST"
	return "From " + g.From.Local().Format(layout) + " to " + g.To.Local().Format(layout)
}

func (g Gain) notes() (notes []string) {
	if g.From.Sub(g.Since) > time.Minute {
		notes = append(notes, "The history goes no further back than that.")
	}
	if away := g.To.Sub(g.From).Hours() - g.WatchedHours; away > 0.01*g.WatchedHours && away > 1.0/60 {
		notes = append(notes, fmt.Sprintf("For %s of that time the controller did not run, or could not read Slurm.", length(away)))
	}
	if g.UnmeasuredMoves > 0 {
		notes = append(notes, fmt.Sprintf("For %s no speed was measured, so only the restart is counted.", count(g.UnmeasuredMoves, "move")))
	}
	if g.UnreadLines > 0 {
		notes = append(notes, fmt.Sprintf("%s of the history could not be read.", count(g.UnreadLines, "line")))
	}
	return notes
}

func (g Gain) facts() []report.Fact {
	waits, waiting := "none", "none"
	if g.JobsStarted > 0 {
		waits = fmt.Sprintf("%s on average; the median %s, the 95th percentile %s, the longest %s",
			length(g.AverageWaitHours), length(g.MedianWaitHours), length(g.P95WaitHours), length(g.LongestWaitHours))
	}
	if g.StillWaiting > 0 {
		waiting = fmt.Sprintf("%s, the oldest for %s", count(g.StillWaiting, "job"), length(g.OldestWaitHours))
	}
	return []report.Fact{
		{Name: "Jobs started", Value: strconv.Itoa(g.JobsStarted)},
		{Name: "Still waiting", Value: waiting},
		{Name: "Adoption", Value: percent(g.Adoption)},
		{Name: "Moves", Value: strconv.Itoa(g.Moves)},
		{Name: "Misses", Value: strconv.Itoa(g.Misses)},
		{Name: "Lost hand-overs", Value: strconv.Itoa(g.LostHandOvers)},
		{Name: "Waits", Value: waits},
	}
}

func (g Gain) tables() (tables []report.Table) {
	accounts := report.Table{Title: "By account", Header: []string{"Account", "Share", "Received", "GPU hours", "Saved", "Adoption", "Moves", "Jobs", "Average wait"}}
	for _, a := range slices.SortedStableFunc(slices.Values(g.Accounts), func(a, b accounting.Account) int { return cmp.Compare(b.GPUHours, a.GPUHours) }) {
		share := "" // The site may have no tree.
		if a.Share > 0 {
			share = percent(a.Share)
		}
		accounts.Rows = append(accounts.Rows, []string{
			cmp.Or(a.Name, "(none)"), share, percent(a.Received), amount(a.GPUHours), amount(a.GPUHoursSaved), percent(a.Adoption),
			strconv.Itoa(a.Moves), strconv.Itoa(a.JobsStarted), length(a.AverageWaitHours),
		})
	}
	users := report.Table{Title: "Who would gain most from gavel-srun", Header: []string{"User", "GPU hours of fixed jobs", "Could save up to"}}
	for _, c := range g.Candidates {
		users.Rows = append(users.Rows, []string{c.User, amount(c.FixedGPUHours), amount(c.ForgoneGPUHours)})
	}
	return slices.DeleteFunc([]report.Table{accounts, users}, func(t report.Table) bool { return len(t.Rows) == 0 })
}

func (g Gain) assumptions() []string {
	method := g.Method + " Jobs that take turns pay for their restarts, and the better first places that full mode gives are not counted."
	if g.DryRun {
		method = "The forecast takes each job that Gavel would have moved to have stayed on its new GPUs until its end, at the speeds assumed for it, " +
			"less one restart. Those GPUs may have gone to other jobs since."
	}
	return []string{
		method,
		"A wait lasts from a job's first submission to its first start, holds and dependencies included.",
		"What a user could save is an upper bound: each fixed job on the fastest GPU type that it may use, by the speeds assumed for it.",
		"Jobs outside Gavel's partitions or its pilot list are left out, and so are those that lasted less than a tick.",
	}
}

// amount writes three digits, or a whole number.
func amount(v float64) string {
	switch {
	case math.Abs(v) < 0.0005:
		return "0"
	case math.Abs(v) >= 100:
		return report.Whole(v)
	}
	return fmt.Sprintf("%.3g", v)
}

// length writes hours in the unit that suits them.
func length(hours float64) string {
	switch {
	case hours < 1.0/60:
		return fmt.Sprintf("%.0f s", hours*3600)
	case hours < 1:
		return amount(hours*60) + " min"
	case hours < 72:
		return amount(hours) + " h"
	}
	return amount(hours/24) + " days"
}
