package highs

// Term is a column's coefficient in one row.
type Term struct {
	Row   int
	Value float64
}

// Solution is an optimum of a Program.
type Solution struct {
	Objective float64
	// Values are by column.
	Values []float64
	// Duals are by row: the objective's gain per unit that the row's bound rises.
	Duals []float64
}

// shape is the part of a program that is kept in Go and handed to HiGHS in
// bulk, since each call into it is slow.
type shape struct {
	rowLower, rowUpper []float64
	gain, lower, upper []float64
	// The coefficients of the columns that HiGHS has not seen yet.
	starts, rows []int
	values       []float64
}

// AddRow adds the constraint lower <= row <= upper and returns its index.
// A missing bound is an infinity.
func (s *shape) AddRow(lower, upper float64) int {
	s.rowLower = append(s.rowLower, lower)
	s.rowUpper = append(s.rowUpper, upper)
	return len(s.rowLower) - 1
}

// AddColumn adds a variable with its coefficient in the objective, and returns
// its index. Its terms must be in distinct rows.
func (s *shape) AddColumn(gain, lower, upper float64, terms ...Term) int {
	s.gain = append(s.gain, gain)
	s.lower = append(s.lower, lower)
	s.upper = append(s.upper, upper)
	s.starts = append(s.starts, len(s.rows))
	for _, term := range terms {
		s.rows = append(s.rows, term.Row)
		s.values = append(s.values, term.Value)
	}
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
