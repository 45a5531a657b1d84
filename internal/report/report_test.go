package report

import (
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func render(t *testing.T, p Page) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, p); err != nil {
		t.Fatal(err)
	}
	for _, fault := range []string{"ZgotmplZ", "NaN", "+Inf"} {
		if strings.Contains(out.String(), fault) {
			t.Errorf("the page holds %s", fault)
		}
	}
	return out.String()
}

func pageOf(text string) Page {
	table := Table{Title: text, Caption: text, Header: []string{text}, Rows: [][]string{{text}}}
	job := Job{Label: text, Name: text, GPUs: 1, End: time.Hour, Finished: true, Spans: []Span{{GPUType: text, To: time.Hour}}}
	return Page{
		Title: text, Subtitle: text, Facts: []Fact{{text, text}}, Notes: []string{text}, LoadUnit: text,
		Headline: text, Assumptions: []string{text}, Terms: []Fact{{text, text}}, Usage: []Usage{UsageOf(text, time.Unix(1e9, 0), time.Hour, []Job{job})},
		Curves: []Curves{{text, text, text, text, []Series{{text, []Point{{0, 0, 0, 0}, {1, 0.2, -0.1, 0.3}}}}}},
		Tables: []Table{table}, Appendices: []Table{table}, GPUs: map[string]int{text: 1},
		Runs: []Run{{Name: text, Jobs: []Job{job}, Loads: []Load{{1, time.Hour}, {2, 2 * time.Hour}}}},
	}
}

func TestNamesStayText(t *testing.T) {
	const name = `"'></title></svg><script>alert(1)</script><img src=x onerror=y>&lt;`
	got := render(t, pageOf(name))
	tags := regexp.MustCompile(`</?\w+`)
	if diff := cmp.Diff(tags.FindAllString(render(t, pageOf("plain")), -1), tags.FindAllString(got, -1)); diff != "" {
		t.Errorf("a name changed the page's structure:\n%s", diff)
	}
	if !strings.Contains(html.UnescapeString(got), "<h1>"+name+"</h1>") {
		t.Error("the name is not shown as it was given")
	}
}

func TestThePageNeedsNoOtherFile(t *testing.T) {
	if found := regexp.MustCompile(`(src|href)=|url\(|@import|<script|<link`).FindString(render(t, pageOf("plain"))); found != "" {
		t.Errorf("the page holds %s", found)
	}
}

func TestSparsePages(t *testing.T) {
	one := func(job Job) Page { return Page{Runs: []Run{{Name: "las", Jobs: []Job{job}}}} }
	tests := map[string]struct {
		page Page
		want string
	}{
		"nothing at all": {Page{Title: "Empty"}, "<h1>Empty</h1>"},
		"one point, and no GPU in use": {
			Page{Curves: []Curves{{Title: "Gain", Series: []Series{{Points: []Point{{}}}, {}}}}, Usage: []Usage{UsageOf("", time.Time{}, 0, nil)}}, "<h2>Gain</h2>"},
		"no jobs": {Page{Runs: []Run{{Name: "las"}}}, "No job has finished yet"},
		"a job that has waited since before the record": {
			one(Job{Label: "7", GPUs: 2, Submitted: -time.Hour, End: time.Hour}), "7, 2 GPU: unfinished after 2 h"},
		"a job that took no time": {one(Job{Label: "7", GPUs: 1, Finished: true}), "7, 1 GPU: finished in 0 s"},
		"more jobs than rows":     {Page{Runs: []Run{{Jobs: make([]Job, 5000)}}}, "400 of the 5000 jobs"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(render(t, tt.page), tt.want) {
				t.Errorf("the page lacks %q", tt.want)
			}
		})
	}
}

func TestTimelineColumns(t *testing.T) {
	types, x := []swatch{{Name: "a"}, {Name: "b"}}, axis{column: 10}
	var flickering []Span
	for at := time.Duration(0); at < 80; at += 4 {
		flickering = append(flickering, Span{GPUType: "a", From: at, To: at + 1})
	}
	tests := map[string]struct {
		job  Job
		want []int // The first column, then the states, of which 2 is waiting.
	}{
		"waits, runs and moves": {
			Job{Submitted: 20, End: 60, Spans: []Span{{GPUType: "b", From: 30, To: 50}, {GPUType: "a", From: 50, To: 60}}},
			[]int{2, 2, 1, 1, 0}},
		"shorter than a column":      {Job{Submitted: 31, End: 32, Spans: []Span{{GPUType: "b", From: 31, To: 32}}}, []int{3, 1}},
		"runs a quarter of the time": {Job{End: 80, Spans: flickering}, []int{0, 2, 0, 2, 2, 2, 0, 2, 2}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			first, states := x.rasterize(tt.job, types)
			if diff := cmp.Diff(tt.want, append([]int{first}, states...)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestMixCountsGPUTime(t *testing.T) {
	types := []swatch{{Name: "a"}, {Name: "b"}}
	got := mixes([]Job{
		{Name: "gan", GPUs: 3, Spans: []Span{{GPUType: "a", To: time.Hour}}},
		{Name: "gan", GPUs: 1, Spans: []Span{{GPUType: "b", To: 2 * time.Hour, Shared: true}}},
		{Name: "never ran", GPUs: 1},
	}, types)
	want := []mix{{Name: "gan", Total: "4 h", Parts: []part{{types[0], 75}, {types[1], 25}}}}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(part{})); diff != "" {
		t.Error(diff)
	}
}

func TestUsageCountsGPUsInEachStep(t *testing.T) {
	u := UsageOf("", time.Time{}, usageSteps*time.Hour, []Job{
		{GPUs: 2, Spans: []Span{{GPUType: "a", From: 30 * time.Minute, To: 2 * time.Hour}, {GPUType: "a", From: 2 * time.Hour, To: 3 * time.Hour, GPUs: 8}}},
		{GPUs: 1, Spans: []Span{{GPUType: "a", To: time.Hour, Shared: true}}},
	})
	if diff := cmp.Diff([]float64{1.5, 2, 8, 0}, u.GPUs["a"][:4], cmpopts.EquateApprox(0, 1e-6)); diff != "" {
		t.Error(diff)
	}
}

func TestCalendarTicksSuitTheSpan(t *testing.T) {
	start := time.Date(2030, 1, 30, 9, 20, 5, 0, time.UTC)
	for span, want := range map[time.Duration]string{
		30 * time.Second:    "09:20:10 09:20:20 09:20:30",
		4 * time.Hour:       "10:00 11:00 12:00 13:00",
		72 * time.Hour:      "Jan 31 Feb 1 Feb 2",
		19 * 24 * time.Hour: "Feb 1 Feb 3 Feb 5 Feb 7 Feb 9 Feb 11 Feb 13 Feb 15 Feb 17",
	} {
		var labels []string
		for _, tick := range calendarTicks(start, span.Seconds()) {
			labels = append(labels, tick.Label)
		}
		if got := strings.Join(labels, " "); got != want {
			t.Errorf("%v: got %s, want %s", span, got, want)
		}
	}
}
