// Package table reads CSV files as people and spreadsheets save them: in UTF-8
// or UTF-16, with any line ending and any usual separator, with title rows
// above the header, and with the columns in any order and letter case.
package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNoHeader is wrapped by the error of Parse when no line names all the
// required columns, and by that of ParseBare when no line fits a layout.
var ErrNoHeader = errors.New("no header")

// separators are tried in this order: a comma may also be a decimal mark.
const separators = "\t;|,"

// Column describes a column that the caller wants. Others are ignored.
type Column struct {
	// Name matches a heading whatever its letter case, spaces and punctuation.
	Name     string
	Aliases  []string
	Required bool
	// Numeric columns tell which decimal mark the file uses.
	Numeric bool
	// Free columns hold any text. Fits, if set, recognises the cells of another.
	// Scan uses both to tell where a cell ends.
	Free bool
	Fits func(cell string) bool
}

// Row is one line below the header that is not blank.
type Row struct {
	// Line counts from 1.
	Line  int
	cells []string
	file  *file
}

// file is what the rows of one file have in common.
type file struct {
	name      string
	separator rune
	// index gives the position of each wanted column that is present.
	index map[string]int
	// decimal is the decimal mark that the numbers show; 0 if none does.
	decimal byte
}

// Decode returns the text of a file as UTF-8 with Unix line endings.
// The name is for errors.
func Decode(name string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as UTF-8", name, number)
		}
	}
	return text, nil
}

// Parse returns the rows below the first line that names all the required
// columns. Cells may be separated by commas, semicolons, tabs or bars.
func Parse(name string, data []byte, columns []Column) ([]Row, error) {
	text, err := Decode(name, data)
	if err != nil {
		return nil, err
	}
	f := &file{name: name}
	header, body, err := f.findHeader(text, columns)
	if err != nil {
		return nil, err
	}
	rows, err := f.readRows(header, len(header.cells), body)
	if err != nil {
		return nil, err
	}
	return rows, f.findDecimal(rows, columns)
}

// findHeader sets the separator and the index, and returns the text below the header.
func (f *file) findHeader(text []byte, columns []Column) (Row, []byte, error) {
	closest := missing(nil, columns)
	where := f.name
	for number := 1; len(text) > 0; number++ {
		var line []byte
		line, text, _ = bytes.Cut(text, []byte("\n"))
		for _, f.separator = range separators {
			cells, _ := f.reader(line).Read() // A title need not be valid CSV.
			absent := missing(cells, columns)
			if len(absent) == 0 {
				header := Row{Line: number, cells: trim(cells), file: f}
				return header, text, f.indexColumns(header, columns)
			}
			if len(absent) < len(closest) {
				closest, where = absent, fmt.Sprintf("%s:%d", f.name, number)
			}
		}
	}
	return Row{}, nil, fmt.Errorf("%s: %w with all the needed columns; missing: %s", where, ErrNoHeader, strings.Join(closest, ", "))
}

func missing(headings []string, columns []Column) []string {
	var names []string
	for _, c := range columns {
		if c.Required && !slices.ContainsFunc(headings, c.matches) {
			names = append(names, c.Name)
		}
	}
	return names
}

func (c Column) matches(heading string) bool {
	heading = fold(heading)
	return heading == fold(c.Name) || slices.ContainsFunc(c.Aliases, func(a string) bool { return heading == fold(a) })
}

// fold keeps only letters and digits, in lower case.
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, s)
}

func (f *file) indexColumns(header Row, columns []Column) error {
	f.index = map[string]int{}
	for _, c := range columns {
		for i, heading := range header.cells {
			if !c.matches(heading) {
				continue
			}
			if first, ok := f.index[c.Name]; ok {
				return header.Errorf("columns %d and %d both give %s; remove one", first+1, i+1, c.Name)
			}
			f.index[c.Name] = i
		}
	}
	return nil
}

func (f *file) reader(text []byte) *csv.Reader {
	if f.separator == '|' {
		// sacct -P quotes nothing, so a quotation mark in a job's name is text.
		text = []byte(`"` + strings.NewReplacer(`"`, `""`, "|", `"|"`, "\n", "\"\n\"").Replace(string(text)) + `"`)
	}
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma = f.separator
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = f.separator != '\t'
	return r
}

// readRows reads the text below a header, in rows of at most width cells.
func (f *file) readRows(header Row, width int, body []byte) ([]Row, error) {
	var rows []Row
	err := f.eachRow(header, width, f.reader(body), func(row Row) error {
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

func (f *file) eachRow(header Row, width int, r *csv.Reader, each func(Row) error) error {
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("%s:%d: %w", f.name, header.Line+bad.StartLine, bad.Err)
		}
		line, _ := r.FieldPos(0)
		row := Row{Line: header.Line + line, cells: trim(cells), file: f}
		switch {
		case len(row.cells) == 0, slices.Equal(row.cells, header.cells): // Joined files repeat the header.
		case len(row.cells) > width:
			return row.tooWide(width)
		default:
			if err := each(row); err != nil {
				return err
			}
		}
	}
}

func (r Row) tooWide(width int) error {
	return r.Errorf("%d cells, but there are %d columns; does a value hold a %q?", len(r.cells), width, r.file.separator)
}

// trim removes the space around each cell, and empty cells from the end.
func trim(cells []string) []string {
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// Has reports whether the file has the column.
func (r Row) Has(column string) bool {
	_, ok := r.file.index[column]
	return ok
}

// Text returns a cell; "" if it is empty or the file lacks the column.
func (r Row) Text(column string) string {
	if i, ok := r.file.index[column]; ok && i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// Errorf returns an error that begins with the row's file and line.
func (r Row) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", r.file.name, r.Line, fmt.Errorf(format, args...))
}
