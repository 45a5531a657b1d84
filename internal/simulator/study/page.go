package study

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// Page returns the report of a study that was loaded for one.
func (s *Study) Page() report.Page {
	if s.whatIf != nil {
		page := s.whatIf.page()
		page.Appendices = append(page.Appendices, s.appendices()...)
		return page
	}
	page := report.Page{
		Title:    "What Gavel would do",
		Subtitle: "A simulation of " + s.source,
		Facts:    s.facts(),
		Notes:    s.notes(),
		Tables:   []report.Table{s.comparison()},
		GPUs:     s.options.GPUs,
		LoadUnit: s.loadUnit, Appendices: s.appendices(),
	}
	var end time.Duration
	for k, result := range s.results() {
		run := report.Run{Name: result.Policy}
		for _, outcome := range result.Jobs {
			run.Jobs = append(run.Jobs, outcome.Job)
		}
		for _, l := range slices.SortedFunc(slices.Values(s.levels), func(a, b level) int { return cmp.Compare(a.load, b.load) }) {
			run.Loads = append(run.Loads, report.Load{Load: l.load, AverageJCT: hours(l.results[k].AvgJCTHours)})
		}
		page.Runs, end = append(page.Runs, run), max(end, report.LastEnd(run.Jobs))
	}
	// The first is the baseline, and the last is marked out.
	for i, run := range page.Runs {
		if i == 0 || i == len(page.Runs)-1 {
			page.Usage = append(page.Usage, report.UsageOf(run.Name, time.Time{}, end, run.Jobs))
		}
	}
	return page
}

func (s *Study) appendices() []report.Table {
	if skipped := s.skippedByReason(); len(skipped) > 0 {
		return []report.Table{skippedTable(skipped)}
	}
	return nil
}

func hours(h float64) time.Duration { return time.Duration(h * float64(time.Hour)) }

func skippedTable(groups []skippedGroup) report.Table {
	table := report.Table{Title: "Jobs left out", Header: []string{"Reason", "Count", "Jobs"}}
	for _, group := range groups {
		table.Rows = append(table.Rows, []string{group.reason, strconv.Itoa(len(group.jobs)), group.names(namedOnPage)})
	}
	return table
}
