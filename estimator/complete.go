package estimator

import "math"

// rank is the number of hidden traits that tell one row from another.
const rank = 2

// sweeps is enough for the fit to settle to well within the noise.
const sweeps = 12

// known is one known value of a row or a column.
type known struct {
	at    int
	value float64
}

// traits describes a row or a column. The first is its level, and the rest
// multiply with those of the other side.
type traits [1 + rank]float64

func predict(row, column traits) float64 {
	value := row[0] + column[0]
	for k := 1; k <= rank; k++ {
		value += row[k] * column[k]
	}
	return value
}

// ridge says how hard a level, and each other trait, is pulled to its prior,
// counted in known values.
type ridge struct{ level, trait float64 }

// completion is a low-rank model of a matrix with gaps.
type completion struct{ rows, columns []traits }

// complete fits the known values of each row by regularized least squares, one
// trait at a time. The priors are the columns' levels where nothing is known.
func complete(rows [][]known, priors []float64, rowRidge, columnRidge ridge) completion {
	m := completion{rows: make([]traits, len(rows)), columns: make([]traits, len(priors))}
	columns := make([][]known, len(priors))
	for i, row := range rows {
		for _, x := range row {
			columns[x.at] = append(columns[x.at], known{i, x.value})
		}
	}
	for j := range m.columns {
		m.columns[j][0] = priors[j]
	}
	for sweep := range sweeps {
		for i := range rows {
			m.rows[i].improve(rows[i], m.columns, 0, rowRidge)
		}
		for j := range columns {
			m.columns[j].improve(columns[j], m.rows, priors[j], columnRidge)
			// Once the levels have settled, break the symmetry of all-zero traits.
			for k := 1; sweep == 2 && k <= rank && len(columns[j]) > 0; k++ {
				m.columns[j][k] = 0.3 * math.Sin(float64((j+1)*(k+1)))
			}
		}
	}
	return m
}

// improve sets each trait to its best value, given the others.
func (t *traits) improve(values []known, others []traits, prior float64, r ridge) {
	for k := range t {
		sum, weight := 0.0, r.trait
		if k == 0 {
			sum, weight = r.level*prior, r.level
		}
		t[k] = 0
		for _, x := range values {
			slope := 1.0
			if k > 0 {
				slope = others[x.at][k]
			}
			sum += slope * (x.value - predict(*t, others[x.at]))
			weight += slope * slope
		}
		if weight > 0 {
			t[k] = sum / weight
		}
	}
}

// fingerprint returns a whole row that has the known values, and the model's for the rest.
func (m completion) fingerprint(values []known, r ridge) []float64 {
	var t traits
	for range min(len(values)*3, sweeps) {
		t.improve(values, m.columns, 0, r)
	}
	row := make([]float64, len(m.columns))
	for j := range row {
		row[j] = predict(t, m.columns[j])
	}
	for _, x := range values {
		row[x.at] = x.value
	}
	return row
}
