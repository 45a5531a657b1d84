package knapsack

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
)

// closeEnough is the relative gap between the relaxation's bounds at which the search for prices ends.
const closeEnough = 1e-7

// findPrices returns the price of a GPU of each type in the linear relaxation, by Dantzig-Wolfe
// decomposition. What all jobs would take at some prices is one column of a small master program,
// whose duals are the next prices. Any prices give a feasible answer, so the search may end early.
func findPrices(ctx context.Context, k *packing) ([]float64, error) {
	types := len(k.free)
	m, prices, best := newMaster(types+1), make([]float64, types), make([]float64, types)
	upper, scale := math.Inf(1), 0.0
	for range 40 + 20*types {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		worth, gpus := k.demand(prices)
		if scale = max(scale, worth); scale == 0 { // Nothing is ever worth more than at the first prices, which are 0.
			break
		}
		bound, c := worth, column{worth: worth / scale, use: make([]float64, types+1)}
		for t, free := range k.free {
			bound += prices[t] * float64(free-gpus[t])
			c.use[t] = float64(gpus[t]) / float64(max(free, 1))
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
	return best, nil
}

// demand returns the worth and the GPUs of what the jobs would take at some prices, if they were alone.
func (k *packing) demand(prices []float64) (worth float64, gpus []int) {
	gpus = make([]int, len(prices))
	for _, i := range k.open {
		j, best, most := &k.jobs[i], None, 0.0
		for c := range j.Options {
			o := &j.Options[c]
			if surplus := j.worth(c) - float64(o.GPUs)*prices[o.Type]; surplus > most && o.GPUs <= k.free[o.Type] {
				best, most = c, surplus
			}
		}
		if best != None {
			worth += j.worth(best)
			gpus[j.Options[best].Type] += j.Options[best].GPUs
		}
	}
	return worth, gpus
}

// A master mixes columns for the most worth, such that no row's use is above 1. It is a dense revised simplex.
type master struct {
	// columns begin with the rows' slacks.
	columns []column
	// inverse is that of the basis. Levels are those of the basic columns.
	inverse       [][]float64
	levels, duals []float64
}

type column struct {
	worth float64
	use   []float64
}

func newMaster(rows int) *master {
	m := &master{levels: make([]float64, rows), duals: make([]float64, rows)}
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
