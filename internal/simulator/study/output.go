package study

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
)

// A terminal and a page name so many jobs for each reason for leaving some out.
const namedInText, namedOnPage = 10, 1000

// WriteJSON prints one object for one policy or a what-if, and a list for several policies.
func (s *Study) WriteJSON(w io.Writer) error {
	type entry struct {
		simulator.Result
		JobsSkipped int      `json:"jobs_skipped"`
		Notes       []string `json:"notes,omitempty"`
		Range       *spread  `json:"range,omitempty"`
		WhatIf      *WhatIf  `json:"what_if,omitempty"`
	}
	out, skipped := bufio.NewWriter(w), s.skipped
	open, indent, end := "", "", "\n"
	if len(s.results()) > 1 {
		open, indent, end = "[\n  ", "  ", "\n]\n"
	}
	for k, result := range s.results() {
		object, err := json.MarshalIndent(entry{result, len(skipped), s.trace.Notes, s.spreadOf(k), s.whatIf}, indent, "  ")
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s%s", open, bytes.TrimSuffix(object, []byte("\n"+indent+"}")))
		if err := writeSkipped(out, skipped, indent+"  "); err != nil {
			return err
		}
		fmt.Fprintf(out, "\n%s}", indent)
		open = ",\n  "
	}
	fmt.Fprint(out, end)
	return out.Flush()
}

// writeSkipped adds the key "skipped" to an open object. It writes one job at a time, since there may be millions.
func writeSkipped(w io.Writer, skipped []workload.Skipped, indent string) error {
	before := ",\n" + indent + `"skipped": [`
	for _, job := range skipped {
		object, err := json.MarshalIndent(job, indent+"  ", "  ")
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "%s\n%s  %s", before, indent, object)
		before = ","
	}
	if len(skipped) > 0 {
		fmt.Fprintf(w, "\n%s]", indent)
	}
	return nil
}

// WriteText prints the settings, the comparison and the notes.
func (s *Study) WriteText(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Simulated %s\n", printable.Line(s.source))
	for _, fact := range s.facts() {
		fmt.Fprintf(&text, "  %-11s %s\n", fact.Name+":", printable.Line(fact.Value))
	}
	text.WriteString("\n")
	if s.whatIf != nil {
		s.whatIf.writeText(&text)
	} else {
		writeTable(&text, s.comparison())
	}
	for _, note := range s.notes() {
		fmt.Fprintln(&text, printable.Line(note))
	}
	for _, group := range s.skippedByReason() {
		fmt.Fprintln(&text, printable.Line(fmt.Sprintf("Left out (%d), as %s: %s", len(group.jobs), group.reason, group.names(namedInText))))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// writeTable aligns the first column to the left and the others to the right, and leaves a line below.
func writeTable(text *strings.Builder, table report.Table) {
	rows := slices.Concat([][]string{table.Header}, table.Rows)
	widths := make([]int, len(table.Header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range rows {
		fmt.Fprintf(text, "%-*s", widths[0], row[0])
		for i, cell := range row[1:] {
			fmt.Fprintf(text, "  %*s", widths[i+1], cell)
		}
		text.WriteString("\n")
	}
	text.WriteString("\n")
}

func (s *Study) facts() []report.Fact {
	o := s.options
	jobs := fmt.Sprintf("%d measured", s.measured)
	if n := s.Skipped(); n > 0 {
		jobs += fmt.Sprintf(", %d left out", n)
	}
	if rate := s.trace.Rate(); rate > 0 {
		jobs += fmt.Sprintf(", arriving at %s an hour", figure(rate))
	}
	var gpus, prices []string
	for _, gpuType := range s.types() {
		gpus = append(gpus, fmt.Sprintf("%d %s", o.GPUs[gpuType], gpuType))
		prices = append(prices, fmt.Sprintf("%s %v", gpuType, o.Prices[gpuType]))
	}
	if o.GPUsPerNode > 0 {
		gpus = append(gpus, fmt.Sprintf("%d to a node", o.GPUsPerNode))
	}
	facts := []report.Fact{
		{Name: "Jobs", Value: jobs},
		{Name: "GPUs", Value: strings.Join(gpus, ", ")},
		{Name: "Rounds", Value: fmt.Sprintf("%s, %s long, %s for each restart", o.Mechanism, brief(o.Round), brief(o.RestartCost))},
	}
	if o.Prices != nil {
		facts = append(facts, report.Fact{Name: "Prices", Value: strings.Join(prices, ", ") + " an hour"})
	}
	if o.Estimate {
		facts = append(facts, report.Fact{Name: "Speeds", Value: fmt.Sprintf("learned from reports with %.3g%% noise", 100*o.Noise)})
	}
	return facts
}

func (s *Study) comparison() report.Table {
	table := report.Table{
		Title:  "Policies compared",
		Header: []string{"Policy", "Avg JCT (h)", "p99 JCT (h)", "Makespan (h)", "Avg FTF", "Max FTF", "Utilization", "Cost", "Missed deadlines", "Restarts", "Avg wait (h)"},
	}
	for _, r := range s.results() {
		cost := "-"
		if r.Cost != nil {
			cost = figure(*r.Cost)
		}
		table.Rows = append(table.Rows, []string{
			r.Policy, figure(r.AvgJCTHours), figure(r.P99JCTHours), figure(r.MakespanHours),
			fmt.Sprintf("%.2f", r.AvgFTF), fmt.Sprintf("%.2f", r.MaxFTF), fmt.Sprintf("%.0f%%", 100*r.Utilization),
			cost, strconv.Itoa(r.MissedDeadlines), strconv.Itoa(r.Restarts), figure(r.AvgWaitHours),
		})
	}
	return table
}

func (s *Study) notes() []string {
	terms := "JCT runs from a job's submission to its end. FTF is its JCT over that on an equal slice of the cluster; lower is better."
	if s.whatIf != nil {
		terms = "A wait runs from a job's submission to its first start, and JCT to its end. Queued is all its time without GPUs. " +
			"p95 is what 95% of jobs stay within. A lone figure is the median of the draws."
	}
	notes := slices.Concat([]string{terms}, s.spreadNotes(), s.trace.Notes)
	for _, result := range s.results() {
		for _, warning := range result.Warnings {
			notes = append(notes, fmt.Sprintf("Warning from %s: %s", result.Policy, warning))
		}
	}
	return notes
}

// skippedGroup is the jobs that were left out for one reason.
type skippedGroup struct {
	reason string
	jobs   []string
}

func (g skippedGroup) names(most int) string {
	names := strings.Join(g.jobs[:min(len(g.jobs), most)], ", ")
	if more := len(g.jobs) - most; more > 0 {
		names += fmt.Sprintf(" and %d more, which --json names", more)
	}
	return names
}

func (s *Study) skippedByReason() []skippedGroup {
	var groups []skippedGroup
	index := map[string]int{}
	for _, skipped := range s.skipped {
		i, ok := index[skipped.Reason]
		if !ok {
			i, index[skipped.Reason] = len(groups), len(groups)
			groups = append(groups, skippedGroup{reason: skipped.Reason})
		}
		groups[i].jobs = append(groups[i].jobs, skipped.Job)
	}
	return groups
}
