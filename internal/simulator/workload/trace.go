package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/text/table"
)

var (
	model   = table.Column{Name: "model", Aliases: []string{"job_type"}, Required: true}
	arrival = table.Column{Name: "arrival_seconds", Aliases: []string{"arrival", "arrival_time"}, Required: true, Numeric: true}
	steps   = table.Column{Name: "steps", Aliases: []string{"total_steps"}, Numeric: true}
	gpus    = table.Column{Name: "gpus", Aliases: []string{"scale_factor"}, Numeric: true}
	weight  = table.Column{Name: "weight", Numeric: true}
	slo     = table.Column{Name: "slo", Numeric: true}

	csvColumns = []table.Column{
		model, arrival, steps, gpus, weight, slo,
		{Name: "id", Aliases: []string{"job", "job_id"}},
		{Name: "user"},
		{Name: "account"},
		{Name: "nodes", Numeric: true},
		{Name: "sizes"},
		{Name: "types"},
		{Name: "run_seconds", Numeric: true},
		{Name: "ran_on"},
		{Name: "deadline_seconds", Numeric: true},
		{Name: "time_limit_seconds", Numeric: true},
		{Name: "fixed"},
		{Name: "left_to_slurm"},
	}

	// The two layouts of the Gavel authors' traces, which have no header.
	authorsLong  = []table.Column{model, {Name: "command"}, {Name: "directory"}, {Name: "flag"}, {Name: "data"}, steps, gpus, weight, slo, arrival}
	authorsShort = []table.Column{model, {Name: "command"}, {Name: "flag"}, {Name: "data"}, steps, arrival, gpus}
	// authorsExtended is the long one with two columns added at the end. Its number for a weight tells it from Shockwave's.
	authorsExtended = append(slices.Clip(authorsLong), table.Column{Name: "eleventh"}, table.Column{Name: "twelfth"})
	// Shockwave's have two more: how the batch size changes, which is not simulated, and a run time.
	shockwave = []table.Column{
		model, {Name: "command"}, {Name: "directory"}, {Name: "flag"}, {Name: "data"}, steps, gpus, {Name: "mode"}, weight, slo, {Name: "duration", Numeric: true}, arrival,
	}
)

// maxTraceBytes bounds a trace, which is held in memory whole.
const maxTraceBytes = 64 << 20

// ReadTrace is ParseTrace for a file.
func ReadTrace(path string) (Trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return Trace{}, fmt.Errorf("reading the jobs: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxTraceBytes+1))
	switch {
	case err != nil:
		return Trace{}, fmt.Errorf("reading the jobs: %w", err)
	case len(data) > maxTraceBytes || bytes.Count(data, []byte("\n")) > MaxJobs+1:
		return Trace{}, fmt.Errorf("%s: the limit is %d lines below the header, and %d MiB", path, MaxJobs, maxTraceBytes>>20)
	}
	return ParseTrace(path, data)
}

// ParseTrace reads our CSV or a trace of the Gavel authors, and tells them
// apart by the header. The name is for errors.
func ParseTrace(name string, data []byte) (Trace, error) {
	rows, err := table.Parse(name, data, csvColumns)
	if errors.Is(err, table.ErrNoHeader) {
		noHeader := err
		if rows, err = table.ParseBare(name, data, authorsLong, authorsShort, authorsExtended, shockwave); errors.Is(err, table.ErrNoHeader) {
			err = fmt.Errorf("%w (nor has any line the 7, 10 or 12 columns of the Gavel authors' traces)", noHeader)
		}
	}
	if err != nil {
		return Trace{}, err
	}
	if len(rows) == 0 {
		return Trace{}, fmt.Errorf("%s: there are no jobs below the header", name)
	}
	var trace Trace
	if rows[0].Has("twelfth") {
		trace.Notes = []string{"The trace has 12 columns, but not Shockwave's. The first ten are read as the Gavel authors', and the last two are ignored."}
	}
	for _, row := range rows {
		job, err := readJob(row)
		if err != nil {
			return Trace{}, err
		}
		trace.Jobs = append(trace.Jobs, job)
	}
	trace.order()
	return trace, nil
}

func readJob(row table.Row) (Job, error) {
	c := cells{Row: row}
	job := Job{
		ID:        cmp.Or(row.Text("id"), fmt.Sprintf("line %d", row.Line)),
		Model:     row.Text("model"),
		User:      row.Text("user"),
		Account:   row.Text("account"),
		Arrival:   c.duration("arrival_seconds"),
		GPUs:      c.count("gpus", 1),
		Nodes:     c.count("nodes", 0),
		Types:     splitList(row.Text("types")),
		Steps:     c.amount("steps"),
		Weight:    c.amount("weight"),
		SLO:       max(0, c.number("slo")), // The authors write -1 for none.
		Deadline:  c.duration("deadline_seconds"),
		TimeLimit: c.duration("time_limit_seconds"),
		Fixed:     c.flag("fixed"),
	}
	job.Sizes = c.sizes(job.GPUs)
	if job.LeftToSlurm = c.flag("left_to_slurm"); job.LeftToSlurm {
		job.Fixed = true
	}
	timed := row.Text("run_seconds") != ""
	if timed {
		job.Runs = []Run{{GPUType: strings.ToLower(row.Text("ran_on")), Time: c.duration("run_seconds")}}
	}
	switch {
	case c.err != nil:
		return Job{}, c.err
	case job.Model == "":
		return Job{}, row.Errorf("model is empty")
	case row.Text("arrival_seconds") == "":
		return Job{}, row.Errorf("arrival_seconds is empty")
	case row.Has("command") && row.Text("gpus") == "": // Only our own CSV has a default.
		return Job{}, row.Errorf("gpus is empty; is the line cut short?")
	case timed == (row.Text("steps") != ""):
		return Job{}, row.Errorf("give the job's length as either steps or run_seconds")
	case job.Weight == 0 && row.Text("weight") != "":
		return Job{}, row.Errorf("weight must be above 0")
	case job.SLO > 0 && job.Deadline > 0:
		return Job{}, row.Errorf("slo and deadline_seconds both set the deadline; give one")
	}
	return job, nil
}
