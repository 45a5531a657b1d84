package highs

import (
	"math"
	"slices"
)

// Term is a coefficient of a row in the column at Index, or of a column in the row at Index.
type Term struct {
	Index int
	Value float64
}

// Solution is an optimum of a Program.
type Solution struct {
	Objective float64
	// Values are by column.
	Values []float64
	// Duals are by row: the objective's gain per unit that the row's bound rises.
	Duals []float64
	// Miss is the most by which Values break a row, over 1 + the size of its sum. After a nearly
	// singular basis, HiGHS can miss by a thousand times its tolerance without noticing.
	Miss float64
}

// shape is the part of a program that is kept in Go and handed to HiGHS in
// bulk, since each call into it is slow.
type shape struct {
	rowLower, rowUpper []float64
	gain, lower, upper []float64
	// entries are all coefficients.
	entries []entry
	// HiGHS has seen this many rows and columns. The terms of the others wait
	// with their column if that is new, and otherwise with their row.
	sentRows, sentColumns int
	newRows, newColumns   [][]Term
}

type entry struct {
	row, column int32
	value       float64
}

// AddRow adds the constraint lower <= Σ terms <= upper and returns its index.
// A missing bound is an infinity. No two terms may have the same index.
func (s *shape) AddRow(lower, upper float64, terms ...Term) int {
	row := len(s.rowLower)
	s.rowLower = append(s.rowLower, lower)
	s.rowUpper = append(s.rowUpper, upper)
	var own []Term
	for _, term := range terms {
		s.entries = append(s.entries, entry{int32(row), int32(term.Index), term.Value})
		if i := term.Index - s.sentColumns; i >= 0 {
			s.newColumns[i] = append(s.newColumns[i], Term{row, term.Value})
		} else {
			own = append(own, term)
		}
	}
	s.newRows = append(s.newRows, own)
	return row
}

// AddColumn adds a variable with its coefficient in the objective, and returns
// its index. No two terms may have the same index.
func (s *shape) AddColumn(gain, lower, upper float64, terms ...Term) int {
	for _, term := range terms {
		s.entries = append(s.entries, entry{int32(term.Index), int32(len(s.gain)), term.Value})
	}
	s.gain = append(s.gain, gain)
	s.lower = append(s.lower, lower)
	s.upper = append(s.upper, upper)
	s.newColumns = append(s.newColumns, slices.Clone(terms))
	return len(s.gain) - 1
}

// BoundRow changes a row's bounds.
func (s *shape) BoundRow(row int, lower, upper float64) {
	s.rowLower[row], s.rowUpper[row] = lower, upper
}

// BoundColumn changes a variable's bounds.
func (s *shape) BoundColumn(column int, lower, upper float64) {
	s.lower[column], s.upper[column] = lower, upper
}

// SetGain changes a variable's coefficient in the objective.
func (s *shape) SetGain(column int, gain float64) {
	s.gain[column] = gain
}

// miss is Solution.Miss.
func (s *shape) miss(values []float64) (most float64) {
	sums := make([]float64, len(s.rowLower))
	for _, e := range s.entries {
		sums[e.row] += e.value * values[e.column]
	}
	for row, sum := range sums {
		most = max(most, max(s.rowLower[row]-sum, sum-s.rowUpper[row])/(1+math.Abs(sum)))
	}
	return most
}
