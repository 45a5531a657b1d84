package study

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/report"
)

// figure keeps at least three digits.
func figure(v float64) string {
	switch {
	case v >= 1000:
		return fmt.Sprintf("%.0f", v)
	case v >= 1:
		return fmt.Sprintf("%.2f", v)
	}
	return fmt.Sprintf("%#.3g", v)
}

// brief writes 6m for 6m0s.
func brief(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// rounded has two decimals below 1, one below 100, and none above.
func rounded(v float64) string {
	switch size := math.Abs(v); {
	case size < 0.005:
		return "0"
	case size < 1:
		return fmt.Sprintf("%.2f", v)
	case size < 100:
		return fmt.Sprintf("%.1f", v)
	}
	return report.Whole(v)
}

// whole writes no minus before a 0.
func whole(v float64) string { return fmt.Sprintf("%.0f", math.Round(v)+0) }

func signedPercent(share float64) string {
	if math.Round(100*share) > 0 {
		return "+" + whole(100*share) + "%"
	}
	return whole(100*share) + "%"
}

func wholePercent(share float64) string { return whole(100*share) + "%" }

func percent(share float64) string { return fmt.Sprintf("%.3g%%", 100*share) }
