package estimator

import (
	"math"
	"slices"
)

// rank is the number of latent factors that tell one row from another.
const rank = 2

// sweeps is enough for the fit to settle to well within the noise.
const sweeps = 12

// An element is one known value of a row or a column.
type element struct {
	at    int
	value float64
}

// factors describe a row or a column. The first is its level, and the rest
// multiply with those of the other side.
type factors [1 + rank]float64

func predict(row, column factors) float64 {
	value := row[0] + column[0]
	for k := 1; k <= rank; k++ {
		value += row[k] * column[k]
	}
	return value
}

// ridge says how hard a level, and each other factor, is pulled to its prior,
// counted in known values.
type ridge struct{ level, factor float64 }

// completion is a low-rank model of a matrix with gaps.
type completion struct{ rows, columns []factors }

func (m completion) at(row, column int) float64 { return predict(m.rows[row], m.columns[column]) }

// complete fits the known values of each row by regularized least squares, one
// factor at a time. The priors are the columns' levels where nothing is known.
func complete(rows [][]element, priors []float64, rowRidge, columnRidge ridge) completion {
	m := completion{rows: make([]factors, len(rows)), columns: make([]factors, len(priors))}
	columns := make([][]element, len(priors))
	for i, row := range rows {
		for _, x := range row {
			columns[x.at] = append(columns[x.at], element{i, x.value})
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
			// Once the levels have settled, break the symmetry of all-zero factors.
			for k := 1; sweep == 2 && k <= rank && len(columns[j]) > 0; k++ {
				m.columns[j][k] = 0.3 * math.Sin(float64((j+1)*(k+1)))
			}
		}
	}
	return m
}

// completeSquare takes each column to be like the mean of all known values,
// together with some number of a usual one.
func completeSquare(matrix [][]element, usual, count float64, r ridge) completion {
	sum := usual * count
	for _, row := range matrix {
		for _, x := range row {
			sum, count = sum+x.value, count+1
		}
	}
	return complete(matrix, slices.Repeat([]float64{sum / count}, len(matrix)), r, r)
}

// improve sets each factor to its best value, given the others.
func (f *factors) improve(values []element, others []factors, prior float64, r ridge) {
	for k := range f {
		sum, weight := 0.0, r.factor
		if k == 0 {
			sum, weight = r.level*prior, r.level
		}
		f[k] = 0
		for _, x := range values {
			slope := 1.0
			if k > 0 {
				slope = others[x.at][k]
			}
			sum += slope * (x.value - predict(*f, others[x.at]))
			weight += slope * slope
		}
		if weight > 0 {
			f[k] = sum / weight
		}
	}
}

// fingerprint returns a whole row that has the known values, and the model's for the rest.
func (m completion) fingerprint(values []element, r ridge) []float64 {
	var f factors
	for range min(len(values)*3, sweeps) {
		f.improve(values, m.columns, 0, r)
	}
	row := make([]float64, len(m.columns))
	for j := range row {
		row[j] = predict(f, m.columns[j])
	}
	for _, x := range values {
		row[x.at] = x.value
	}
	return row
}
