package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// titleLines is how far down Scan looks for the header.
	titleLines = 100
	// longestLine is twice what Slurm lets a command line be.
	longestLine = 2 << 20
)

// Scan is Parse for a file too large to hold: it hands over each row as it
// reads it, and stops at the first error. Bytes that are not UTF-8 become U+FFFD.
// Between bars, the cells of Free columns may hold bars and line breaks unquoted, as sacct prints them.
func Scan(name string, r io.Reader, columns []Column, each func(Row) error) error {
	in := &lines{Scanner: bufio.NewScanner(transform.NewReader(r, textunicode.BOMOverride(textunicode.UTF8.NewDecoder())))}
	in.Buffer(make([]byte, 64<<10), longestLine)
	in.Split(splitLines)
	err := (&file{name: name}).scan(in, columns, each)
	if failed := in.Err(); errors.Is(failed, bufio.ErrTooLong) {
		return fmt.Errorf("%s:%d: this line is longer than the limit of %d MiB", name, in.number+1, longestLine>>20)
	} else if failed != nil {
		return fmt.Errorf("%s: %w", name, failed)
	}
	return err
}

func (f *file) scan(in *lines, columns []Column, each func(Row) error) error {
	var head []byte
	for in.number < titleLines && in.next() {
		if bytes.IndexByte(in.Bytes(), 0) >= 0 {
			return fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as UTF-8", f.name, in.number)
		}
		head = append(append(head, in.Bytes()...), '\n')
		if _, _, err := f.findHeader(in.Bytes(), columns); !errors.Is(err, ErrNoHeader) {
			break
		}
	}
	header, _, err := f.findHeader(head, columns)
	switch {
	case err != nil:
		return err
	case f.separator == '|' && !strings.HasPrefix(in.Text(), `"`):
		return newMender(header, in.Text(), columns, each).read(in)
	}
	quoted := csv.NewReader(in)
	quoted.Comma, quoted.FieldsPerRecord, quoted.TrimLeadingSpace = f.separator, -1, f.separator != '\t'
	if f.separator == '|' {
		header.cells = slices.Clone(header.cells)
		for i, heading := range header.cells {
			header.cells[i] = strings.Trim(heading, `"`)
		}
	}
	return f.eachRow(header, len(header.cells), quoted, each)
}

// lines counts the lines of a text. As a Reader it gives those that are left, with Unix endings.
type lines struct {
	*bufio.Scanner
	number int
	rest   bytes.Buffer
}

func (l *lines) next() bool {
	if !l.Scan() {
		return false
	}
	l.number++
	return true
}

func (l *lines) Read(p []byte) (int, error) {
	if l.rest.Len() == 0 && l.next() {
		l.rest.Write(l.Bytes())
		l.rest.WriteByte('\n')
	}
	return l.rest.Read(p)
}

// splitLines ends a line at LF, CR LF or CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	advance, line, err = bufio.ScanLines(data, atEOF)
	if advance == 0 && len(data) > 0 {
		line = data[:len(data)-1] // An LF may yet follow a CR at the end.
	}
	if i := bytes.IndexByte(line, '\r'); i >= 0 {
		return i + 1, line[:i], nil
	}
	if advance == 0 {
		return 0, nil, nil
	}
	return advance, line, err
}
