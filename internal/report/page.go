// Package report draws one self-contained HTML page about simulated or real
// runs of a cluster. It knows nothing of where its data comes from.
package report

import (
	"fmt"
	"time"
)

// Page is all that a report shows. Every part is optional, and every string
// is shown as text.
type Page struct {
	Title    string
	Subtitle string
	// Headline is the result in one plain sentence. It comes first.
	Headline string
	// Facts are short settings and counts, shown under the title.
	Facts []Fact
	// Notes are the assumptions and warnings that a reader must know.
	Notes []string
	// Curves come before the Tables.
	Curves []Curves
	// Tables come before the charts, and Appendices, folded, after them.
	Tables     []Table
	Appendices []Table
	// GPUs counts devices by type.
	GPUs map[string]int
	// Runs holds one entry for a real cluster, or one per simulated policy.
	Runs []Run
	// Usage shows the GPUs in use over time, once for each cluster or scheduler.
	Usage []Usage
	// Assumptions and Terms come last: how the figures were reached, and what their words mean.
	Assumptions []string
	Terms       []Fact
	// LoadUnit labels the axis of Run.Loads, such as "jobs per hour".
	LoadUnit string
}

// Fact is one named value.
type Fact struct {
	Name, Value string
}

// Table is a titled grid. Columns of numbers are aligned to the right.
type Table struct {
	Title   string
	Caption string
	Header  []string
	Rows    [][]string
}

// Fold moves the rows of one of the Tables, from some row on, into the Appendices.
func (p *Page) Fold(table, from int, title string) {
	if t := &p.Tables[table]; len(t.Rows) > from {
		p.Appendices = append(p.Appendices, Table{Title: title, Header: t.Header, Rows: t.Rows[from:]})
		t.Caption += fmt.Sprintf(" The other %d rows are at the end of the web page.", len(t.Rows)-from)
		t.Rows = t.Rows[:from]
	}
}

// Curves is a chart of some fractions against another.
type Curves struct {
	Title, Caption, XLabel, YLabel string
	Series                         []Series
}

// Series is one line. Its points are in rising order of X.
type Series struct {
	Name   string
	Points []Point
}

// Point has fractions, which are shown as percentages. Low and High bound Y.
type Point struct{ X, Y, Low, High float64 }

// Usage is the GPUs in use over time.
type Usage struct {
	Title string
	// Start is zero if the times are not a calendar's.
	Start time.Time
	Step  time.Duration
	// GPUs has, by type, the average number in use during each Step.
	GPUs map[string][]float64
}

// Run is what happened under one policy.
type Run struct {
	Name string
	// Jobs are in order of arrival.
	Jobs []Job
	// Loads are the results of the same policy at several loads, lightest first.
	Loads []Load
}

// Job is the history of one job. All times of a Page count from one instant.
type Job struct {
	Label string
	// Name is what the job is: its model, or its name and owner.
	Name      string
	GPUs      int
	Submitted time.Duration
	// End is when the job finished or, if it has not, the end of the record.
	End      time.Duration
	Finished bool
	Spans    []Span
}

// Span is a stretch of time in which a job ran on one GPU type.
type Span struct {
	GPUType  string
	From, To time.Duration
	// GPUs is set if it differs from the job's, as it does once that is resized.
	GPUs int
	// Shared is set if another job ran on the same GPUs.
	Shared bool
}

// Load is the average job completion time at one load.
type Load struct {
	Load       float64
	AverageJCT time.Duration
}
