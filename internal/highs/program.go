package highs

// Program is a linear program, built rows first. The zero value is empty.
// A missing bound is written as an infinity.
type Program struct {
	// Tolerance bounds primal and dual infeasibility. 0 means HiGHS's own
	// 1e-7, and it takes nothing under 1e-10.
	Tolerance float64

	rowLower, rowUpper []float64
	gain, lower, upper []float64
	// The matrix, by columns.
	starts, rows []int
	values       []float64
}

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

// AddRow adds the constraint lower <= row <= upper and returns its index.
func (p *Program) AddRow(lower, upper float64) int {
	p.rowLower = append(p.rowLower, lower)
	p.rowUpper = append(p.rowUpper, upper)
	return len(p.rowLower) - 1
}

// AddColumn adds a variable with its coefficient in the objective and returns
// its index. Its terms must be in distinct rows.
func (p *Program) AddColumn(gain, lower, upper float64, terms ...Term) int {
	p.gain = append(p.gain, gain)
	p.lower = append(p.lower, lower)
	p.upper = append(p.upper, upper)
	p.starts = append(p.starts, len(p.rows))
	for _, term := range terms {
		p.rows = append(p.rows, term.Row)
		p.values = append(p.values, term.Value)
	}
	return len(p.gain) - 1
}
