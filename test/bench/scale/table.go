package main

import (
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
)

// A table has a figure from each run in each cell. Rows and columns come in the order of their first use.
type table struct {
	title         string
	rows, columns []string
	cells         map[[2]string][]float64
}

func newTable(title string, args ...any) *table {
	return &table{title: fmt.Sprintf(title, args...), cells: map[[2]string][]float64{}}
}

func (t *table) add(row, column string, figure float64) {
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	cell := [2]string{row, column}
	t.cells[cell] = append(t.cells[cell], figure)
}

// print gives each cell's median and range.
func (t *table) print() {
	fmt.Printf("\n%s\n\n", t.title)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, column := range t.columns {
		fmt.Fprintf(w, "\t%s", column)
	}
	for _, row := range t.rows {
		fmt.Fprintf(w, "\n%s", row)
		for _, column := range t.columns {
			fmt.Fprint(w, "\t")
			if figures := slices.Sorted(slices.Values(t.cells[[2]string{row, column}])); len(figures) > 0 {
				fmt.Fprintf(w, "%s (%s to %s)", rounded(figures[len(figures)/2]), rounded(figures[0]), rounded(figures[len(figures)-1]))
			}
		}
	}
	fmt.Fprintln(w)
	w.Flush()
}

func rounded(figure float64) string {
	if figure >= 100 || figure == float64(int(figure)) {
		return fmt.Sprintf("%.0f", figure)
	}
	return fmt.Sprintf("%.1f", figure)
}
