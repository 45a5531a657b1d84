package report

import (
	"cmp"
	"html/template"
	"math"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

const (
	usageWidth, usageHeight = 800, 190
	// usageSteps is the resolution of UsageOf, whatever the number of jobs.
	usageSteps = 240
)

// UsageOf sums the spans of some jobs, from the instant that their times count from to an end.
func UsageOf(title string, start time.Time, end time.Duration, jobs []Job) Usage {
	u := Usage{Title: title, Start: start, Step: max(end, time.Second)/usageSteps + 1, GPUs: map[string][]float64{}}
	for _, job := range jobs {
		for _, span := range job.Spans {
			if u.GPUs[span.GPUType] == nil {
				u.GPUs[span.GPUType] = make([]float64, usageSteps)
			}
			gpus := float64(cmp.Or(span.GPUs, job.GPUs))
			if span.Shared {
				gpus /= 2
			}
			from, to := max(float64(span.From)/float64(u.Step), 0), float64(span.To)/float64(u.Step)
			for step := int(from); step < usageSteps && float64(step) < to; step++ {
				u.GPUs[span.GPUType][step] += gpus * (min(to, float64(step+1)) - max(from, float64(step)))
			}
		}
	}
	return u
}

// LastEnd is when the last of some jobs ends.
func LastEnd(jobs []Job) (end time.Duration) {
	for _, job := range jobs {
		end = max(end, job.End)
	}
	return end
}

// usageChart stacks the types in the legend's order, under a line at the cluster's size. It is empty if no GPU was used.
func usageChart(u Usage, types []swatch, gpus map[string]int) (template.HTML, error) {
	steps, size := 0, 0
	for _, inUse := range u.GPUs {
		steps = max(steps, len(inUse))
	}
	if steps == 0 || u.Step <= 0 {
		return "", nil
	}
	p, length := newChart("", ""), float64(steps)*u.Step.Seconds()
	below := make([]float64, steps)
	for _, gpuType := range types {
		size += gpus[gpuType.Name]
		if len(u.GPUs[gpuType.Name]) == 0 {
			continue
		}
		lower := outline(below, u.Step)
		for i, inUse := range u.GPUs[gpuType.Name] {
			below[i] += inUse
		}
		slices.Reverse(lower)
		area, err := plotter.NewPolygon(slices.Concat(outline(below, u.Step), lower))
		if err != nil {
			return "", err
		}
		area.Color, area.Width = gpuType.Color, 0
		p.Add(area)
	}
	if size > 0 {
		full := plotter.NewFunction(func(float64) float64 { return float64(size) })
		full.Color, full.Dashes, full.Samples = ink, []vg.Length{3, 3}, 2
		p.Add(full)
	}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, length, 0, 1.05*max(float64(size), slices.Max(below), 1)
	p.Y.Tick.Marker = plot.TickerFunc(countTicks)
	if p.X.Tick.Marker = plot.TickerFunc(linearTicks); !u.Start.IsZero() {
		p.X.Tick.Marker = calendarTicks(u.Start, length)
	}
	return inline(p, usageWidth, usageHeight)
}

// outline gives each step a flat top.
func outline(heights []float64, step time.Duration) plotter.XYs {
	points := make(plotter.XYs, 0, 2*len(heights))
	for i, height := range heights {
		points = append(points, plotter.XY{X: float64(i) * step.Seconds(), Y: height}, plotter.XY{X: float64(i+1) * step.Seconds(), Y: height})
	}
	return points
}

// countTicks labels up to six round whole numbers.
func countTicks(low, high float64) (ticks []plot.Tick) {
	step := 1.0
	for i := 0; high-low > 6*step; i++ {
		step *= []float64{2, 2.5, 2}[i%3]
	}
	for v := math.Ceil(low/step) * step; v <= high; v += step {
		ticks = append(ticks, plot.Tick{Value: v, Label: digits(v + 0)}) // Adding 0 makes -0 a 0.
	}
	return ticks
}

// calendarTicks labels up to about ten midnights, or round times of day, in some seconds from a start.
func calendarTicks(start time.Time, seconds float64) (ticks plot.ConstantTicks) {
	const most, day = 10, 24 * time.Hour
	year, month, date := start.Date()
	at := func(n int) time.Time {
		return time.Date(year, month, date+n*int(math.Ceil(seconds/most/day.Seconds())), 0, 0, 0, 0, start.Location())
	}
	layout := "Jan 2"
	steps := []time.Duration{10 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour}
	if i := slices.IndexFunc(steps, func(step time.Duration) bool { return seconds <= most*step.Seconds() }); i >= 0 {
		midnight := at(0)
		at, layout = func(n int) time.Time { return midnight.Add(time.Duration(n) * steps[i]) }, "15:04"
		if i == 0 {
			layout = time.TimeOnly
		}
	}
	// A label at either end would reach past the axis.
	for n := 0; at(n).Sub(start).Seconds() < 0.98*seconds; n++ {
		if at(n).Sub(start).Seconds() > 0.02*seconds {
			ticks = append(ticks, plot.Tick{Value: at(n).Sub(start).Seconds(), Label: at(n).Format(layout)})
		}
	}
	return ticks
}
