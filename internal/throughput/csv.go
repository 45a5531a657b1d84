package throughput

import (
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/text/table"
)

// columns are in the order in which Write puts them.
var columns = []table.Column{
	{Name: "model", Required: true},
	{Name: "gpus", Numeric: true},
	{Name: "gpu_type", Aliases: []string{"type"}, Required: true},
	{Name: "steps_per_second", Aliases: []string{"throughput"}, Required: true, Numeric: true},
	{Name: "spread"},
	{Name: "partner"},
	{Name: "partner_steps_per_second", Numeric: true},
	{Name: "user"},
}

// setting is what a row gives speeds for.
type setting struct {
	key              Key
	gpuType, partner string
	spread           bool
}

func parseCSV(name string, text []byte) (Table, error) {
	rows, err := table.Parse(name, text, columns)
	if err != nil {
		return Table{}, err
	}
	var t Table
	type given struct {
		line   int
		speeds [2]float64
	}
	seen := map[setting]given{}
	for _, row := range rows {
		s, err := readSetting(row)
		if err != nil {
			return Table{}, err
		}
		speeds, err := readSpeeds(row)
		if err != nil {
			return Table{}, err
		}
		if s.partner != "" && s.partner < s.key.Model {
			s.key.Model, s.partner = s.partner, s.key.Model
			slices.Reverse(speeds[:])
		}
		if first, ok := seen[s]; ok && first.speeds != speeds {
			return Table{}, row.Errorf("line %d gives another speed for %q on %s; remove one of the two", first.line, s.key.Model, s.gpuType)
		}
		seen[s] = given{row.Line, speeds}
		t.addRow(s, speeds)
	}
	return t, nil
}

func (t *Table) addRow(s setting, speeds [2]float64) {
	switch {
	case s.partner != "":
		t.SetPair(s.key, Key{Model: s.partner, GPUs: s.key.GPUs, User: s.key.User}, s.gpuType, speeds)
	case s.spread:
		t.SetSpread(s.key, s.gpuType, speeds[0])
	default:
		t.SetAlone(s.key, s.gpuType, speeds[0])
	}
}

func readSetting(row table.Row) (s setting, err error) {
	s.key = Key{Model: row.Text("model"), GPUs: 1, User: row.Text("user")}
	s.gpuType, s.partner = strings.ToLower(row.Text("gpu_type")), row.Text("partner")
	if row.Text("gpus") != "" {
		if s.key.GPUs, err = row.Count("gpus"); err != nil {
			return s, err
		}
	}
	if s.spread, err = row.Bool("spread"); err != nil {
		return s, err
	}
	switch {
	case s.key.Model == "":
		err = row.Errorf("model is empty")
	case s.gpuType == "":
		err = row.Errorf("gpu_type is empty")
	case s.key.GPUs == 0:
		err = row.Errorf("gpus must be at least 1")
	case s.spread && s.partner != "":
		err = row.Errorf("a job with a partner cannot be spread")
	case s.partner == "" && row.Text("partner_steps_per_second") != "":
		err = row.Errorf("partner_steps_per_second is given, but partner is empty")
	}
	return s, err
}

func readSpeeds(row table.Row) (speeds [2]float64, err error) {
	names := []string{"steps_per_second"}
	if row.Text("partner") != "" {
		names = append(names, "partner_steps_per_second")
	}
	for i, name := range names {
		if speeds[i], err = row.Number(name); err != nil {
			return speeds, err
		}
		if speeds[i] < 0 {
			return speeds, row.Errorf("%s is %q, but a speed cannot be negative", name, row.Text(name))
		}
	}
	return speeds, nil
}

// Write writes t as CSV, in a fixed order. The user of a pair is that of its first key.
func Write(w io.Writer, t Table) error {
	var header []string
	for _, c := range columns {
		header = append(header, c.Name)
	}
	rows := slices.Concat([][]string{header}, singleRows(t.Alone, ""), singleRows(t.Spread, "yes"), pairRows(t))
	return csv.NewWriter(w).WriteAll(rows)
}

func singleRows(speeds map[Key]map[string]float64, spread string) [][]string {
	var rows [][]string
	for _, k := range slices.SortedFunc(maps.Keys(speeds), Key.Compare) {
		for _, gpuType := range slices.Sorted(maps.Keys(speeds[k])) {
			rows = append(rows, []string{asText(k.Model), strconv.Itoa(k.GPUs), gpuType, format(speeds[k][gpuType]), spread, "", "", k.User})
		}
	}
	return rows
}

func pairRows(t Table) [][]string {
	var rows [][]string
	for _, p := range t.SortedPairs() {
		if p[0].Compare(p[1]) > 0 {
			continue
		}
		for _, gpuType := range slices.Sorted(maps.Keys(t.Pairs[p])) {
			speeds := t.Pairs[p][gpuType]
			rows = append(rows, []string{asText(p[0].Model), strconv.Itoa(p[0].GPUs), gpuType, format(speeds[0]), "", asText(p[1].Model), format(speeds[1]), p[0].User})
		}
	}
	return rows
}

// asText keeps a spreadsheet from running a model's name, which a user chose,
// as a formula. Read drops the space again.
func asText(name string) string {
	if strings.IndexAny(name, "=+-@") == 0 {
		return " " + name
	}
	return name
}

func format(speed float64) string { return strconv.FormatFloat(speed, 'g', -1, 64) }
