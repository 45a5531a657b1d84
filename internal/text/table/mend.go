package table

import (
	"slices"
	"strings"
)

const (
	// mostLoose bounds the lines that one row may be spread over, and mostSurplus
	// the bars that the cells of such a row may hold.
	mostLoose   = 2000
	mostSurplus = 256
)

// mender finds the rows of a file with bars between its cells and no quoting.
// A row is the fewest lines whose pieces can be dealt out so that every column
// Fits. Only a Free column takes more than one piece, or a line break.
type mender struct {
	header Row
	// headerLine is repeated where files were joined.
	headerLine string
	// columns has an entry for each heading, also for those that are not wanted.
	columns []Column
	each    func(Row) error

	// last is held back, since it may go on in the loose lines.
	last     Row
	lastText string
	loose    []looseLine
	// failed marks the pairs of a column and a piece from which dealing has failed.
	failed map[[2]int]bool
	// anchored is set while the column after a Free one must not be empty.
	anchored bool
}

type looseLine struct {
	number int
	text   string
}

func newMender(header Row, headerLine string, wanted []Column, each func(Row) error) *mender {
	m := &mender{header: header, headerLine: headerLine, each: each, failed: map[[2]int]bool{}}
	m.columns = make([]Column, strings.Count(headerLine, "|")+1)
	for _, c := range wanted {
		if i, ok := header.file.index[c.Name]; ok {
			m.columns[i] = c
		}
	}
	return m
}

func (m *mender) read(in *lines) error {
	for in.next() {
		if err := m.add(looseLine{in.number, in.Text()}); err != nil {
			return err
		}
	}
	return m.flush(len(m.loose))
}

func (m *mender) add(line looseLine) error {
	if strings.TrimPrefix(line.text, "\ufeff") == m.headerLine {
		return m.flush(len(m.loose))
	}
	m.loose = append(m.loose, line)
	pieces := 1
	for from := len(m.loose) - 1; from >= 0 && pieces < len(m.columns)+mostSurplus; from-- {
		bars := strings.Count(m.loose[from].text, "|")
		if pieces += bars; pieces == 1 {
			break // A line without a bar completes no row.
		}
		if bars == 0 || pieces < len(m.columns) {
			continue
		}
		// If nothing marks a row's first cell, the rest of a text with many bars can pass for a row. A row begun above comes first.
		if begun := m.begun(from); begun >= 0 {
			if taken, err := m.take(begun); taken {
				return err
			}
		}
		if taken, err := m.take(from); taken {
			return err
		}
	}
	if len(m.loose) > mostLoose {
		return m.flush(len(m.loose))
	}
	return nil
}

// begun finds the nearest loose line above one that starts a row but has too few pieces, or returns -1.
func (m *mender) begun(below int) int {
	for i := below - 1; i >= 0 && m.columns[0].Fits == nil; i-- {
		if line := m.loose[i]; m.looksLikeRow(line) {
			if strings.Count(line.text, "|")+1 < len(m.columns) {
				return i
			}
			break
		}
	}
	return -1
}

// take makes a row of the loose lines from one on, if they are one.
func (m *mender) take(from int) (taken bool, err error) {
	text := join(m.loose[from:])
	cells, ok := m.deal(strings.Split(text, "|"))
	if !ok {
		return false, nil
	}
	row := Row{Line: m.loose[from].number, cells: cells, file: m.header.file}
	err = m.flush(from)
	m.last, m.lastText = row, text
	return true, err
}

func join(lines []looseLine) string {
	if len(lines) == 1 {
		return lines[0].text
	}
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = line.text
	}
	return strings.Join(texts, "\n")
}

// flush hands over the last row and the first n loose lines, and drops the others.
// Those n are part of that row, until one looks like a row: a short one, or one with a fault for the caller to name.
func (m *mender) flush(n int) error {
	loose, row := m.loose[:n], m.last
	m.loose, m.last = m.loose[:0], Row{}
	more := slices.IndexFunc(loose, m.looksLikeRow)
	if more < 0 {
		more = len(loose)
	}
	if row.cells != nil && more > 0 {
		if cells, ok := m.deal(strings.Split(m.lastText+"\n"+join(loose[:more]), "|")); ok {
			row.cells, loose = cells, loose[more:]
		}
	}
	err := m.hand(row)
	for i := 0; err == nil && i < len(loose); i++ {
		err = m.hand(Row{Line: loose[i].number, cells: m.dealAnyhow(strings.Split(loose[i].text, "|")), file: m.header.file})
	}
	return err
}

func (m *mender) hand(row Row) error {
	if row.cells = trim(row.cells); len(row.cells) == 0 {
		return nil
	}
	if len(row.cells) > len(m.columns) {
		return row.tooWide(len(m.columns))
	}
	return m.each(row)
}

func (m *mender) looksLikeRow(line looseLine) bool {
	pieces := strings.Split(line.text, "|")
	for i, c := range m.columns[:min(len(pieces), len(m.columns))] {
		if text := strings.TrimSpace(pieces[i]); len(pieces) > 1 && c.Fits != nil && text != "" && c.Fits(text) {
			return true
		}
	}
	return false
}

// dealAnyhow gives the surplus pieces to the last Free column, so that the faulty cell is likely in its place.
func (m *mender) dealAnyhow(pieces []string) []string {
	for i, c := range slices.Backward(m.columns) {
		if end := i + 1 + len(pieces) - len(m.columns); c.Free && end > i+1 {
			return slices.Replace(pieces, i, end, strings.Join(pieces[i:end], "|"))
		}
	}
	return pieces
}

func (m *mender) deal(pieces []string) (cells []string, ok bool) {
	cells = make([]string, len(m.columns))
	// An empty piece fits most columns, so it would end a text such as "a||b" too soon.
	for _, m.anchored = range [...]bool{len(pieces) > len(m.columns), false} {
		if clear(m.failed); m.dealFrom(0, 0, pieces, cells) {
			return cells, true
		}
	}
	return nil, false
}

// dealFrom fills the cells from one column on. Where that can be done in several ways, later columns get the surplus.
func (m *mender) dealFrom(column, piece int, pieces, cells []string) bool {
	if column == len(m.columns) {
		return strings.TrimSpace(strings.Join(pieces[piece:], "")) == ""
	}
	c, text := &m.columns[column], pieces[piece]
	if !c.Free {
		cells[column] = text
		followsText := c.Fits != nil && column > 0 && m.columns[column-1].Free
		if text = strings.TrimSpace(text); text == "" && (c.Required || m.anchored && followsText) {
			return false
		}
		return !strings.Contains(cells[column], "\n") && (c.Fits == nil || c.Fits(text)) && m.dealFrom(column+1, piece+1, pieces, cells)
	}
	first, last := piece+1, len(pieces)-(len(m.columns)-column-1)
	if column == len(m.columns)-1 {
		first = last
	}
	for end := first; end <= last && !m.failed[[2]int{column, end}]; end++ {
		if m.dealFrom(column+1, end, pieces, cells) {
			cells[column] = strings.Join(pieces[piece:end], "|")
			return true
		}
		m.failed[[2]int{column, end}] = true
	}
	return false
}
