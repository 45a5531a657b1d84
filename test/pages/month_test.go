package pages

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var keep = flag.String("keep", "", "write the pages below this folder, to look at them")

const (
	monthJobs = 12_000
	// markup is the name of the largest account, and of one of its users.
	markup = "<img src=x>&lt;"
)

var (
	monthStart = time.Date(2001, 1, 1, 0, 0, 0, 0, time.Local)
	monthGPUs  = map[string]int{"a100": 96, "h100": 48, "l40s": 64}
)

type job struct {
	user, account, gpuType string
	gpus                   int
	submitted, start, end  time.Time
}

// month has 40 accounts of very different sizes. Each job starts in turn on the type that is free first.
func month() (jobs []job) {
	random, types := rand.New(rand.NewPCG(1, 1)), []string{"a100", "h100", "l40s"}
	free := map[string][]time.Time{}
	for _, gpuType := range types {
		free[gpuType] = slices.Repeat([]time.Time{monthStart}, monthGPUs[gpuType])
	}
	for i := range monthJobs {
		account, day := int(40*math.Pow(random.Float64(), 3)), 30*float64(i)/monthJobs
		j := job{
			user: fmt.Sprint("user", account, "-", random.IntN(3)), account: fmt.Sprint("department-of-something-", account),
			gpus: []int{1, 1, 1, 2, 2, 4}[random.IntN(6)],
			// More is submitted by day than by night.
			submitted: monthStart.Add(time.Duration((day + 0.1*math.Sin(2*math.Pi*day)) * float64(24*time.Hour))).Truncate(time.Second),
		}
		if account == 0 {
			j.user, j.account = markup, markup
		}
		j.gpuType = slices.MinFunc(types, func(a, b string) int { return free[a][j.gpus-1].Compare(free[b][j.gpus-1]) })
		j.start = slices.MaxFunc([]time.Time{j.submitted, free[j.gpuType][j.gpus-1]}, time.Time.Compare)
		j.end = j.start.Add(time.Minute + time.Duration(5*random.ExpFloat64()*float64(time.Hour))).Truncate(time.Second)
		for gpu := range j.gpus {
			free[j.gpuType][gpu] = j.end
		}
		slices.SortFunc(free[j.gpuType], time.Time.Compare)
		jobs = append(jobs, j)
	}
	return jobs
}

func folder(t *testing.T) string {
	if *keep == "" {
		return t.TempDir()
	}
	dir := filepath.Join(*keep, t.Name())
	if err := os.MkdirAll(dir, 0o750); err != nil {
		t.Fatal(err)
	}
	return dir
}

func slurmctl(t *testing.T, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", append([]string{"run", sandbox.Path("cmd/gavel-slurmctl")}, args...)...)
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("gavel-slurmctl %s: %v\n%s", args[0], err, out)
	}
}

// checkPage wants some texts in their order, on the screen and on paper.
func checkPage(t *testing.T, dir string, charts int, texts ...string) {
	t.Helper()
	l, sheets := measure(t, dir), printed(t, dir)
	if l.Overflows > 0 || l.Overlaps > 0 || l.Active > 0 || l.Charts != charts || l.LeastLabel < 11 || l.HeadlineEnd > 300 || l.Height > 5*800 {
		brief := l
		brief.Text = ""
		t.Errorf("on the screen: %+v", brief)
	}
	if len(sheets) > 5 {
		t.Errorf("it takes %d sheets", len(sheets))
	}
	for medium, rest := range map[string]string{"screen": l.Text, "paper": strings.Join(sheets, " ")} {
		for _, text := range texts {
			_, after, found := strings.Cut(strings.Join(strings.Fields(rest), " "), text)
			if rest = after; !found {
				t.Fatalf("on %s, %q is missing or out of its order", medium, text)
			}
		}
	}
}

func TestTheWhatIfOfAMonth(t *testing.T) {
	t.Parallel()
	const layout = "2006-01-02T15:04:05"
	var sacct strings.Builder
	sacct.WriteString("JobID|JobName|User|Account|Partition|Submit|Start|End|Timelimit|State|ReqTRES|AllocTRES\n")
	for i, j := range month() {
		fmt.Fprintf(&sacct, "%d|model%d|%s|%s|gpu|%s|%s|%s|3-00:00:00|COMPLETED|gres/gpu=%d,node=1|gres/gpu:%s=%[8]d,gres/gpu=%[8]d,node=1\n",
			i+1, i%7, j.user, j.account, j.submitted.Format(layout), j.start.Format(layout), j.end.Format(layout), j.gpus, j.gpuType)
	}
	dir := folder(t)
	slurmctl(t, "simulate", "--sacct", write(t, dir, "jobs.txt", sacct.String()), "--mode", "cooperative", "--draws", "2", "--report", filepath.Join(dir, "page.html"))
	checkPage(t, dir, 4, "What Gavel would gain", "GPU hours", "against adoption", "Each account", "hours saved", markup, "Who would lose",
		"What really happened", "Slurm, simulated", "GPUs in use, by type", "Jan 17", "What was assumed", "Terms", "JCT")
}

func TestTheReportOfAMonth(t *testing.T) {
	t.Parallel()
	var history strings.Builder
	for i, j := range month() {
		run := func(number int, from, to time.Time, more string) {
			fmt.Fprintf(&history, `{"v":1,"run":{"id":"%d","user":%q,"leaf":%q,"submitted":%q,"run":%d,"type":%q,"gpus":%d,"from":%q,"to":%q,%s}}`+"\n",
				i+1, j.user, j.account+"/"+j.user, j.submitted.Format(time.RFC3339), number, j.gpuType, j.gpus, from.Format(time.RFC3339), to.Format(time.RFC3339), more)
		}
		if took := j.end.Sub(j.start); i%4 == 0 {
			run(0, j.start, j.start.Add(took/5), `"movable":true`)
			run(1, j.start.Add(took/5), j.end, fmt.Sprint(`"movable":true,"moved":true,"saved":`, took.Seconds()/2))
		} else {
			run(0, j.start, j.end, fmt.Sprint(`"forgone":`, took.Seconds()/3))
		}
	}
	dir := folder(t)
	write(t, dir, "history.jsonl", history.String())
	write(t, dir, "present.json", fmt.Sprintf(`{"version":1,"watch":{"from":%q,"to":%q},"gpus":{"a100":96,"h100":48,"l40s":64}}`,
		monthStart.Format(time.RFC3339), monthStart.AddDate(0, 0, 30).Format(time.RFC3339)))
	slurmctl(t, "report", "--state-dir", dir, "--since", "2001-01-01", "--html", filepath.Join(dir, "page.html"))
	checkPage(t, dir, 1, "What Gavel has gained", "moves saved", "By account", "Average wait", markup, "Who would gain most", markup,
		"GPUs in use, by type", "Jan 17", "What was assumed", "Terms")
}
