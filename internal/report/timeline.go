package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// columns is the resolution of a timeline. It bounds the page's size however often jobs move.
	columns = 1000
	// A timeline names its rows up to labelledRows, and samples the jobs beyond maxRows.
	labelledRows, maxRows = 60, 400
	maxMixes              = 12
)

// timeline shows who ran on which type under one policy.
type timeline struct {
	Name string
	Open bool
	// Jobs counts all jobs, of which Rows may be a sample.
	Jobs     int
	Rows     []row
	Labelled bool
	// Height is in pixels.
	Height int
	Ticks  []mark
	Mixes  []mix
}

// row is one job. Its strokes are in columns.
type row struct {
	Label, Tip string
	Strokes    []stroke
}

type stroke struct {
	Color color
	Path  string
}

// mark is a label of the time axis, at a percentage of its width.
type mark struct {
	Label string
	At    float64
}

// mix is how the GPU time of the jobs of one name was divided between types.
type mix struct {
	Name, Total string
	Parts       []part
}

type part struct {
	swatch
	Percent float64
}

// axis is the stretch of time that a timeline shows.
type axis struct {
	from, column time.Duration
}

func timelines(runs []Run, types []swatch) []timeline {
	var all []timeline
	for i, run := range runs {
		if len(run.Jobs) == 0 {
			continue
		}
		x := axisFor(run.Jobs)
		t := timeline{Name: run.Name, Open: i == len(runs)-1, Jobs: len(run.Jobs), Ticks: x.marks(), Mixes: mixes(run.Jobs, types)}
		rows := min(t.Jobs, maxRows)
		for r := range rows {
			t.Rows = append(t.Rows, x.row(run.Jobs[r*t.Jobs/rows], types))
		}
		t.Height, t.Labelled = rows*18, rows <= labelledRows
		if !t.Labelled {
			t.Height = rows * max(2, 700/rows)
		}
		all = append(all, t)
	}
	return all
}

// axisFor begins at the first submission, or at 0 if that came before the record.
func axisFor(jobs []Job) axis {
	from, to := jobs[0].Submitted, jobs[0].End
	for _, job := range jobs {
		from, to = min(from, job.Submitted), max(to, job.End)
	}
	from = max(0, from)
	return axis{from: from, column: max(time.Second, to-from)/columns + 1}
}

func (x axis) marks() []mark {
	width := (x.column * columns).Seconds()
	var marks []mark
	for _, tick := range linearTicks(0, width) {
		marks = append(marks, mark{tick.Label, 100 * tick.Value / width})
	}
	return marks
}

func (x axis) row(job Job, types []swatch) row {
	r := row{Label: strings.TrimSpace(job.Label + " " + job.Name)}
	state := "unfinished after"
	if job.Finished {
		state = "finished in"
	}
	r.Tip = fmt.Sprintf("%s, %d GPU: %s %s", r.Label, job.GPUs, state, short(job.End-job.Submitted))
	first, states := x.rasterize(job, types)
	paths := make([]strings.Builder, len(types)+1)
	for from := 0; from < len(states); {
		to := from + 1
		for to < len(states) && states[to] == states[from] {
			to++
		}
		fmt.Fprintf(&paths[states[from]], "M%d 0h%d", first+from, to-from)
		from = to
	}
	for i := range paths {
		s := stroke{rule, paths[i].String()}
		if i < len(types) {
			s.Color = types[i].Color
		}
		if s.Path != "" {
			r.Strokes = append(r.Strokes, s)
		}
	}
	return r
}

// rasterize gives each column of a job's life one state: the index of a type, or
// len(types) for waiting. What a column cannot show is carried into the next, so
// a job that moves faster than the columns still has each colour in its true proportion.
func (x axis) rasterize(job Job, types []swatch) (first int, states []int) {
	begin, waiting := max(job.Submitted, x.from), len(types)
	first = int((begin - x.from) / x.column)
	unshown := make([]time.Duration, len(types)+1)
	spans := job.Spans
	for c := first; len(states) == 0 || begin < job.End; c++ {
		end := min(job.End, x.from+time.Duration(c+1)*x.column)
		unshown[waiting] += end - begin
		for len(spans) > 0 && spans[0].From < end {
			ran := max(0, min(end, spans[0].To)-max(begin, spans[0].From))
			unshown[indexOf(types, spans[0].GPUType)] += ran
			unshown[waiting] -= ran
			if spans[0].To > end {
				break
			}
			spans = spans[1:]
		}
		state := slices.Index(unshown, slices.Max(unshown))
		unshown[state] -= end - begin
		states, begin = append(states, state), end
	}
	return first, states
}

func indexOf(types []swatch, name string) int {
	return slices.IndexFunc(types, func(s swatch) bool { return s.Name == name })
}

// mixes describes the names that used the most GPU time.
func mixes(jobs []Job, types []swatch) []mix {
	byType, total := map[string][]float64{}, map[string]float64{}
	for _, job := range jobs {
		for _, span := range job.Spans {
			hours := float64(cmp.Or(span.GPUs, job.GPUs)) * (span.To - span.From).Hours()
			if span.Shared {
				hours /= 2
			}
			if hours <= 0 {
				continue
			}
			if byType[job.Name] == nil {
				byType[job.Name] = make([]float64, len(types))
			}
			byType[job.Name][indexOf(types, span.GPUType)] += hours
			total[job.Name] += hours
		}
	}
	names := slices.SortedFunc(maps.Keys(total), func(a, b string) int { return cmp.Or(cmp.Compare(total[b], total[a]), cmp.Compare(a, b)) })
	var all []mix
	// In order of name, so that the policies can be compared row by row.
	for _, name := range slices.Sorted(slices.Values(names[:min(len(names), maxMixes)])) {
		m := mix{Name: name, Total: shortHours(total[name])}
		for i, hours := range byType[name] {
			if hours > 0 {
				m.Parts = append(m.Parts, part{types[i], 100 * hours / total[name]})
			}
		}
		all = append(all, m)
	}
	return all
}
