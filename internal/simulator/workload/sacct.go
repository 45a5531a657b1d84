package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/text/table"
)

// SacctCommand prints all that ParseSacct uses.
const SacctCommand = "sacct -a -D -X -P -S now-30days -o JobID,User,Account,Submit,Start,End,Elapsed,Timelimit,State,AllocTRES,JobName"

var sacctColumns = []table.Column{
	{Name: "JobID"}, {Name: "JobIDRaw"}, {Name: "JobName"}, {Name: "User"}, {Name: "Account"}, {Name: "State"},
	{Name: "Submit", Required: true}, {Name: "Start"}, {Name: "End"},
	{Name: "Elapsed"}, {Name: "ElapsedRaw", Numeric: true}, {Name: "Timelimit"},
	{Name: "AllocTRES"}, {Name: "AllocGRES"}, {Name: "ReqTRES"}, {Name: "NNodes", Aliases: []string{"AllocNodes"}, Numeric: true},
}

// record is one row of sacct: one run of a job.
type record struct {
	id, name, user, account, state string
	submit, start                  time.Time
	elapsed, limit                 time.Duration
	got, asked                     resources
}

// ParseSacct reads the output of sacct -P. The runs of a requeued job become one
// job, and job steps are ignored. The name is for errors.
func ParseSacct(name string, data []byte) (Trace, error) {
	text, err := table.Decode(name, data)
	if err != nil {
		return Trace{}, err
	}
	rows, err := table.Parse(name, hideBars(text), sacctColumns)
	if errors.Is(err, table.ErrNoHeader) {
		return Trace{}, fmt.Errorf("%w; make the file with: %s", err, SacctCommand)
	}
	if err != nil {
		return Trace{}, err
	}
	if err := checkSacctColumns(name, rows); err != nil {
		return Trace{}, err
	}
	var records []record
	for _, row := range rows {
		if strings.Contains(jobID(row), ".") {
			continue
		}
		r, err := readRecord(row)
		if err != nil {
			return Trace{}, err
		}
		records = append(records, r)
	}
	return replay(records), nil
}

// hiddenBar stands for a bar in a job's name while the file is split. It is a
// Unicode noncharacter, which is meant for such use.
const hiddenBar = "\uFDD0"

// hideBars takes the surplus bars of a line to be part of the job's name:
// sacct escapes nothing, and of our columns only the name is free text.
func hideBars(text []byte) []byte {
	var out bytes.Buffer
	at, width := -1, 0
	for line := range strings.Lines(string(text)) {
		if quoted := strings.TrimSpace(line); strings.HasPrefix(quoted, `"`) && strings.Contains(quoted, `"|"`) {
			// Another program has saved the file, with every cell in quotes.
			line = strings.ReplaceAll(strings.Trim(quoted, `"`), `"|"`, "|") + "\n"
		}
		cells := strings.Split(line, "|")
		if at < 0 {
			at = slices.IndexFunc(cells, func(c string) bool { return strings.EqualFold(strings.TrimSpace(c), "JobName") })
			width = len(cells)
		} else if end := at + 1 + len(cells) - width; end > at+1 {
			line = strings.Join(slices.Replace(cells, at, end, strings.Join(cells[at:end], hiddenBar)), "|")
		}
		out.WriteString(line)
	}
	return out.Bytes()
}

func checkSacctColumns(name string, rows []table.Row) error {
	if len(rows) == 0 {
		return fmt.Errorf("%s: there are no jobs below the header", name)
	}
	has := rows[0].Has
	var missing string
	switch {
	case !has("JobID") && !has("JobIDRaw"):
		missing = "JobID"
	case !has("AllocTRES") && !has("AllocGRES") && !has("ReqTRES"):
		missing = "AllocTRES"
	case !has("Elapsed") && !has("ElapsedRaw") && (!has("Start") || !has("End")):
		missing = "Elapsed"
	default:
		return nil
	}
	return fmt.Errorf("%s: the column %s is missing; make the file with: %s", name, missing, SacctCommand)
}

func jobID(row table.Row) string { return cmp.Or(row.Text("JobID"), row.Text("JobIDRaw")) }

func readRecord(row table.Row) (record, error) {
	c := cells{Row: row}
	state, _, _ := strings.Cut(strings.ToUpper(row.Text("State")), " ") // "CANCELLED by 1000"
	r := record{
		id:      jobID(row),
		name:    strings.ReplaceAll(row.Text("JobName"), hiddenBar, "|"),
		user:    row.Text("User"),
		account: row.Text("Account"),
		state:   state,
		submit:  c.date("Submit"),
		start:   c.date("Start"),
		limit:   c.elapsed("Timelimit"),
		got:     c.resources("AllocTRES", "AllocGRES", "ReqTRES"),
		asked:   c.resources("ReqTRES"),
	}
	r.got.nodes = c.count("NNodes", r.got.nodes)
	// Elapsed is right across a change of the clocks, and leaves out time suspended.
	switch end := c.date("End"); {
	case row.Text("ElapsedRaw") != "":
		r.elapsed = c.duration("ElapsedRaw")
	case row.Text("Elapsed") != "":
		r.elapsed = c.elapsed("Elapsed")
	case !r.start.IsZero() && !end.IsZero():
		r.elapsed = end.Sub(r.start)
	}
	switch {
	case c.err != nil:
		return record{}, c.err
	case r.id == "":
		return record{}, row.Errorf("JobID is empty")
	case row.Text("Submit") == "":
		return record{}, row.Errorf("Submit is empty")
	case r.elapsed < 0:
		return record{}, row.Errorf("End is before Start; add the column Elapsed if the clocks changed")
	}
	return r, nil
}

// replay joins records into jobs.
func replay(records []record) Trace {
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Or(a.submit.Compare(b.submit), a.start.Compare(b.start)) })
	var jobs [][]record
	latest := map[string]int{}
	for _, r := range records {
		i, seen := latest[r.id]
		switch {
		case seen && slices.Contains(jobs[i], r): // Files that overlap were joined.
		case seen && jobs[i][len(jobs[i])-1].leadsTo(r):
			jobs[i] = append(jobs[i], r)
		default:
			latest[r.id] = len(jobs)
			jobs = append(jobs, []record{r})
		}
	}
	trace := Trace{Notes: []string{"Every job is taken to run under gavel-srun, so that it can be stopped and moved."}}
	var first time.Time
	pinned := 0
	for _, runs := range jobs {
		job, err := join(runs)
		if err != nil {
			trace.Skipped = append(trace.Skipped, Skipped{Job: runs[0].id, Reason: err.Error()})
			continue
		}
		first = cmp.Or(first, runs[0].submit)
		job.Arrival = runs[0].submit.Sub(first)
		trace.Jobs = append(trace.Jobs, job)
		pinned += len(job.Types)
	}
	trace.Peak = peak(slices.Concat(jobs...))
	if pinned > 0 {
		trace.Notes = append(trace.Notes, fmt.Sprintf("Jobs that asked for a GPU type stay on it (%d of them). Leave out the column ReqTRES to set them free.", pinned))
	}
	return trace
}

// leadsTo reports whether next is the same job again, and not a new one with a
// reused id. Some states may or may not be followed by a requeue, but ids
// take far longer than a week to come round.
func (r record) leadsTo(next record) bool {
	if r.user != next.user {
		return false
	}
	switch r.state {
	case "REQUEUED", "RESIZING":
		return true
	case "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "":
		return r.name == next.name && next.submit.Sub(cmp.Or(r.start, r.submit).Add(r.elapsed)) < 7*24*time.Hour
	}
	return r.submit.Equal(next.submit)
}

func join(runs []record) (Job, error) {
	last := runs[len(runs)-1]
	job := Job{ID: last.id, Model: last.name, User: last.user, Account: last.account, TimeLimit: last.limit}
	for _, r := range runs {
		if r.elapsed > 0 {
			job.GPUs, job.Nodes = r.got.gpus, r.got.nodes
			job.Runs = append(job.Runs, Run{GPUType: r.got.gpuType, Time: r.elapsed})
		}
	}
	if gpuType := runs[0].asked.gpuType; gpuType != "" {
		job.Types = []string{gpuType}
	}
	switch {
	case len(job.Runs) == 0:
		return job, errors.New("it never ran")
	case job.GPUs == 0:
		return job, errors.New("it uses no GPU, or Slurm's AccountingStorageTRES lacks gres/gpu")
	case runs[0].submit.IsZero():
		return job, errors.New("its submit time is unknown")
	case slices.Contains([]string{"RUNNING", "PENDING", "SUSPENDED"}, last.state):
		return job, errors.New("it had not finished, so its length is unknown")
	}
	return job, nil
}

// peak counts GPUs without a type as "gpu", and only where no run names a type.
func peak(runs []record) map[string]int {
	type change struct {
		at      time.Time
		gpuType string
		gpus    int
	}
	var changes []change
	for _, r := range runs {
		if start := cmp.Or(r.start, r.submit); r.elapsed > 0 && r.got.gpus > 0 {
			gpuType := cmp.Or(r.got.gpuType, "gpu")
			changes = append(changes, change{start, gpuType, r.got.gpus}, change{start.Add(r.elapsed), gpuType, -r.got.gpus})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), a.gpus-b.gpus) })
	inUse, most := map[string]int{}, map[string]int{}
	for _, c := range changes {
		inUse[c.gpuType] += c.gpus
		most[c.gpuType] = max(most[c.gpuType], inUse[c.gpuType])
	}
	if len(most) > 1 {
		delete(most, "gpu")
	}
	return most
}
