package throughput

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const sampleCSV = `model,gpus,gpu_type,steps_per_second,spread,partner,partner_steps_per_second,user
bert,1,k80,0,,,,
bert,1,v100,12.5,,,,
gan,2,v100,40,,,,ada
gan,2,v100,31,yes,,,ada
bert,1,v100,9,,lstm,70.25,
`

const sampleJSON = `{
"V100": {"('bert', 1)": {"null": 12.5, "('lstm', 1)": [9, 70.25]}},
"v100_unconsolidated": {"('gan (64)', 2)": {"null": 31, "('gan (64)', 2)": [1, 1]}}}`

func TestParse(t *testing.T) {
	bert, lstm, gan := Key{Model: "bert", GPUs: 1}, Key{Model: "lstm", GPUs: 1}, Key{Model: "gan", GPUs: 2, User: "ada"}
	pairs := map[[2]Key]map[string][2]float64{{bert, lstm}: {"v100": {9, 70.25}}, {lstm, bert}: {"v100": {70.25, 9}}}
	tests := map[string]struct {
		text string
		want Table
	}{
		"every column": {sampleCSV, Table{
			Alone:  map[Key]map[string]float64{bert: {"k80": 0, "v100": 12.5}, gan: {"v100": 40}},
			Spread: map[Key]map[string]float64{gan: {"v100": 31}},
			Pairs:  pairs,
		}},
		"the fewest columns, from a spreadsheet": {"\ufeffSpeeds;;\r\nType;Throughput;Model\r\nV100;12,5;bert\r\n", Table{
			Alone: map[Key]map[string]float64{bert: {"v100": 12.5}},
		}},
		"the authors' JSON": {"\ufeff" + sampleJSON, Table{
			Alone:  map[Key]map[string]float64{bert: {"v100": 12.5}},
			Spread: map[Key]map[string]float64{{Model: "gan (64)", GPUs: 2}: {"v100": 31}},
			Pairs:  pairs,
		}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			got, err := Parse("f", []byte(tt.text))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestParseNamesTheCause(t *testing.T) {
	const header = "model,type,throughput,gpus,partner,partner_steps_per_second,spread\n"
	tests := map[string]struct{ text, want string }{
		"empty file":        {"", "f: no header with all the needed columns; missing: model, gpu_type, steps_per_second"},
		"negative speed":    {header + "a,k80,-1", `f:2: steps_per_second is "-1", but a speed cannot be negative`},
		"no model":          {header + ",k80,1", "f:2: model is empty"},
		"no GPUs":           {header + "a,k80,1,0", "f:2: gpus must be at least 1"},
		"two answers":       {header + "a,k80,1\na,K80,2", "f:3: line 2 gives another speed"},
		"two for a pair":    {header + "a,k80,1,1,b,2\nb,k80,1,1,a,2", "f:3: line 2 gives another speed"},
		"half a pair":       {header + "a,k80,1,1,b", "f:2: partner_steps_per_second is empty"},
		"a spread pair":     {header + "a,k80,1,2,b,1,yes", "f:2: a job with a partner cannot be spread"},
		"broken JSON":       {"{\n\"k80\": {,}}", "f:2: invalid character ','"},
		"other JSON":        {"{\n\"k80\": 3}", "f:2: found number, but the form is"},
		"bad job key":       {`{"k80": {"bert": {"null": 1}}}`, `"bert" is not of the form`},
		"text for a speed":  {`{"k80": {"('a', 1)": {"null": "fast"}}}`, "fast is not a speed"},
		"one speed for two": {`{"k80": {"('a', 1)": {"('a', 1)": [1]}}}`, "[1] is not a list of two speeds"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			if _, err := Parse("f", []byte(tt.text)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %s", err, tt.want)
			}
		})
	}
}

func rewrite(t *testing.T, table Table) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := Write(&out, table); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestWriteGivesBackWhatWasRead(t *testing.T) {
	table, err := Parse("f", []byte(sampleCSV))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(sampleCSV, string(rewrite(t, table))); diff != "" {
		t.Error(diff)
	}
}

func TestANameIsNeverWrittenAsAFormula(t *testing.T) {
	var want Table
	want.SetAlone(Key{Model: "=1+1", GPUs: 1}, "k80", 1)
	text := rewrite(t, want)
	if bytes.Contains(text, []byte("\n=")) {
		t.Errorf("got %s", text)
	}
	if got, err := Parse("f", text); err != nil || !cmp.Equal(want, got) {
		t.Errorf("read back %v, %v", got, err)
	}
}

func TestTheAuthorsFileSurvivesConversion(t *testing.T) {
	folder, given := os.LookupEnv("GAVEL_DATA")
	if !given {
		folder = "../../../shared"
	}
	want, err := Read(folder + "/gavel-data/simulation_throughputs.json")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the Gavel authors' data is missing; GAVEL_DATA names its folder")
	}
	if err != nil {
		t.Fatal(err)
	}
	if len(want.Alone) != 83 {
		t.Errorf("got %d job types, want 83", len(want.Alone))
	}
	got, err := Parse("f", rewrite(t, want))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sampleCSV)
	f.Add(sampleJSON)
	f.Fuzz(func(t *testing.T, text string) {
		table, err := Parse("f", []byte(text))
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error does not name the file: %v", err)
		}
		for k, speeds := range table.Alone {
			for _, speed := range speeds {
				if k.GPUs < 1 || k.Model == "" || !(speed >= 0) {
					t.Errorf("accepted %v at %v", k, speed)
				}
			}
		}
	})
}
