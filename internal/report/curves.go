package report

import (
	"html/template"
	imagecolor "image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
)

// drawnCurves is Curves with its chart and its legend.
type drawnCurves struct {
	Curves
	Legend []swatch
	Chart  template.HTML
}

func drawCurves(c Curves) (drawnCurves, error) {
	drawn, p := drawnCurves{Curves: c}, newChart(c.XLabel, c.YLabel)
	var xTicks plot.ConstantTicks
	for i, series := range c.Series {
		if len(series.Points) == 0 {
			continue
		}
		var middle, low, high plotter.XYs
		for _, point := range series.Points {
			x := 100 * point.X
			middle, low, high = append(middle, plotter.XY{X: x, Y: 100 * point.Y}), append(low, plotter.XY{X: x, Y: 100 * point.Low}), append(high, plotter.XY{X: x, Y: 100 * point.High})
			if !slices.ContainsFunc(xTicks, func(t plot.Tick) bool { return t.Value > x-8 && t.Value < x+8 }) {
				xTicks = append(xTicks, plot.Tick{Value: x, Label: digits(x) + "%"})
			}
		}
		slices.Reverse(low)
		band, err := plotter.NewPolygon(slices.Concat(high, low))
		if err != nil {
			return drawn, err
		}
		line, dots, err := plotter.NewLinePoints(middle)
		if err != nil {
			return drawn, err
		}
		shade := runColor(i, len(c.Series))
		band.Color, band.Width = imagecolor.NRGBA{R: uint8(shade >> 16), G: uint8(shade >> 8), B: uint8(shade), A: 0x30}, 0
		line.Color, line.Width, dots.GlyphStyle = shade, 1.6, draw.GlyphStyle{Color: shade, Radius: 2.5, Shape: draw.CircleGlyph{}}
		p.Add(band, line, dots)
		drawn.Legend = append(drawn.Legend, swatch{series.Name, shade})
	}
	if len(drawn.Legend) == 0 {
		return drawn, nil
	}
	p.X.Tick.Marker, p.Y.Min, p.Y.Max = xTicks, min(p.Y.Min*1.1, 0), max(p.Y.Max*1.1, 5)
	p.Y.Tick.Marker = plot.TickerFunc(func(low, high float64) []plot.Tick {
		ticks := countTicks(low, high)
		for i := range ticks {
			ticks[i].Label += "%"
		}
		return ticks
	})
	var err error
	drawn.Chart, err = inline(p, chartWidth, chartHeight)
	return drawn, err
}
