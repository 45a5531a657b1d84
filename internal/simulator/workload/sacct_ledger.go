package workload

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/text/table"
)

// record is one row of sacct: one run of a job. A file has millions, so what rows have in common is kept once.
type record struct {
	id, name string
	// Times are in seconds since 1970, and 0 if unknown.
	submit, eligible, start, end uint32
	elapsed                      time.Duration
	*standing
	*request
	nodeList *string
	// scatters is set by markScattered.
	scatters bool
}

// standing is who a run belongs to, and how it ended.
type standing struct {
	user, account, state string
	queue
	interactive bool
}

// queue is what a job has asked for that narrows its nodes.
type queue struct{ partition, constraints string }

type request struct {
	got, asked resources
	limit      time.Duration
}

// ledger collects the records of a file.
type ledger struct {
	records []record
	// onGPUs counts the records of runs that had any.
	onGPUs    int
	strings   map[string]*string
	standings map[standing]*standing
	requests  map[request]*request
}

// shared returns the one copy of a value. own detaches a new one from the line that it was cut from.
func shared[T comparable](all *map[T]*T, v T, own func(*T)) *T {
	if p, ok := (*all)[v]; ok {
		return p
	}
	if *all == nil {
		*all = map[T]*T{}
	}
	p := new(v)
	own(p)
	(*all)[*p] = p
	return p
}

func detach(texts ...*string) {
	for _, text := range texts {
		*text = strings.Clone(*text)
	}
}

func (l *ledger) text(s string) *string { return shared(&l.strings, s, func(s *string) { detach(s) }) }

func (l *ledger) add(row table.Row) error {
	id := jobID(row)
	if row.Text("User") != "" { // A step has none, so the decimals are a spreadsheet's.
		id = strings.TrimSuffix(id, ".0")
	}
	if strings.Contains(id, ".") {
		return nil
	}
	c := cells{Row: row}
	r := record{id: strings.Clone(id), submit: c.date("Submit"), eligible: c.date("Eligible"), start: c.date("Start"), end: c.date("End")}
	r.elapsed = c.runTime(r.start, r.end)
	asked, own := c.request(), c.standing()
	switch {
	case c.err != nil:
		return c.err
	case id == "":
		return row.Errorf("JobID is empty")
	case row.Text("Submit") == "":
		return row.Errorf("Submit is empty")
	case r.elapsed < 0:
		return row.Errorf("End is before Start; add the column Elapsed if the clocks changed")
	}
	if r.start == 0 && r.elapsed > 0 && r.end > 0 {
		r.start = max(r.submit, r.end-min(r.end, uint32(r.elapsed/time.Second)))
	}
	if own.state == "" && r.start > 0 && r.end == 0 && row.Has("End") {
		own.state = "RUNNING"
	}
	r.request = shared(&l.requests, asked, func(r *request) { detach(&r.got.gpuType, &r.got.mix, &r.asked.gpuType, &r.asked.mix) })
	r.standing = shared(&l.standings, own, func(s *standing) { detach(&s.user, &s.account, &s.state, &s.partition, &s.constraints) })
	if asked.got.gpus > 0 {
		if r.ran() {
			l.onGPUs++
		}
		if l.onGPUs > MaxJobs {
			return row.Errorf("the limit is %d runs on GPUs; give sacct fewer days with -S", MaxJobs)
		}
		r.name, r.nodeList = *l.text(modelName(row)), l.text(row.Text("NodeList"))
	}
	l.records = append(l.records, r)
	return nil
}

// runTime prefers Elapsed, which is right across a change of the clocks, and leaves out time suspended.
func (c *cells) runTime(start, end uint32) time.Duration {
	switch {
	case c.Text("ElapsedRaw") != "":
		return c.duration("ElapsedRaw")
	case c.Text("Elapsed") != "":
		return c.elapsed("Elapsed")
	case start > 0 && end > 0:
		return between(start, end)
	}
	return 0
}

func between(from, to uint32) time.Duration {
	return time.Duration(int64(to)-int64(from)) * time.Second
}

func (c *cells) request() request {
	r := request{got: c.resources("AllocTRES", "AllocGRES"), asked: c.resources("ReqTRES"), limit: c.elapsed("Timelimit")}
	if c.Text("AllocTRES") == "" && r.got.gpus == 0 {
		r.got = r.asked
	}
	if r.limit == 0 && !isUnset(c.Text("TimelimitRaw")) {
		r.limit = min(c.duration("TimelimitRaw"), Longest/60) * 60
	}
	r.got.nodes = c.count("NNodes", c.count("AllocNodes", r.got.nodes))
	if r.got.gpus > 0 && r.got.gpuType == "" && r.got.mix == "" {
		r.got.gpuType = cmp.Or(r.asked.gpuType, typeInName(c.Text("Partition")), Untyped)
	}
	return r
}

// typeInName returns the GPU that a partition is named after, as gpu-a100 is; "" if none.
func typeInName(partition string) string {
	if partition == "" {
		return ""
	}
	for _, word := range strings.FieldsFunc(strings.ToLower(partition), func(r rune) bool { return r == '-' || r == '_' }) {
		if strings.ContainsAny(word, "0123456789") {
			if _, known := kindOf(word); known {
				return strings.TrimPrefix(word, "gpu")
			}
		}
	}
	return ""
}

func (c *cells) standing() standing {
	state, _, _ := strings.Cut(strings.ToUpper(c.Text("State")), " ") // "CANCELLED by 1000"
	return standing{
		user: c.Text("User"), account: c.Text("Account"), state: state,
		queue:       queue{c.Text("Partition"), c.Text("Constraints")},
		interactive: isInteractive(c.Row),
	}
}

// interactiveNames are what salloc and srun --pty call a job, and what portals and notebooks do.
var interactiveNames = []string{"interactive", "sinteractive", "salloc", "bash", "sh", "zsh", "tcsh", "csh", "fish"}

// isInteractive goes by how a job was submitted or, if the file does not say, by its name.
func isInteractive(row table.Row) bool {
	command, _, _ := strings.Cut(row.Text("SubmitLine"), " ")
	name := strings.ToLower(row.Text("JobName"))
	switch command = path.Base(command); {
	case command == "salloc", command == "srun":
		return true
	case strings.Contains(name, "sys/dashboard"), strings.HasPrefix(name, "ondemand/"), strings.Contains(name, "jupyter"):
		return true
	case command == "sbatch":
		return false
	}
	return slices.Contains(interactiveNames, path.Base(name)) || strings.Contains(strings.ToLower(row.Text("Partition")), "interactive")
}

var modelOption = regexp.MustCompile(`gavel-srun(?:\s+--\S+(?:\s+[^-\s]\S*)?)*?\s+--model[= ]\s*([^\s'"]+)`)

// modelName is what a job gave gavel-srun as --model, where its command line shows that, or else its name.
func modelName(row table.Row) string {
	if line := row.Text("SubmitLine"); strings.Contains(line, "gavel-srun") {
		line, _, _ = strings.Cut(line, " -- ")
		if m := modelOption.FindStringSubmatch(line); m != nil {
			return m[1]
		}
	}
	return row.Text("JobName")
}

// began is when a run started, or else the earliest that it could have.
func (r *record) began() uint32 { return cmp.Or(r.start, r.submit) }

// ended is the earlier of End and the end of Elapsed, which differ when the clocks are put back.
func (r *record) ended() uint32 {
	end := r.began() + uint32(r.elapsed.Round(time.Second)/time.Second)
	if r.end >= r.began() {
		return min(end, r.end)
	}
	return end
}

// ran also holds for a run that ended within the second of its start.
func (r *record) ran() bool {
	return r.elapsed > 0 || r.start > 0 && r.got.gpus > 0 && (r.state == "COMPLETED" || r.state == "FAILED")
}
