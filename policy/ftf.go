package policy

import (
	"context"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// Finish-time fairness: the least ratio ρ of a job's whole duration to its
// duration on a private slice of the cluster, then the least of the rest, and so on.
func init() {
	register("ftf", definition{
		needs: Needs{Steps: true, Fair: true, Slices: true},
		likeness: func(_ *model, j *job) likeness {
			return likeness{values: [4]float64{j.RemainingSteps, j.ElapsedSeconds, j.slice}}
		},
		allocate: func(ctx context.Context, m *model, gpus *lp.Allocator) error {
			return gpus.Fill(ctx, finishTimeCourse(m))
		},
		objective: func(m *model, o outcome) (worst float64) {
			for c, class := range m.classes {
				elapsed, steps := class.ElapsedSeconds, class.RemainingSteps
				worst = max(worst, (elapsed+steps/o.effectiveSpeed[c])/(elapsed+steps/m.isolated(class.job)))
			}
			return worst
		},
	})
}

// isolated is a job's speed on its slice of the cluster.
func (m *model) isolated(j *job) float64 {
	return j.equal * min(1, m.total*j.slice/(m.slices*float64(j.gpus)))
}

// finishTimeCourse runs along 1/ρ − 1. At 0 every job has its isolated
// speed, which is always feasible. Counting from there keeps the precision
// for jobs near their end, whose demand soars as soon as ρ is below 1.
func finishTimeCourse(m *model) lp.Course {
	isolated := m.byClass(func(c *class) float64 { return m.isolated(c.job) })
	// age is the time behind a job over the time before it, in isolation.
	age := m.byClass(func(c *class) float64 { return c.ElapsedSeconds * m.isolated(c.job) / c.RemainingSteps })
	return func(reached, ceiling []float64) lp.Path {
		// The end must be above 0 even if no job can beat its isolated speed.
		end := 1e-9
		for c := range ceiling {
			if gain := ceiling[c] / isolated[c]; reached[c] < ceiling[c] {
				end = max(end, (gain-1)/(1+gain*age[c]))
			}
		}
		return lp.Path{End: end, At: func(point float64, demand []float64) {
			for c := range demand {
				demand[c] = ceiling[c]
				if room := 1 - point*age[c]; room > 0 {
					demand[c] = min(max(isolated[c]*(1+point)/room, reached[c]), ceiling[c])
				}
			}
		}}
	}
}
