package workload

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/text/table"
)

// SacctCommand prints all that ReadSacct uses. A time follows the name, so that bars in it mislead nobody.
const SacctCommand = "sacct -a -D -X -P -S now-30days -o " +
	"JobID,JobName,Submit,User,Account,Partition,Eligible,Start,End,Elapsed,Timelimit,State,NodeList,Constraints,ReqTRES,AllocTRES,SubmitLine"

// The limits of a file from sacct.
const (
	maxSacctBytes = 2 << 30
	maxSacctLines = 2_000_000
)

var sacctColumns = slices.Concat([]table.Column{
	{Name: "JobID", Fits: isJobID}, {Name: "JobIDRaw", Fits: isJobID},
	{Name: "Submit", Required: true, Fits: isDate}, {Name: "Eligible", Fits: isDate}, {Name: "Start", Fits: isDate}, {Name: "End", Fits: isDate},
	{Name: "Elapsed", Fits: isElapsed}, {Name: "ElapsedRaw"}, {Name: "Timelimit", Fits: isElapsed}, {Name: "TimelimitRaw"},
	{Name: "AllocTRES", Fits: isTRES}, {Name: "ReqTRES", Fits: isTRES}, {Name: "AllocGRES"}, {Name: "NNodes"}, {Name: "AllocNodes"},
	{Name: "User"}, {Name: "Account"}, {Name: "Partition"}, {Name: "State"}, {Name: "NodeList"},
	// Under -o ALL, these are all that stand between two columns of free text.
	{Name: "UID", Fits: isJobID}, {Name: "Suspended", Fits: isElapsed},
}, freeColumns(
	"JobName", "Constraints", "SubmitLine", "WorkDir", "Comment", "AdminComment", "SystemComment", "Extra",
	"StdIn", "StdOut", "StdErr", "Container", "Licenses", "WCKey",
))

// freeColumns are those that users write, and that sacct prints without escaping.
func freeColumns(names ...string) (columns []table.Column) {
	for _, name := range names {
		columns = append(columns, table.Column{Name: name, Free: true})
	}
	return columns
}

// ReadSacct reads a file that sacct -P printed. The runs of a requeued job become one job.
func ReadSacct(path string) (Trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return Trace{}, fmt.Errorf("reading the jobs: %w", err)
	}
	defer f.Close()
	// Counting is far quicker than reading. A pipe is counted as it is read.
	var lines int
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		counted := &bounded{Reader: io.NewSectionReader(f, 0, info.Size())}
		if info.Size() > maxSacctBytes {
			return Trace{}, fmt.Errorf("%s: %w", path, errTooLarge)
		}
		if _, err := io.Copy(io.Discard, counted); err != nil {
			return Trace{}, fmt.Errorf("%s: %w", path, err)
		}
		lines = int(counted.lines)
	}
	return scanSacct(path, f, lines)
}

// ParseSacct is ReadSacct for a file in memory. The name is for errors.
func ParseSacct(name string, data []byte) (Trace, error) {
	return scanSacct(name, bytes.NewReader(data), 0)
}

var errTooLarge = fmt.Errorf("the limit is %d lines and %d GiB; give sacct fewer days with -S, only the GPU partitions with -r, or no job steps with -X",
	maxSacctLines, maxSacctBytes>>30)

// bounded fails once it has read past the limits.
type bounded struct {
	io.Reader
	size, lines int64
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.size, b.lines = b.size+int64(n), b.lines+int64(bytes.Count(p[:n], []byte("\n")))
	if b.size > maxSacctBytes || b.lines > maxSacctLines {
		return 0, errTooLarge
	}
	return n, err
}

// scanSacct makes room for the expected lines at once, since growing would double its memory.
func scanSacct(name string, r io.Reader, lines int) (Trace, error) {
	in := bufio.NewReaderSize(&bounded{Reader: r}, 64<<10)
	head, _ := in.Peek(8 << 10) // A short file is all there, and Scan meets any other error again.
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		return Trace{}, fmt.Errorf("%s: this is compressed; unpack it with gunzip", name)
	}
	hint := formatHint(head)
	book := ledger{records: make([]record, 0, lines)}
	rows := 0
	err := table.Scan(name, in, sacctColumns, func(row table.Row) error {
		if rows++; rows == 1 {
			if err := checkSacctColumns(name, row); err != nil {
				return err
			}
		}
		return book.add(row)
	})
	switch {
	case errors.Is(err, table.ErrNoHeader) && hint != "":
		return Trace{}, fmt.Errorf("%s: %s; make the file with: %s", name, hint, SacctCommand)
	case errors.Is(err, table.ErrNoHeader):
		return Trace{}, fmt.Errorf("%w; make the file with: %s", err, SacctCommand)
	case err != nil:
		return Trace{}, err
	case rows == 0:
		return Trace{}, fmt.Errorf("%s: there are no jobs below the header", name)
	case len(book.records) == 0:
		return Trace{}, fmt.Errorf("%s: every JobID has a point, as those of job steps do; make the file with: %s", name, SacctCommand)
	}
	return book.trace(), nil
}

var (
	underline = regexp.MustCompile(`(?m)^-{3,}( -{3,})+ *\r?$`)
	// headless matches a first line that is a job's: it has bars, and a time.
	headless = regexp.MustCompile(`\A.*\|\d{4}-\d\d-\d\dT`)
)

// formatHint recognises sacct's other formats.
func formatHint(head []byte) string {
	switch {
	case underline.Match(head):
		return "sacct printed this without -P, in columns of fixed width that cut values short"
	case headless.Match(head):
		return "this has no header, as under sacct -n, so its columns are unknown"
	case bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")):
		return "this is JSON, not the output of sacct -P"
	}
	return ""
}

func checkSacctColumns(name string, row table.Row) error {
	has := row.Has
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

func isJobID(text string) bool {
	id, _, _ := strings.Cut(text, ".") // a step
	id, _, _ = strings.Cut(id, "[")    // the waiting tasks of an array
	return id != "" && strings.Trim(id, "0123456789_+") == ""
}

func isTRES(text string) bool {
	first, _, _ := strings.Cut(text, ",")
	return text == "" || strings.Contains(first, "=") && !strings.Contains(first, " ") || strings.HasPrefix(first, "gpu") || strings.HasPrefix(first, "gres")
}
