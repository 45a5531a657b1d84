package status

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// Page returns the report of a real cluster: its Status, and its recent rounds.
func (s Status) Page(recent Recent, now time.Time) report.Page {
	const layout = "2006-01-02 15:04:05 MST"
	page := report.Page{
		Title:    "Gavel on " + s.Controller.Name,
		Subtitle: "From " + recent.From.Format(layout) + " to " + recent.To.Format(layout),
		Facts: []report.Fact{
			{Name: "Policy", Value: s.Controller.Policy},
			{Name: "Mechanism", Value: s.Controller.Mechanism},
			{Name: "Round", Value: span(seconds(s.Round.Seconds))},
			{Name: "Jobs in the queue", Value: strconv.Itoa(len(s.Jobs))},
		},
		Notes: slices.Concat(s.cautions(now), s.Warnings, []string{
			"A job counts as finished once it has left the queue, whether it completed, failed or was cancelled.",
		}),
		GPUs: map[string]int{},
		Runs: []report.Run{recent.run(s.Controller.Policy)},
	}
	page.Usage = []report.Usage{report.UsageOf("", recent.From.Local(), recent.To.Sub(recent.From), page.Runs[0].Jobs)}
	if s.cooperative() {
		page.Facts[0] = report.Fact{Name: "Mode", Value: s.Controller.Mode}
		page.Facts[1] = report.Fact{Name: "Maximum slowdown", Value: fmt.Sprint(s.Controller.MaxSlowdown)}
		page.Facts[3].Value = strconv.Itoa(len(s.Jobs) + len(s.WaitingInSlurm))
		page.Runs[0].Name = s.Controller.Mode
	}
	for _, table := range s.tables() {
		if len(table.Rows) <= maxUnfoldedRows {
			page.Tables = append(page.Tables, table)
		} else {
			page.Appendices = append(page.Appendices, table)
		}
	}
	for _, g := range s.GPUs {
		page.GPUs[g.Type] = g.Total
	}
	return page
}

// maxUnfoldedRows keeps a long queue from pushing the charts out of sight.
const maxUnfoldedRows = 20

func (r *Recent) run(name string) report.Run {
	run := report.Run{Name: name}
	for _, id := range slices.Sorted(maps.Keys(r.Jobs)) {
		h := r.Jobs[id]
		job := report.Job{
			Label: h.ID, Name: h.Name + " (" + h.User + ")", GPUs: h.GPUs,
			Submitted: h.Submitted.Sub(r.From), End: h.Seen.Sub(r.From), Finished: r.ended(h),
		}
		for _, run := range h.Runs {
			job.Spans = append(job.Spans, report.Span{
				GPUType: run.GPUType, GPUs: run.GPUs, From: max(0, run.From.Sub(r.From)), To: run.To.Sub(r.From), Shared: run.Shared,
			})
		}
		run.Jobs = append(run.Jobs, job)
	}
	return run
}
