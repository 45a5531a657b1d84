package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

var columns = []Column{
	{Name: "model", Aliases: []string{"job type"}, Required: true},
	{Name: "total_steps", Required: true, Numeric: true},
}

type job struct {
	Model string
	Steps float64
}

func jobs(rows []Row, err error) ([]job, error) {
	if err != nil {
		return nil, err
	}
	var all []job
	for _, row := range rows {
		steps, err := row.Number("total_steps")
		if err != nil {
			return nil, err
		}
		all = append(all, job{row.Text("model"), steps})
	}
	return all, nil
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "model,total_steps\nbért,1.5\ngan,2000\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	tests := map[string]string{
		"clean":                 clean,
		"byte order mark":       "\ufeff" + clean,
		"UTF-16":                utf16,
		"CRLF":                  strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                    strings.ReplaceAll(clean, "\n", "\r"),
		"tabs":                  strings.ReplaceAll(clean, ",", "\t"),
		"decimal commas":        "model;total_steps\nbért;1,5\ngan;2.000",
		"quoted decimal commas": "model,total_steps\nbért,\"1,5\"\ngan,2 000",
		"thousands":             "model,total_steps\nbért,1.5\ngan,\"2,000\"",
		"title and blank rows":  "Jobs of \"May\", 2026\n\n,\nmodel,total_steps,\n,,\nbért,1.5,\n\ngan,2e3\n",
		"case, order and alias": "Total Steps, note, JOB_TYPE\n 1.5, \"a, b\", bért\n2000,,gan",
		"header repeated":       "model,total_steps\nbért,1.5\nmodel,total_steps\ngan,2000",
		"bars, with a quote":    "Model|Name|TotalSteps\nbért|\"x|1.5\ngan|a,b|2000\n",
	}
	for name, text := range tests {
		t.Run(name, func(t *testing.T) {
			got, err := jobs(Parse("f", []byte(text), columns))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff([]job{{"bért", 1.5}, {"gan", 2000}}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestErrorsGiveLineAndCause(t *testing.T) {
	tests := map[string]struct{ text, want string }{
		"column missing":      {"title\nmodel,steps\n", "f:2: no header with all the needed columns; missing: total_steps"},
		"column twice":        {"model,job type,total_steps\n", "f:1: columns 1 and 2 both give model"},
		"not UTF-8":           {"model,total_steps\nb\xe9rt,1\n", "f:2: this is not UTF-8 text"},
		"bare decimal comma":  {"model,total_steps\n\na,1,5\n", "f:3: 3 cells, but there are 2 columns"},
		"open quote":          {"model,total_steps\n\"a,1\nb,2\n", "f:2: extraneous or missing \""},
		"comma, ambiguous":    {"model,total_steps\na,\"1,234\"\n", `f:2: total_steps is "1,234", which could mean 1234 or 1.234`},
		"point, ambiguous":    {"model;total_steps\na;1.234\n", `f:2: total_steps is "1.234", which could mean 1.234 or 1234`},
		"both decimal marks":  {"model;total_steps\na;0,5\nb;0.5\n", `f:3: total_steps is "0.5", but an earlier number is "0,5"`},
		"not a number":        {"model,total_steps\na,NaN\n", `f:2: total_steps is "NaN", which is not a number`},
		"too large a number":  {"model,total_steps\na,1e999\n", "which is not a number"},
		"the row stops short": {"model,total_steps\na\n", "f:2: total_steps is empty"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			if _, err := jobs(Parse("f", []byte(tt.text), columns)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %s", err, tt.want)
			}
		})
	}
}

func TestParseBare(t *testing.T) {
	wide := append([]Column{{Name: "id", Numeric: true}}, columns...)
	tests := map[string]struct{ text, err string }{
		"tabs":                        {text: "a\t1.5\nb\t2\n"},
		"titles and decimal commas":   {text: "Jobs of May 2026;;\n\na;1,5\nb;2"},
		"the other layout":            {text: "7,a,1.5\n8,b,2"},
		"a damaged first line":        {text: "7\t8\ta\t1\na\t1.5", err: "f:1: this line lacks the columns of those below it"},
		"lines count from the top":    {text: "title\na\t1\nb\tx", err: `f:3: total_steps is "x", which is not a number`},
		"no line fits either of them": {text: "a\tb\n", err: "f: no header, and no line in a known layout"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			got, err := jobs(ParseBare("f", []byte(tt.text), columns, wide))
			if err != nil || tt.err != "" {
				if err == nil || err.Error() != tt.err {
					t.Errorf("got %v, want %q", err, tt.err)
				}
			} else if diff := cmp.Diff([]job{{"a", 1.5}, {"b", 2}}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnEmptyFileHasNoHeader(t *testing.T) {
	if _, err := Parse("f", nil, columns); !errors.Is(err, ErrNoHeader) {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("title\nmodel;total_steps\na;1.234,5\n")
	f.Add("model|total_steps\n\"a|1e3\n")
	f.Fuzz(func(t *testing.T, text string) {
		headed, headedErr := jobs(Parse("f", []byte(text), columns))
		bare, bareErr := jobs(ParseBare("f", []byte(text), columns))
		for _, err := range []error{headedErr, bareErr} {
			if err != nil && !strings.HasPrefix(err.Error(), "f:") {
				t.Errorf("the error does not name the file: %v", err)
			}
		}
		for _, j := range append(headed, bare...) {
			if math.IsNaN(j.Steps) || math.IsInf(j.Steps, 0) {
				t.Errorf("accepted %v", j.Steps)
			}
		}
	})
}

func TestScanReadsWhatParseDoes(t *testing.T) {
	columns := []Column{{Name: "a", Required: true}, {Name: "b"}}
	describe := func(r Row) string { return fmt.Sprintf("%d: %q %q", r.Line, r.Text("a"), r.Text("b")) }
	for _, text := range []string{
		"a,b\n1,\"x\ny\"\n\n2,z", "Title\r\rB;A\r1;2\r3;4\r", "\ufeffa|b\r\n1|\"x\r\n\r\n2|y\r\na|b\r\n3\r\n", "\xff\xfea\x00\t\x00b\x00\n\x001\x00\t\x002\x00",
	} {
		rows, err := Parse("f", []byte(text), columns)
		if err != nil {
			t.Fatal(err)
		}
		var want, got []string
		for _, row := range rows {
			want = append(want, describe(row))
		}
		// One byte at a time parts every CR from its LF.
		err = Scan("f", iotest.OneByteReader(strings.NewReader(text)), columns, func(r Row) error {
			got = append(got, describe(r))
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}
