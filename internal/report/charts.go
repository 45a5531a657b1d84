package report

import (
	"fmt"
	"html/template"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	chartWidth, chartHeight = 400, 250
	// curvePoints bounds the size of one distribution.
	curvePoints = 300
)

// distributionChart is empty if no job has finished.
func distributionChart(runs []Run) (template.HTML, error) {
	p := newChart("completion time", "jobs finished")
	drawn := false
	for i, run := range runs {
		points := distribution(run.Jobs)
		if len(points) == 0 {
			continue
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return "", err
		}
		line.Color, line.Width, line.StepStyle = runColor(i, len(runs)), 1.6, plotter.PostStep
		p.Add(line)
		drawn = true
	}
	if !drawn {
		return "", nil
	}
	p.X.Min, p.X.Max = p.X.Min/1.5, p.X.Max*1.5
	p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
	var percent plot.ConstantTicks
	for v := 0.0; v <= 100; v += 25 {
		percent = append(percent, plot.Tick{Value: v, Label: fmt.Sprint(v, "%")})
	}
	p.Y.Tick.Marker = percent
	return inline(p, chartWidth, chartHeight)
}

// distribution gives the percentage of the finished jobs that took at most so many seconds.
func distribution(jobs []Job) plotter.XYs {
	var times []float64
	for _, job := range jobs {
		if job.Finished {
			times = append(times, max(1, (job.End-job.Submitted).Seconds()))
		}
	}
	if len(times) == 0 {
		return nil
	}
	slices.Sort(times)
	points := plotter.XYs{{X: times[0]}}
	steps := min(len(times), curvePoints)
	for step := 1; step <= steps; step++ {
		n := step * len(times) / steps
		points = append(points, plotter.XY{X: times[n-1], Y: 100 * float64(n) / float64(len(times))})
	}
	return points
}

// roundTimes are the lengths of time that are fit to label an axis.
var roundTimes = func() []time.Duration {
	var times []time.Duration
	for _, unit := range []time.Duration{time.Second, time.Minute} {
		times = append(times, unit, 2*unit, 5*unit, 10*unit, 15*unit, 30*unit)
	}
	for unit := time.Hour; unit <= 100_000*time.Hour; unit *= 10 {
		times = append(times, unit, 2*unit, 5*unit)
	}
	return times
}()

// logTicks labels up to about eight round times between two counts of seconds.
func logTicks(low, high float64) []plot.Tick {
	var all, decades []plot.Tick
	for _, d := range roundTimes {
		if s := d.Seconds(); low <= s && s <= high {
			tick := plot.Tick{Value: s, Label: short(d)}
			all = append(all, tick)
			if strings.HasPrefix(strings.ReplaceAll(tick.Label, "0", ""), "1 ") {
				decades = append(decades, tick)
			}
		}
	}
	if len(all) <= 8 {
		return all
	}
	return decades
}

// linearTicks labels up to about eight round times from zero.
func linearTicks(_, high float64) []plot.Tick {
	at := slices.IndexFunc(roundTimes[:len(roundTimes)-1], func(d time.Duration) bool { return high <= 8*d.Seconds() })
	step := roundTimes[(at+len(roundTimes))%len(roundTimes)]
	ticks := []plot.Tick{{Label: "0"}}
	for d := step; d.Seconds() <= high; d += step {
		ticks = append(ticks, plot.Tick{Value: d.Seconds(), Label: short(d)})
	}
	return ticks
}

// loadChart is empty unless some run was made at several loads.
func loadChart(runs []Run, unit string) (template.HTML, error) {
	if !slices.ContainsFunc(runs, func(r Run) bool { return len(r.Loads) > 1 }) {
		return "", nil
	}
	p := newChart(unit, "average completion time")
	var loads plot.ConstantTicks
	for _, load := range runs[0].Loads {
		loads = append(loads, plot.Tick{Value: load.Load, Label: digits(load.Load)})
	}
	p.X.Tick.Marker = loads
	for i, run := range runs {
		var points plotter.XYs
		for _, load := range run.Loads {
			points = append(points, plotter.XY{X: load.Load, Y: load.AverageJCT.Seconds()})
		}
		line, dots, err := plotter.NewLinePoints(points)
		if err != nil {
			return "", err
		}
		line.Color, line.Width = runColor(i, len(runs)), 1.6
		dots.GlyphStyle = draw.GlyphStyle{Color: line.Color, Radius: 2.5, Shape: draw.CircleGlyph{}}
		p.Add(line, dots)
	}
	p.Y.Min, p.Y.Max, p.Y.Tick.Marker = 0, p.Y.Max*1.05, plot.TickerFunc(linearTicks)
	return inline(p, chartWidth, chartHeight)
}

func newChart(xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text = xLabel, yLabel
	sans := font.Font{Typeface: "Liberation", Variant: "Sans", Size: 9.5}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Label.TextStyle.Color, axis.Label.Padding = sans, ink, 6
		axis.Tick.Label.Font, axis.Tick.Label.Color = sans, ink
		axis.Color, axis.Tick.Color, axis.Tick.Length, axis.Padding = rule, rule, 4, 0
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = rule, rule
	p.Add(grid)
	return p
}

func inline(p *plot.Plot, width, height vg.Length) (template.HTML, error) {
	canvas := vgsvg.New(width, height)
	const margin vg.Length = 4
	p.Draw(draw.Crop(draw.New(canvas), margin, -margin, margin, -margin))
	var svg strings.Builder
	if _, err := canvas.WriteTo(&svg); err != nil {
		return "", err
	}
	_, body, _ := strings.Cut(svg.String(), "<svg")
	return template.HTML("<svg" + body), nil //nolint:gosec // The canvas escapes the text that it draws.
}
