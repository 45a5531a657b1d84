package table

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// spellings match a number by its decimal mark. Thousands may be grouped by the
// other mark, by spaces or by apostrophes.
var spellings = map[byte]*regexp.Regexp{
	'.': regexp.MustCompile(`^[-+]?(\d*|[1-9]\d{0,2}([,'’\p{Zs}]\d{3})+)(\.\d*)?([eE][-+]?\d+)?$`),
	',': regexp.MustCompile(`^[-+]?(\d*|[1-9]\d{0,2}([.'’\p{Zs}]\d{3})+)(,\d*)?([eE][-+]?\d+)?$`),
}

// parseNumber reads text that uses the given decimal mark.
func parseNumber(text string, decimal byte) (float64, bool) {
	text = strings.Replace(text, "−", "-", 1)
	if !spellings[decimal].MatchString(text) {
		return 0, false
	}
	v, err := strconv.ParseFloat(strings.Map(func(r rune) rune {
		switch {
		case r == rune(decimal):
			return '.'
		case strings.ContainsRune("0123456789+-eE", r):
			return r
		}
		return -1
	}, text), 64)
	return v, err == nil
}

// findDecimal looks for numbers that can be read in only one way, such as 0,5.
// They settle how one such as 1,234 is read.
func (f *file) findDecimal(rows []Row, columns []Column) error {
	var witness string
	for _, row := range rows {
		for _, c := range columns {
			text := row.Text(c.Name)
			if !c.Numeric || !strings.ContainsAny(text, ".,") {
				continue
			}
			_, point := parseNumber(text, '.')
			_, comma := parseNumber(text, ',')
			if point == comma {
				continue
			}
			mark := byte('.')
			if comma {
				mark = ','
			}
			if f.decimal != 0 && f.decimal != mark {
				return row.Errorf("%s is %q, but an earlier number is %q; use one decimal mark throughout", c.Name, text, witness)
			}
			f.decimal, witness = mark, text
		}
	}
	return nil
}

// Number returns a cell of a Numeric column. An empty cell is an error.
func (r Row) Number(column string) (float64, error) {
	text := r.Text(column)
	if text == "" {
		return 0, r.Errorf("%s is empty", column)
	}
	point, pointOK := parseNumber(text, '.')
	comma, commaOK := parseNumber(text, ',')
	if !pointOK && !commaOK {
		return 0, r.Errorf("%s is %q, which is not a number", column, text)
	}
	decimal := r.file.decimal
	if usual := r.file.usualDecimal(); decimal == 0 && strings.IndexByte(text, usual) >= 0 {
		decimal = usual
	}
	switch {
	case !commaOK, pointOK && (point == comma || decimal == '.'):
		return point, nil
	case !pointOK, decimal == ',':
		return comma, nil
	}
	return 0, r.Errorf("%s is %q, which could mean %v or %v; leave out the thousands mark, or add a 0 to the decimals", column, text, point, comma)
}

// usualDecimal is the decimal mark that goes with the file's separator.
func (f *file) usualDecimal() byte {
	if f.separator == ';' {
		return ','
	}
	return '.'
}

// Count is Number for a whole number that is not negative.
func (r Row) Count(column string) (int, error) {
	v, err := r.Number(column)
	if err != nil {
		return 0, err
	}
	if v < 0 || v > math.MaxInt32 || v != math.Trunc(v) {
		return 0, r.Errorf("%s is %q, which is not a count", column, r.Text(column))
	}
	return int(v), nil
}

// Bool reads yes or no in their usual spellings. An empty cell is no.
func (r Row) Bool(column string) (bool, error) {
	switch strings.ToLower(r.Text(column)) {
	case "yes", "y", "true", "1":
		return true, nil
	case "no", "n", "false", "0", "":
		return false, nil
	}
	return false, r.Errorf("%s is %q; write yes or no", column, r.Text(column))
}
