package lp

import (
	"math"
	"slices"
)

// basis is a small square basis with its explicit inverse. It is updated some
// millions of times in a large solve, so it allocates nothing and skips zeros.
type basis struct {
	size      int
	variables []variable
	costs     []float64
	// matrix holds the columns, one after another. Inverting destroys it.
	matrix []float64
	// inverse holds, for each row of the problem, the basic amounts that make a unit of it.
	inverse []float64
	updates int
	// solved is the entering column in terms of the basic ones.
	entering, solved []float64
}

func newBasis(size int) basis {
	return basis{
		size:      size,
		variables: make([]variable, size),
		costs:     make([]float64, size),
		matrix:    make([]float64, size*size),
		inverse:   make([]float64, size*size),
		entering:  make([]float64, size),
		solved:    make([]float64, size),
	}
}

func (b *basis) position(v variable) int { return slices.Index(b.variables, v) }
func (b *basis) holds(v variable) bool   { return b.position(v) >= 0 }
func (b *basis) column(i int) []float64  { return b.matrix[i*b.size:][:b.size] }
func (b *basis) unit(row int) []float64  { return b.inverse[row*b.size:][:b.size] }

// invert is Gauss-Jordan elimination with partial pivoting. It reports whether
// the matrix is regular.
func (b *basis) invert() bool {
	b.updates = 0
	clear(b.inverse)
	for i := range b.size {
		b.unit(i)[i] = 1
	}
	for row := range b.size {
		best := row
		for i := row + 1; i < b.size; i++ {
			if math.Abs(b.column(i)[row]) > math.Abs(b.column(best)[row]) {
				best = i
			}
		}
		column, unit := b.column(row), b.unit(row)
		swap(column, b.column(best))
		swap(unit, b.unit(best))
		pivot := column[row]
		if pivot == 0 {
			return false
		}
		for i := range column {
			column[i] /= pivot
			unit[i] /= pivot
		}
		for i := range b.size {
			if factor := b.column(i)[row]; i != row && factor != 0 {
				subtract(b.column(i), factor, column)
				subtract(b.unit(i), factor, unit)
			}
		}
	}
	return true
}

func swap(a, b []float64) {
	for i := range a {
		a[i], b[i] = b[i], a[i]
	}
}

// subtract takes factor·b from a. What is left of two terms that cancel is only rounding.
func subtract(a []float64, factor float64, b []float64) {
	for i, v := range b {
		if a[i] -= factor * v; math.Abs(a[i]) < cancellation*math.Abs(factor*v) {
			a[i] = 0
		}
	}
}

// solve sets solved from entering.
func (b *basis) solve() {
	clear(b.solved)
	for row, v := range b.entering {
		if v != 0 {
			subtract(b.solved, -v, b.unit(row))
		}
	}
}

// update exchanges the column at a position for the one solved for. It
// declines when the inverse would be more accurate if computed afresh.
func (b *basis) update(position int) bool {
	pivot := b.solved[position]
	if b.updates++; b.updates > 4*b.size || math.Abs(pivot) < 1e-3 || math.Abs(pivot) > 1e3 {
		return false
	}
	for row := range b.size {
		if unit := b.unit(row); unit[position] != 0 {
			factor := unit[position] / pivot
			subtract(unit, factor, b.solved)
			unit[position] = factor
		}
	}
	return true
}

// duals writes what one more unit of each row would save.
func (b *basis) duals(duals []float64) {
	for row := range duals {
		var sum float64
		for i, amount := range b.unit(row) {
			sum -= amount * b.costs[i]
		}
		duals[row] = sum
	}
}
