package knapsack

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	// closeEnough is the relative gap between the relaxation's bounds at which the search for prices ends.
	closeEnough = 1e-7
	// sampleSize is about the most jobs that are asked. It tells the demand of any number to a percent or two.
	sampleSize = 1 << 14
)

// findPrices returns the price of a GPU of each type in the linear relaxation, by Dantzig-Wolfe
// decomposition. What all jobs would take at some prices is one column of a small master program,
// whose duals are the next prices. Any prices give a feasible answer, so the search may end early.
// It also returns the columns that the master mixes.
func findPrices(ctx context.Context, k *packing) (_ []float64, mix []column, _ error) {
	types := len(k.free)
	m, prices, best := newMaster(types+1), make([]float64, types), make([]float64, types)
	upper, scale, asked := math.Inf(1), 0.0, k.sample()
	for range 40 + 20*types {
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		worth, gpus := k.demand(asked, prices)
		if scale = max(scale, worth); scale == 0 { // Nothing is ever worth more than at the first prices, which are 0.
			break
		}
		bound, c := worth, column{worth: worth / scale, use: make([]float64, types+1), prices: slices.Clone(prices)}
		for t, free := range k.free {
			bound += prices[t] * (float64(free) - gpus[t])
			c.use[t] = gpus[t] / float64(max(free, 1))
		}
		c.use[types] = 1
		if bound < upper {
			upper = bound
			copy(best, prices)
		}
		if lower := m.add(c) * scale; upper-lower <= closeEnough*upper {
			break
		}
		for t, free := range k.free {
			prices[t] = max(m.duals[t], 0) * scale / float64(max(free, 1))
		}
	}
	for r, c := range m.basis {
		if c.part = m.levels[r]; c.prices != nil {
			mix = append(mix, c)
		}
	}
	return best, mix, nil
}

// sample returns the jobs that are not kept, or some of them if they are very many. Equal problems get equal samples.
func (k *packing) sample() (jobs []*Job) {
	random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // it need only avoid patterns in the queue
	for _, i := range k.open {
		if random.IntN(len(k.open)) < sampleSize {
			jobs = append(jobs, &k.jobs[i])
		}
	}
	return jobs
}

// demand returns the worth and the GPUs of what the jobs would take at some prices, going by a sample.
func (k *packing) demand(sample []*Job, prices []float64) (worth float64, gpus []float64) {
	gpus = make([]float64, len(prices))
	standsFor := float64(len(k.open)) / float64(len(sample))
	for _, j := range sample {
		if best := j.wish(prices, k.free); best != None {
			worth += standsFor * j.worth(best)
			gpus[j.Options[best].Type] += standsFor * float64(j.Options[best].GPUs)
		}
	}
	return worth, gpus
}

// wish returns the option with most surplus at some prices, among those that fit; None if none has any.
func (j *Job) wish(prices []float64, free []int) int {
	best, most := None, 0.0
	for c := range j.Options {
		o := &j.Options[c]
		if surplus := j.worth(c) - float64(o.GPUs)*prices[o.Type]; surplus > most && o.GPUs <= free[o.Type] {
			best, most = c, surplus
		}
	}
	return best
}

// A master mixes columns for the most worth, such that no row's use is above 1. It is a dense revised simplex.
type master struct {
	// columns begin with the rows' slacks.
	columns, basis []column
	// inverse is that of the basis. Levels are those of the basic columns.
	inverse       [][]float64
	levels, duals []float64
}

// A column is what the jobs take at its prices, which a slack lacks. Its part is its level in the last mix.
type column struct {
	worth, part float64
	use, prices []float64
}

func newMaster(rows int) *master {
	m := &master{basis: make([]column, rows), levels: make([]float64, rows), duals: make([]float64, rows)}
	for r := range rows {
		m.columns, m.inverse = append(m.columns, column{use: make([]float64, rows)}), append(m.inverse, make([]float64, rows))
		m.columns[r].use[r], m.inverse[r][r], m.levels[r] = 1, 1, 1
	}
	return m
}

// negligible is a gain, or a pivot, that may be mere rounding.
const negligible = 1e-11

// add takes in a column, and returns the worth of the best mix. The pivots are limited, since they could cycle.
func (m *master) add(c column) float64 {
	m.columns = append(m.columns, c)
	for range 10 * len(m.levels) {
		entering, most := None, negligible
		for i, c := range m.columns {
			if gain := c.worth - floats.Dot(m.duals, c.use); gain > most {
				entering, most = i, gain
			}
		}
		if entering == None || !m.pivot(m.columns[entering], most) {
			break
		}
	}
	return floats.Sum(m.duals)
}

// pivot brings a column with some gain into the basis, and reports whether it could.
func (m *master) pivot(c column, gain float64) bool {
	direction, leaving := make([]float64, len(m.levels)), None
	for r := range direction {
		direction[r] = floats.Dot(m.inverse[r], c.use)
		if direction[r] > negligible && (leaving == None || m.levels[r]*direction[leaving] < m.levels[leaving]*direction[r]) {
			leaving = r
		}
	}
	if leaving == None {
		return false
	}
	m.basis[leaving] = c
	floats.Scale(1/direction[leaving], m.inverse[leaving])
	m.levels[leaving] /= direction[leaving]
	for r, d := range direction {
		if r != leaving {
			floats.AddScaled(m.inverse[r], -d, m.inverse[leaving])
			m.levels[r] = max(m.levels[r]-d*m.levels[leaving], 0)
		}
	}
	floats.AddScaled(m.duals, gain, m.inverse[leaving])
	return true
}
