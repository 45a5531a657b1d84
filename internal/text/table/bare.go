package table

import (
	"bytes"
	"fmt"
	"slices"
)

// ParseBare returns the rows of a file that has no header. Each layout lists
// all the columns in order, and the first line that fits one chooses it. Lines
// above that one are titles, unless they hold two numbers or more.
func ParseBare(name string, data []byte, layouts ...[]Column) ([]Row, error) {
	text, err := Decode(name, data)
	if err != nil {
		return nil, err
	}
	f := &file{name: name, index: map[string]int{}}
	var misfit error
	for number := 1; len(text) > 0; number++ {
		line, rest, _ := bytes.Cut(text, []byte("\n"))
		layout, numbers := f.findLayout(line, layouts)
		if layout == nil {
			if numbers >= 2 && misfit == nil {
				misfit = fmt.Errorf("%s:%d: this line lacks the columns of those below it", name, number)
			}
			text = rest
			continue
		}
		if misfit != nil {
			return nil, misfit
		}
		for i, c := range layout {
			f.index[c.Name] = i
		}
		rows, err := f.readRows(Row{Line: number - 1}, len(layout), text)
		if err != nil {
			return nil, err
		}
		return rows, f.findDecimal(rows, layout)
	}
	return nil, fmt.Errorf("%s: %w, and no line in a known layout", name, ErrNoHeader)
}

// findLayout sets the separator and returns the layout that a line fits. If it
// fits none, the result is the most numbers that the line can be split into.
func (f *file) findLayout(line []byte, layouts [][]Column) (layout []Column, numbers int) {
	for _, f.separator = range separators {
		cells, _ := f.reader(line).Read() // A title need not be valid CSV.
		cells = trim(cells)
		for _, layout := range layouts {
			if slices.EqualFunc(layout, cells, func(c Column, cell string) bool { return !c.Numeric || isNumber(cell) }) {
				return layout, 0
			}
		}
		numbers = max(numbers, len(slices.DeleteFunc(cells, func(cell string) bool { return !isNumber(cell) })))
	}
	return nil, numbers
}

func isNumber(text string) bool {
	_, point := parseNumber(text, '.')
	_, comma := parseNumber(text, ',')
	return point || comma
}
