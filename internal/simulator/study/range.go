package study

import (
	"fmt"
	"math"
	"slices"
)

// Range is the least, the median and the greatest of a figure over the draws.
type Range struct {
	Low    float64 `json:"low"`
	Median float64 `json:"median"`
	High   float64 `json:"high"`
}

func rangeOf(values []float64) Range {
	slices.Sort(values)
	n := len(values)
	return Range{Low: values[0], Median: (values[(n-1)/2] + values[n/2]) / 2, High: values[n-1]}
}

// scaled returns a range times a factor, which may be negative.
func (r Range) scaled(factor float64) Range {
	return Range{Low: math.Min(r.Low*factor, r.High*factor), Median: r.Median * factor, High: math.Max(r.Low*factor, r.High*factor)}
}

// String writes one figure if the draws agree.
func (r Range) String() string { return r.format(figure) }

func (r Range) format(f func(float64) string) string {
	if f(r.Low) == f(r.High) {
		return f(r.Median)
	}
	return f(r.Low) + " to " + f(r.High)
}

func (r Range) over(whole float64) Range {
	if whole == 0 {
		return Range{}
	}
	return r.scaled(1 / whole)
}

// withMedian writes the median, and the range in brackets unless the draws agree.
func (r Range) withMedian(f func(float64) string) string {
	if f(r.Low) == f(r.High) {
		return f(r.Median)
	}
	return fmt.Sprintf("%s (%s)", f(r.Median), r.format(f))
}

// asChange writes a gain as the change that it is: a quarter less is -25%.
func (r Range) asChange() string { return r.scaled(-1).withMedian(signedPercent) }

func (r Range) asAmount() string { return r.withMedian(rounded) }
