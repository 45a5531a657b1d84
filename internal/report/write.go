package report

import (
	_ "embed" // for the page's template
	"fmt"
	"html/template"
	"io"
	"maps"
	"regexp"
	"slices"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

//go:embed page.html
var pageHTML string

var layout = template.Must(template.New("page").Parse(pageHTML))

// view is a Page with its charts drawn.
type view struct {
	Page
	Grids, FoldedGrids []grid
	// Policies is the legend of both charts, either of which may be empty.
	Policies           []swatch
	Distribution, Load template.HTML
	// Types is the legend of the timelines.
	Types     []swatch
	Timelines []timeline

	DrawnCurves []drawnCurves
	DrawnUsage  []drawnUsage
}

type drawnUsage struct {
	Title string
	Chart template.HTML
}

// swatch is one entry of a legend.
type swatch struct {
	Name  string
	Color color
}

// Write renders the page as HTML that needs no other file, and runs no script.
func Write(w io.Writer, p Page) error {
	v := view{Page: p, Grids: grids(p.Tables), FoldedGrids: grids(p.Appendices), Types: typeLegend(p)}
	var err error
	if v.Distribution, err = distributionChart(p.Runs); err != nil {
		return fmt.Errorf("drawing completion times: %w", err)
	}
	if v.Load, err = loadChart(p.Runs, p.LoadUnit); err != nil {
		return fmt.Errorf("drawing completion time against load: %w", err)
	}
	for i, run := range p.Runs {
		v.Policies = append(v.Policies, swatch{run.Name, runColor(i, len(p.Runs))})
	}
	for _, curves := range p.Curves {
		drawn, err := drawCurves(curves)
		if err != nil {
			return fmt.Errorf("drawing %q: %w", curves.Title, err)
		}
		v.DrawnCurves = append(v.DrawnCurves, drawn)
	}
	for _, usage := range p.Usage {
		chart, err := usageChart(usage, v.Types, p.GPUs)
		if err != nil {
			return fmt.Errorf("drawing the GPUs in use: %w", err)
		}
		if chart != "" {
			v.DrawnUsage = append(v.DrawnUsage, drawnUsage{usage.Title, chart})
		}
	}
	v.Timelines = timelines(p.Runs, v.Types)
	return layout.Execute(w, v)
}

// grid is a Table that knows which of its columns hold numbers.
type grid struct {
	Title, Caption string
	Header         []cell
	Rows           [][]cell
}

type cell struct {
	Text    string
	Numeric bool
}

// numeric matches a number, which may have a unit or a range after it.
var numeric = regexp.MustCompile(`^[-+]?[\d.,]*(e[-+]\d+)?([%x]| s| min| h| days)?( \(\S+ to \S+\))?$`)

func grids(tables []Table) []grid {
	var all []grid
	for _, t := range tables {
		words := map[int]bool{}
		for _, row := range t.Rows {
			for i, text := range row {
				words[i] = words[i] || !numeric.MatchString(text)
			}
		}
		cells := func(row []string) []cell {
			out := make([]cell, len(row))
			for i, text := range row {
				out[i] = cell{text, i > 0 && !words[i]}
			}
			return out
		}
		g := grid{Title: t.Title, Caption: t.Caption, Header: cells(t.Header)}
		for _, row := range t.Rows {
			g.Rows = append(g.Rows, cells(row))
		}
		all = append(all, g)
	}
	return all
}

func typeLegend(p Page) []swatch {
	var names []string
	for name, count := range p.GPUs {
		if count > 0 {
			names = append(names, name)
		}
	}
	for _, run := range p.Runs {
		for _, job := range run.Jobs {
			for _, span := range job.Spans {
				if !slices.Contains(names, span.GPUType) {
					names = append(names, span.GPUType)
				}
			}
		}
	}
	for _, usage := range p.Usage {
		names = slices.AppendSeq(names, maps.Keys(usage.GPUs))
	}
	slices.Sort(names)
	names = slices.Compact(names)
	legend := make([]swatch, len(names))
	for i, name := range names {
		legend[i] = swatch{name, typeColors[i%len(typeColors)]}
	}
	return legend
}

// short writes a length of time in one unit, to three digits or as a whole number.
func short(d time.Duration) string { return shortHours(d.Hours()) }

func shortHours(hours float64) string {
	switch {
	case hours < 1.0/60:
		return digits(hours*3600) + " s"
	case hours < 1:
		return digits(hours*60) + " min"
	}
	return digits(hours) + " h"
}

// Whole writes a number without its fraction, and with commas between the thousands.
func Whole(v float64) string { return message.NewPrinter(language.English).Sprintf("%.0f", v) }

func digits(v float64) string {
	if v >= 100 || v <= -100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}
