package status

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
	"github.com/gavel-slurm/gavel-slurm/internal/text/printable"
)

// Text returns the Status as tables for a terminal.
func (s Status) Text(now time.Time) string {
	var t text
	t.line("%s", s.headline(s.SlurmTime(now)))
	for _, note := range s.cautions(now) {
		t.line("%s", note)
	}
	for _, warning := range s.Warnings {
		t.line("Warning: %s", warning)
	}
	for _, table := range s.tables() {
		t.table(table)
	}
	if s.cooperative() {
		t.line("")
		t.line("Waiting in Slurm's queue: %s. Hand-overs lost: %d.", count(len(s.WaitingInSlurm), "GPU job"), s.Controller.LostHandOvers)
	} else if len(s.Jobs)+len(s.LeftToSlurm) == 0 {
		t.line("")
		if len(s.Outside) > 0 || s.outsideGPUs() {
			t.line("No GPU job is Gavel's: all are outside its partitions or its pilot list.")
		} else {
			t.line("No GPU jobs.")
		}
	}
	return t.String()
}

func (s Status) headline(now time.Time) string {
	rule := "Policy " + s.Controller.Policy
	if s.cooperative() {
		rule = fmt.Sprintf("Cooperative mode, max_slowdown %g", s.Controller.MaxSlowdown)
	}
	line := fmt.Sprintf("%s, round %d (%s each)", rule, s.Round.Number, span(seconds(s.Round.Seconds)))
	if !s.Controller.Stopped && s.Round.Ends.After(now) {
		line += ", next in " + span(s.Round.Ends.Sub(now))
	}
	return line
}

// text is the only way from a Status to a terminal, and it escapes all that it is given.
type text struct{ strings.Builder }

func (t *text) line(format string, args ...any) {
	t.WriteString(printable.Line(fmt.Sprintf(format, args...)))
	t.WriteByte('\n')
}

func (t *text) table(table report.Table) {
	rows := slices.Concat([][]string{table.Header}, table.Rows)
	widths := make([]int, len(table.Header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	t.line("")
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s", widths[i]+2, cell)
		}
		t.line("%s", strings.TrimRight(line.String(), " "))
	}
}
