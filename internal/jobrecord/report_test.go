package jobrecord

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var fullReport = Report{
	Job: "12_3", Run: 4, Phase: Saved, Movable: true, Note: "a note", Paused: true, GraceSeconds: 120,
	Model: "resnet-50", Throughputs: map[string]float64{"v100": 40, "k80": 0}, TotalSteps: 9000, Deadline: 1900000000,
	GradientBytes: 102400000, Share: true, Spread: true, SameType: true, Barred: []string{"p100"},
	GPUType: "v100", Steps: 4500, RunSteps: 1200, RunSeconds: 30.5, StartSeconds: 12.25, SaveSeconds: 3.5,
}

func TestReadRefuses(t *testing.T) {
	running := func(fields string) string { return `gavel:v1:{"phase":"running",` + fields + `}` }
	for name, c := range map[string]struct{ text, complaint string }{
		"a later version":   {`gavel:v2:{}`, "version 2"},
		"a record cut off":  {`gavel:v1:{"run":1,"ph`, "damaged"},
		"a wrong type":      {running(`"steps":"many"`), "damaged"},
		"an unknown phase":  {`gavel:v1:{"phase":"lost"}`, "unknown phase"},
		"negative steps":    {running(`"steps":-1`), "step count"},
		"huge steps":        {running(`"total":1e300`), "total of steps"},
		"a negative run":    {running(`"run":-1`), "restart count"},
		"an endless grace":  {running(`"grace":86400`), "grace"},
		"a speed of light":  {running(`"run_steps":1e14,"run_s":0.001`), "beyond belief"},
		"a vanishing speed": {running(`"thr":{"k80":1e-300}`), "speed on k80"},
		"a negative speed":  {running(`"thr":{"k80":-1}`), "speed on k80"},
		"a terminal escape": {running(`"note":"\u001b[2J"`), "cannot be printed"},
		"a forged log line": {running(`"barred":["a\nb"]`), "cannot be printed"},
		"a long model":      {running(`"model":"` + strings.Repeat("m", 65) + `"`), "longer than"},
		"negative memory":   {running(`"min_gpu_mem":-1`), "least GPU memory"},
		"an endless wait":   {running(`"not_before":99999999999`), "next try"},
		"a wrong digest":    {running(`"finished":["0123456789aB"]`), "not 12 hex digits"},
		"too many digests":  {running(`"finished":[""` + strings.Repeat(`,""`, 8) + `]`), "more than 8"},
		"too many types":    {running(`"barred":["a"` + strings.Repeat(`,"a"`, 16) + `]`), "more than 16"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Read[Report](c.text)
			if err == nil || !strings.Contains(err.Error(), c.complaint) || !cmp.Equal(got, Report{}) {
				t.Errorf("got %+v, %v; want nothing, and an error with %q", got, err, c.complaint)
			}
		})
	}
	if err := (Report{Phase: Running, Steps: math.NaN()}).Validate(); err == nil {
		t.Error("NaN steps are valid")
	}
	if _, err := Read[Report]("the owner's text"); !errors.Is(err, ErrAbsent) {
		t.Errorf("plain text gave %v, want ErrAbsent", err)
	}
}

func TestStrip(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"no record":        {"a=b", "a=b"},
		"text around":      {`before gavel:v1:{"run":1} after`, "before after"},
		"two records":      {`gavel:v1:{} x gavel:v7:[1]`, " x"},
		"a record cut off": {`mine gavel:v1:{"ru`, "mine"},
	} {
		if got := Strip(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestFitShedsWhatMattersLeast(t *testing.T) {
	whole, _ := Write("", fullReport)
	room := func(spare int) string { return strings.Repeat("x", FieldBytes-len(whole)-1-spare) }
	noNote, noSpeeds := fullReport, fullReport
	noNote.Note, noSpeeds.Note = "", ""
	noSpeeds.Throughputs = map[string]float64{"k80": 0}

	for name, c := range map[string]struct {
		text string
		want Report
	}{
		"an exact fit":   {room(0), fullReport},
		"one byte short": {room(-1), noNote},
		"shorter still":  {room(-20), noSpeeds},
	} {
		text, err := Fit(c.text, fullReport)
		got, _ := Read[Report](text)
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil || Strip(text) != c.text || len(text) > FieldBytes {
			t.Errorf("%s: %d bytes, %v (-want +got):\n%s", name, len(text), err, diff)
		}
	}
	if _, err := Fit(room(-100), fullReport); err == nil {
		t.Error("a report fitted where there is no room")
	}
}

func TestFitKeepsTheFinishedCalls(t *testing.T) {
	report := fullReport
	report.Finished = slices.Repeat([]string{"0123456789ab"}, MaxFinished)
	whole, _ := Write("", report)
	text, err := Fit(strings.Repeat("x", FieldBytes-len(whole)+20), report)
	if got, _ := Read[Report](text); err != nil || got.Note != "" || !slices.Equal(got.Finished, report.Finished) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestNote(t *testing.T) {
	for text, want := range map[string]string{
		"disk é is full":               "disk é is full",
		"a\nb\u00a0c\x1b[2J\xff":       "a b c?[2J\ufffd",
		"x" + strings.Repeat("é", 200): "x" + strings.Repeat("é", 99),
	} {
		got := Note(text)
		if err := (Report{Phase: Running, Note: got}).Validate(); got != want || err != nil {
			t.Errorf("Note(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzRecord(f *testing.F) {
	sample, _ := Write("mine", fullReport)
	for _, seed := range []string{sample, `gavel:v1:{"phase":`, `gavel:gavel:v1:1 v1:{}`, "gavel:v99:null x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		report, err := Read[Report](text)
		if err != nil {
			report = fullReport
		}
		written, err := Write(text, report)
		if err != nil {
			t.Fatal(err)
		}
		got, err := Read[Report](written)
		if diff := cmp.Diff(report, got, cmpopts.EquateEmpty()); diff != "" || err != nil {
			t.Errorf("Read(%q): %v (-written +read):\n%s", written, err, diff)
		}
		if Strip(written) != Strip(text) {
			t.Errorf("the text %q became %q", Strip(text), Strip(written))
		}
	})
}
