package workload

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// The same cases in every run; -rapid.seed picks others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var usualCells = map[string]string{
	"User": "ada", "Submit": "2024-03-01T10:00:00", "Start": "2024-03-01T10:00:00", "Elapsed": "01:00:00",
	"State": "COMPLETED", "AllocTRES": "cpu=1,gres/gpu=2", "NNodes": "1", "AllocNodes": "1", "UID": "1000",
	"ReqTRES": "cpu=1,gres/gpu=2", "Timelimit": "02:00:00",
}

// sacctText prints three jobs as sacct would. The second has the given text in one column.
func sacctText(header, column, text string) string {
	lines := []string{header}
	for id := range 3 {
		var cells []string
		for heading := range strings.SplitSeq(header, "|") {
			switch {
			case heading == "JobID":
				cells = append(cells, fmt.Sprint(id+1))
			case heading == column && id == 1:
				cells = append(cells, text)
			case heading == "JobName":
				cells = append(cells, "fit")
			default:
				cells = append(cells, usualCells[heading])
			}
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	return strings.Join(lines, "\n") + "\n"
}

func TestUsersTextShiftsNoRow(t *testing.T) {
	_, documented, _ := strings.Cut(SacctCommand, "-o ")
	headers := []string{
		strings.ReplaceAll(documented, ",", "|"),
		"JobID|User|Submit|Elapsed|State|AllocTRES|JobName",
		"JobID|JobName|User|Submit|Elapsed|State|AllocTRES|Constraints",
		// The order of sacct -o ALL.
		"Account|AdminComment|AllocNodes|AllocTRES|Comment|Constraints|Elapsed|JobID|JobName|NNodes|Start|State|Submit|SubmitLine|Timelimit|UID|User|WorkDir",
	}
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"|", "||", "\n", "\r", "\r\n", "a", "x y", `"`, ";", "\xff", "\n\n"}), 1, 6)
	rapid.Check(t, func(t *rapid.T) {
		header := rapid.SampledFrom(headers).Draw(t, "header")
		column := rapid.SampledFrom([]string{"JobName", "Constraints", "SubmitLine", "Comment"}).Draw(t, "column")
		text := "a" + strings.Join(pieces.Draw(t, "text"), "") + "z"
		trace, err := ParseSacct("f", []byte(sacctText(header, column, text)))
		if err != nil || len(trace.Jobs) != 3 {
			t.Fatalf("got %d jobs, %v", len(trace.Jobs), err)
		}
		for i, job := range trace.Jobs {
			name := "fit"
			if i == 1 && column == "JobName" {
				name = strings.ToValidUTF8(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\xff", "\ufffd").Replace(text), "")
			}
			if job.ID != fmt.Sprint(i+1) || job.Model != name || job.User != "ada" || job.GPUs != 2 || job.Runs[0].Time != time.Hour {
				t.Fatalf("job %d is %+v", i+1, job)
			}
		}
	})
}

func TestOtherFormsOfSacctAreNamed(t *testing.T) {
	const lastIsFree = "JobID|Submit|Elapsed|AllocTRES|JobName\n1|2024-03-01T10:00:00|01:00|gpu:1|a\n"
	for name, tt := range map[string]struct{ text, want string }{
		"without -P":      {"JobID   Submit\n------- -------\n1       2024-0+\n", "without -P"},
		"with -n":         {"1|x|2024-03-01T10:00:00|01:00|COMPLETED|gpu:1\n", "as under sacct -n"},
		"gzip":            {"\x1f\x8b\x08\x00", "gunzip"},
		"JSON":            {`{"jobs": []}`, "this is JSON"},
		"relative, today": {sacctHeader + "1|x|09:00:00|01:00|COMPLETED|gpu:1", "unset SLURM_TIME_FORMAT"},
		"relative, older": {sacctHeader + "1|x|Ystday 09:00|01:00|COMPLETED|gpu:1", "unset SLURM_TIME_FORMAT"},
		"only steps":      {sacctHeader + "1.0|x|2024-03-01T10:00:00|01:00|COMPLETED|gpu:1", "job steps"},
		"a workbook":      {"PK\x03\x04\x00\x00", "f:1: this is not UTF-8 text"},
		"an endless line": {lastIsFree + strings.Repeat("x", 3<<20), "f:3: this line is longer than the limit"},
		// Neither may pass for the rest of the name above it.
		"a faulty row":    {lastIsFree + "2|2024-13-01T10:00:00|01:00|gpu:1|b\n", `f:3: Submit is "2024-13-01T10:00:00"`},
		"a row cut short": {lastIsFree + "2|2024-03", `f:3: Submit is "2024-03"`},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := ParseSacct("f", []byte(tt.text)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %s", err, tt.want)
			}
		})
	}
}

func TestFilesPastTheLimitsAreRefusedUnread(t *testing.T) {
	// The second line would be an error if it were read.
	long, large := filepath.Join(t.TempDir(), "long"), filepath.Join(t.TempDir(), "large")
	for path, text := range map[string]string{long: sacctHeader + "1|x|never\n" + strings.Repeat("\n", maxSacctLines), large: sacctHeader} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Truncate(large, maxSacctBytes+1); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{long, large} {
		for _, read := range []func(string) (Trace, error){ReadSacct, ReadTrace} {
			if _, err := read(path); err == nil || !strings.Contains(err.Error(), "the limit is") {
				t.Errorf("%s: got %v", filepath.Base(path), err)
			}
		}
	}
	var many strings.Builder
	writeRows(&many, MaxJobs+1, 1)
	if _, err := ParseSacct("f", []byte(many.String())); err == nil || !strings.Contains(err.Error(), "200000 runs on GPUs") {
		t.Errorf("got %v", err)
	}
}

// writeRows gives a GPU to one job in every few.
func writeRows(w io.Writer, rows, every int) {
	fmt.Fprintln(w, "JobID|JobName|Submit|User|Account|Partition|Start|Elapsed|Timelimit|State|NodeList|AllocTRES|SubmitLine")
	for i := range rows {
		at, gpus := time.Unix(1_700_000_000+3*int64(i), 0).UTC().Format("2006-01-02T15:04:05"), ""
		if i%every == 0 {
			gpus = ",gres/gpu:a100=1,gres/gpu=1"
		}
		fmt.Fprintf(w, "%d|job%[1]d|%s|user%d|lab|all|%[2]s|01:00:00|1-00:00:00|COMPLETED|n%[4]d|cpu=4,mem=8G,node=1%s|sbatch run.sh %[1]d\n", i+1, at, i%300, i%97, gpus)
	}
}

// BenchmarkReadAMillionRows reports all the memory that the process has taken, so run it alone.
func BenchmarkReadAMillionRows(b *testing.B) {
	f, err := os.Create(filepath.Join(b.TempDir(), "jobs.txt"))
	if err != nil {
		b.Fatal(err)
	}
	defer f.Close()
	out := bufio.NewWriter(f)
	writeRows(out, 1_000_000, 1_000_000/MaxJobs)
	if err := out.Flush(); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if trace, err := ReadSacct(f.Name()); err != nil || len(trace.Jobs) != MaxJobs {
			b.Fatalf("got %d jobs, %v", len(trace.Jobs), err)
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/1e6, "MB")
}

func TestWhichJobsAreInteractive(t *testing.T) {
	for row, want := range map[string]bool{
		"train|gpu|sbatch train.sh":                   false,
		"bash|gpu|sbatch --wrap bash":                 false,
		"python|gpu|/usr/bin/srun --pty python":       true,
		"work|gpu|salloc --gpus=1":                    true,
		"sys/dashboard/sys/jupyter|gpu|sbatch -D ood": true,
		"bash|gpu|":          true,
		"train|interactive|": true,
		"train|gpu|":         false,
	} {
		job := parseSacct(t, "JobID|Submit|Elapsed|AllocTRES|JobName|Partition|SubmitLine\n1|2024-03-01T10:00:00|01:00|gpu:1|"+row).Jobs[0]
		if job.Interactive != want || job.Fixed != want {
			t.Errorf("%s: got %+v", row, job)
		}
	}
}

func TestAJobIsNamedByTheModelOnItsCommandLine(t *testing.T) {
	for line, want := range map[string]string{
		"sbatch --wrap gavel-srun --grace 2m --model bert python t.py": "bert",
		"sbatch --wrap gavel-srun --model=bert -- t --model other":     "bert",
		"sbatch --wrap gavel-srun python t.py --model other":           "wrap",
	} {
		if got := parseSacct(t, "JobID|JobName|Submit|Elapsed|AllocTRES|SubmitLine\n1|wrap|2024-03-01T10:00:00|01:00|gpu:1|"+line).Jobs[0].Model; got != want {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func TestTheSiteThatAFileShows(t *testing.T) {
	// A row is partition, start and end in minutes, nodes and GPUs.
	file := func(rows ...string) string {
		text := "JobID|Partition|Submit|Start|End|NodeList|AllocTRES\n"
		for i, row := range rows {
			f := strings.Fields(row)
			text += fmt.Sprintf("%d|%s|2024-03-01T10:%[3]s:00|2024-03-01T10:%[3]s:00|2024-03-01T10:%s:00|%s|%s\n", i+1, f[0], f[1], f[2], strings.Trim(f[3], "-"), f[4])
		}
		return text
	}
	for name, tt := range map[string]struct {
		text string
		want []Node
	}{
		"untyped GPUs count beside typed ones": {file("p 00 10 - gpu:v100:1", "p 00 10 - gpu:8"), []Node{{"p/gpu", "gpu", 8}, {"p/v100", "v100", 1}}},
		"a partition's name tells its type":    {file("gpu-a100 00 10 - gpu:2"), []Node{{"gpu-a100/a100", "a100", 2}}},
		"partitions that take turns share":     {file("a 00 10 - gpu:t4:2", "b 10 20 - gpu:t4:2"), []Node{{"t4", "t4", 2}}},
		"those that peak together do not":      {file("a 00 10 - gpu:t4:2", "b 05 20 - gpu:t4:1"), []Node{{"a/t4", "t4", 2}, {"b/t4", "t4", 1}}},
		"a mix counts for each of its types": {
			file("p 00 10 n1 gres/gpu:k80=1,gres/gpu:t4=3,gres/gpu=4"), []Node{{"n1/k80", "k80", 1}, {"n1/t4", "t4", 3}},
		},
		"an uneven split adds no GPU": {
			file("p 00 10 n1 gpu:t4:3", "p 00 10 n[1-2] gres/gpu:t4=5,node=2"), []Node{{"n1/t4", "t4", 4}, {"n2/t4", "t4", 4}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tt.want, parseSacct(t, tt.text).Site.Nodes); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTheDelayOfAStart(t *testing.T) {
	// A row is the seconds of its submission, start and end, its node and its GPUs. Each start takes 2 s.
	for name, rows := range map[string][]string{
		"another job's end on the node is no cause": {"00 02 30 a 1", "00 02 11 a 1", "00 02 05 a 1", "10 12 20 a 1"},
		"an older job started in the same second":   {"00 02 10 a 2", "00 02 05 b 1", "03 12 20 a 2", "04 12 20 b 1"},
		"an older job was in the way":               {"00 02 10 a 2", "00 02 08 b 1", "03 12 20 a 2", "04 13 20 b 1"},
	} {
		text := "JobID|Submit|Start|End|NodeList|AllocTRES\n"
		for i, row := range rows {
			f := strings.Fields(row)
			text += fmt.Sprintf("%d|%s%s|%[2]s%[4]s|%[2]s%[5]s|%s|gpu:%s\n", i+1, "2024-03-01T10:00:", f[0], f[1], f[2], f[3], f[4])
		}
		if got := parseSacct(t, text).Site.StartDelay; got != 2*time.Second {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhichJobsMayBeScattered(t *testing.T) {
	// Job 1 is on two nodes where one would do. Job 2 is its owner's too, and the rest are another's.
	for name, c := range map[string]struct {
		owner, other string
		jobs, want   int
	}{
		"its owner's, if that is rare":     {"ada", "bob", 20, 2},
		"that job alone, with no owners":   {"", "", 20, 1},
		"all, if it is over one in twenty": {"ada", "bob", 19, 19},
	} {
		text := "JobID|User|Submit|Elapsed|ReqTRES|AllocTRES\n"
		for i := range c.jobs {
			user, nodes := c.other, 1
			if i < 2 {
				user, nodes = c.owner, 2-i
			}
			text += fmt.Sprintf("%d|%s|2024-03-01T10:%02d:00|00:00:30|node=1|gres/gpu=2,node=%d\n", i+1, user, i, nodes)
		}
		for i, job := range parseSacct(t, text).Jobs {
			if job.Scatters != (i < c.want) || job.Nodes > 1 {
				t.Errorf("%s: job %s asks for %d nodes, and may be scattered: %v", name, job.ID, job.Nodes, job.Scatters)
			}
		}
	}
}

func TestTheIntervalOfBackfill(t *testing.T) {
	for name, c := range map[string]struct {
		// overtakings are the seconds at which a job passes one that waits.
		overtakings []int
		want        time.Duration
	}{
		"passes 10 s apart":                 {[]int{10, 20, 30}, 10 * time.Second},
		"one pass that spans two seconds":   {[]int{10, 11}, slurmBackfill},
		"passes that each span two seconds": {[]int{10, 11, 30, 31}, 20 * time.Second},
	} {
		const minute = "2024-03-01T10:00:"
		text := fmt.Sprintf("JobID|Submit|Start|End|AllocTRES\n1|%[1]s00|%[1]s50|%[1]s55|gpu:1\n", minute)
		for _, second := range c.overtakings {
			text += fmt.Sprintf("%[1]d|%[2]s01|%[2]s%[1]d|%[2]s55|gpu:1\n", second, minute)
		}
		if got := parseSacct(t, text).Site.BackfillInterval; got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestPuttingTheClocksBackAddsNoGPU(t *testing.T) {
	trace := parseSacct(t, `JobID|Submit|Start|End|Elapsed|AllocTRES
1|2024-10-27T00:00:00|2024-10-27T00:00:00|2024-10-27T05:00:00|06:00:00|gpu:1
2|2024-10-27T00:00:00|2024-10-27T05:00:00|2024-10-27T06:00:00|01:00:00|gpu:1`)
	if got := trace.Site.GPUs[Untyped]; got != 1 {
		t.Errorf("got %d GPUs", got)
	}
}

func TestTheLaterOfTwoDumpsKnowsHowAJobEnded(t *testing.T) {
	const header, job = "JobID|Submit|Start|End|Elapsed|State|AllocTRES\n", "1|2024-03-01T10:00:00|"
	trace := parseSacct(t, header+job+"Unknown|Unknown|00:00|PENDING|\n"+
		header+job+"2024-03-01T11:00:00|Unknown|10:00|RUNNING|gpu:1\n"+
		header+job+"2024-03-01T11:00:00|2024-03-01T12:00:00|01:00:00|COMPLETED|gpu:1\n")
	if len(trace.Jobs) != 1 || trace.Skipped != nil || len(trace.Jobs[0].Runs) != 1 || trace.Jobs[0].Took != 2*time.Hour {
		t.Errorf("got %+v", trace)
	}
}
