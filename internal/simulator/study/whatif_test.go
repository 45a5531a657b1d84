package study

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator"
)

// row is a job of one GPU. Its times are in hours.
type row struct {
	name, partition, node, gpuType, asked, state, line string
	submit, eligible, start, ran, limit                float64
}

func sacctOf(rows ...row) string {
	at := func(hours float64) string {
		return time.Date(2024, 3, 1, 0, 0, int(hours*3600), 0, time.UTC).Format("2006-01-02T15:04:05")
	}
	text := "JobID|JobName|Submit|User|Account|Partition|Eligible|Start|End|TimelimitRaw|State|NodeList|ReqTRES|AllocTRES|SubmitLine\n"
	for i, r := range rows {
		asked := "gres/gpu=1"
		if r.asked != "" {
			asked += ",gres/gpu:" + r.asked + "=1"
		}
		if r.state == "" {
			r.state = "COMPLETED"
		}
		text += fmt.Sprintf("%d|%s|%s|user-%[2]s|lab-%[2]s|%[4]s|%s|%s|%s|%.0f|%s|%s|%s|gres/gpu:%s=1,node=1|%s\n", i+1, r.name, at(r.submit), r.partition,
			at(max(r.submit, r.eligible)), at(r.start), at(r.start+r.ran), 60*r.limit, r.state, r.node, asked, r.gpuType, r.line)
	}
	return text
}

// keenSpeeds has a model that is four times as fast on an A100, and one that is no faster.
const keenSpeeds = "model,type,throughput\nkeen,t4,1\nkeen,a100,4\ndull,t4,1\ndull,a100,1\n"

func run(t *testing.T, sacct, speeds string, change func(*Options), policies ...string) *Study {
	t.Helper()
	write := func(name, text string) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	o := Options{Config: simulator.Config{Mechanism: "credit", Round: 6 * time.Minute, MaxSlowdown: 1}, SacctFile: write("jobs.txt", sacct), Movable: 1, Report: true}
	if speeds != "" {
		o.ThroughputsFile = write("speeds.csv", speeds)
	}
	if o.WhatIf = policies == nil; o.WhatIf {
		policies = []string{"cooperative", "las"}
	}
	for _, name := range policies {
		p, err := simulator.ParsePolicy(name)
		if err != nil {
			t.Fatal(err)
		}
		o.Policies = append(o.Policies, p)
	}
	if change != nil {
		change(&o)
	}
	s, err := Load(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	if err := s.Run(t.Context(), func() {}); err != nil {
		t.Fatal(err)
	}
	return s
}

var schedulers = []string{"slurm", "slurm-fastest", "cooperative", "las", "ftf", "market", "gandiva", "allox"}

func TestEverySchedulerKeepsAJobWhereItMayRun(t *testing.T) {
	// The first job shows the other GPU, and has long gone when two more come at once. They must take turns on their own.
	fast := row{name: "dull", partition: "all", node: "a", gpuType: "a100", ran: 1}
	slow := row{name: "keen", partition: "all", node: "t", gpuType: "t4", submit: 5, start: 5, ran: 2}
	for name, change := range map[string]func(other, job *row){
		"its partition's type":   func(_, job *row) { job.partition = "slow" },
		"the same without nodes": func(other, job *row) { job.partition, job.node, other.node = "slow", "", "" },
		"its partition's nodes":  func(other, job *row) { job.partition, other.gpuType = "owner", "t4" },
		"the type it asked for":  func(_, job *row) { job.asked = "t4" },
		"its time limit":         func(other, job *row) { other.gpuType, job.gpuType, job.limit = "t4", "a100", 7 },
		"whole GPUs":             func(other, job *row) { other.gpuType, job.name = "a100_3g.20gb", "dull" },
	} {
		t.Run(name, func(t *testing.T) {
			other, first := fast, slow
			change(&other, &first)
			second := first
			second.start = 7
			for _, result := range run(t, sacctOf(other, first, second), keenSpeeds, nil, schedulers...).results() {
				if end := max(result.Jobs[1].End, result.Jobs[2].End).Hours(); math.Abs(end-9) > 0.01 {
					t.Errorf("%s: the two jobs end at hour %v, want 9", result.Policy, end)
				}
			}
		})
	}
	second := slow
	second.start = 7
	if got := run(t, sacctOf(fast, slow, second), keenSpeeds, nil, "las").results()[0]; max(got.Jobs[1].End, got.Jobs[2].End) > 6*time.Hour {
		t.Errorf("jobs that are free to use the A100 end as %+v", got.Jobs)
	}
}

func TestRecordedIsTheFile(t *testing.T) {
	got := run(t, sacctOf(
		row{name: "a", gpuType: "t4", submit: 0, start: 1, ran: 2},
		row{name: "b", gpuType: "t4", submit: 1, eligible: 3, start: 4, ran: 4},
		row{name: "c", gpuType: "t4", submit: 2, start: 8, ran: 1, state: "RUNNING"},
	), "", nil, "recorded").results()[0]
	want := [...]float64{2, 5, 2, 8, 6, 0.75}
	if figures := [...]float64{float64(got.JobsCompleted), got.AvgJCTHours, got.AvgWaitHours, got.MakespanHours, got.GPUHours, got.Utilization}; figures != want {
		t.Errorf("got %v, want %v", figures, want)
	}
}

func TestWaitsThatNoSchedulerCouldSpare(t *testing.T) {
	for name, rows := range map[string][]row{
		"for a dependency":      {{name: "a", gpuType: "t4", eligible: 2, start: 2, ran: 1}},
		"for an unfinished job": {{name: "a", gpuType: "t4", ran: 3, state: "RUNNING"}, {name: "b", gpuType: "t4", submit: 1, start: 3, ran: 1}},
	} {
		for _, got := range run(t, sacctOf(rows...), "", func(o *Options) { o.Movable = 0 }, "recorded", "slurm", "cooperative", "las").results() {
			if got.JobsCompleted != 1 || got.AvgWaitHours != 2 || got.AvgJCTHours != 3 {
				t.Errorf("%s: %s gives %+v", name, got.Policy, got)
			}
		}
	}
}

func TestSimulatedSlurmTakesAsLongToStartAJobAsTheRealOne(t *testing.T) {
	const delay = 9.0 / 3600
	var rows []row
	for i := range 8 {
		rows = append(rows, row{name: "a", gpuType: "t4", start: delay + float64(i)*(delay+0.25) + 1e-6, ran: 0.25})
	}
	results := run(t, sacctOf(rows...), "", nil, "recorded", "slurm").results()
	if a, b := results[0], results[1]; math.Abs(a.AvgWaitHours-b.AvgWaitHours) > 1e-9 || math.Abs(a.GPUHours-b.GPUHours) > 1e-9 {
		t.Errorf("recorded is %+v,\nand simulated %+v", a, b)
	}
}

func TestAWaitingJobHoldsUpItsPartitionUntilBackfillRuns(t *testing.T) {
	const second = 1.0/3600 + 1e-9
	file := sacctOf(
		row{name: "running", partition: "all", node: "a", gpuType: "a100", ran: 1},
		row{name: "waiting", partition: "all", node: "a", gpuType: "a100", asked: "a100", submit: second, start: 1, ran: 1},
		row{name: "behind", partition: "all", node: "t", gpuType: "t4", asked: "t4", submit: 2 * second, start: 30 * second, ran: 0.5},
	)
	results := run(t, file, "", nil, "recorded", "slurm").results()
	if want, got := results[0].AvgWaitHours, results[1].AvgWaitHours; math.Abs(got-want) > 1e-9 {
		t.Errorf("the jobs wait %.1f s on average, and really did %.1f s", 3600*got, 3600*want)
	}
}

// The file is from test/sacct on a real Slurm, which had to scatter only 5 of the 122 jobs of several GPUs.
func TestSimulatedSlurmScattersJobsWhereTheRealOneRarelyHadTo(t *testing.T) {
	file, err := os.ReadFile("testdata/lightly-loaded.txt")
	if err != nil {
		t.Fatal(err)
	}
	results := run(t, string(file), "", nil, "recorded", "slurm").results()
	if miss := results[1].AvgJCTHours/results[0].AvgJCTHours - 1; math.Abs(miss) > 0.1 {
		t.Errorf("the average JCT differs by %+.1f%%", 100*miss)
	}
}

// misplaced has a job that would gain on the slow GPU, and one that would not on the fast one.
func misplaced(line string) string {
	return sacctOf(
		row{name: "dull", partition: "all", node: "a", gpuType: "a100", ran: 8, line: line},
		row{name: "keen", partition: "all", node: "t", gpuType: "t4", ran: 8, line: line},
	)
}

func TestTheGainGrowsWithAdoption(t *testing.T) {
	w := run(t, misplaced("sbatch a.sh"), keenSpeeds, nil).WhatIf()
	var names []string
	for _, s := range w.Gavel {
		names = append(names, fmt.Sprint(s.Name, " ", s.Movable))
	}
	if got := strings.Join(names, ", "); got != "cooperative 0, cooperative 0.2, cooperative 0.5, cooperative 1, full 0, full 0.2, full 0.5, full 1" {
		t.Fatalf("the scenarios are %s", got)
	}
	none, all := w.Gavel[0], w.Gavel[3]
	if w.Draws != 1 || *w.ModelError != 0 || *none.Gain != (Gain{}) || len(w.Slurm.Timeline) != 2 || none.Timeline != nil || len(all.Timeline[1].Spans) != 2 {
		t.Errorf("got %+v", w)
	}
	// The swap comes within a few rounds, and saves the keen job three quarters of what it has left.
	if saved := all.Gain.GPUHoursSaved.Median; saved < 5.5 || saved > 6 || math.Abs(all.Gain.JCT.Median-saved/16) > 1e-9 {
		t.Errorf("the gain is %+v", all.Gain)
	}
	if dull, keen := all.Accounts[0], all.Accounts[1]; math.Abs(dull.Gain.JCT.Median) > 1e-9 || keen.Who != "lab-keen" || keen.Gain.Sooner.Median != 1 || all.Losers != nil {
		t.Errorf("the accounts are %+v, and the losers %+v", all.Accounts, all.Losers)
	}
}

func TestGavelIsNotToldTheSpeedsOfJobsWithoutTheWrapper(t *testing.T) {
	// Only a scheduler that can tell the two jobs apart gives the A100 to the second.
	for movable, want := range map[float64]float64{0: 16, 1: 10} {
		got := run(t, misplaced("sbatch a.sh"), keenSpeeds, func(o *Options) { o.Movable = movable }, "las").results()[0]
		if got.Jobs[1].Spans[0].GPUType == "a100" != (movable == 1) || got.GPUHours > want+0.01 {
			t.Errorf("with %v movable: got %+v", movable, got)
		}
	}
	// It does know which type is faster on the whole.
	sacct := sacctOf(row{name: "keen", gpuType: "t4", ran: 4}, row{name: "keen", gpuType: "a100", submit: 9, start: 9, ran: 1})
	if got := run(t, sacct, keenSpeeds, func(o *Options) { o.Movable = 0 }, "las").results()[0]; math.Abs(got.GPUHours-2) > 0.01 {
		t.Errorf("got %+v", got)
	}
}

func TestInteractiveJobsNeverMove(t *testing.T) {
	w := run(t, misplaced("srun --pty bash"), keenSpeeds, nil).WhatIf()
	for _, s := range w.Gavel {
		if s.Restarts.High != 0 || s.GPUHours.Low != 16 || w.InteractiveJobs != 2 {
			t.Errorf("got %+v", s)
		}
	}
}

func TestGuessedSpeedsGiveARange(t *testing.T) {
	sacct := sacctOf(row{name: "x", gpuType: "a100", ran: 1}, row{name: "y", gpuType: "t4", ran: 8})
	s := run(t, sacct, "", nil)
	w := s.WhatIf()
	if gain := w.Gavel[3].Gain.JCT; w.GuessedJobs != 2 || gain.Low <= 0 || gain.High < gain.Low+0.05 || w.Slurm.AvgJCTHours.Low != w.Slurm.AvgJCTHours.High {
		t.Errorf("the gain is %+v over Slurm's %+v", gain, w.Slurm.AvgJCTHours)
	}
	// The released keys stay at the top.
	var text strings.Builder
	var got struct {
		Policy string
		JCT    float64 `json:"avg_jct_hours"`
		WhatIf WhatIf  `json:"what_if"`
	}
	if err := s.WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(text.String()), &got); err != nil || got.Policy != "las" || got.JCT == 0 || got.WhatIf.Summary != w.Summary {
		t.Errorf("%v in %s", err, &text)
	}
	if spread := run(t, sacct, "", nil, "las").spreadOf(0); spread == nil || spread.AvgJCTHours.Low >= spread.AvgJCTHours.High {
		t.Errorf("a list of policies has the range %+v", spread)
	}
}

func TestThoseWhoWouldLoseAreNamed(t *testing.T) {
	// Under fairness the long job must share its GPU with the one that waited behind it.
	w := run(t, sacctOf(row{name: "first", gpuType: "t4", ran: 4}, row{name: "second", gpuType: "t4", submit: 1, start: 4, ran: 2}), "", nil).WhatIf()
	var losers []string
	for _, g := range w.Gavel[7].Losers {
		losers = append(losers, g.Kind+" "+g.Who)
	}
	if !slices.Equal(losers, []string{"account lab-first", "user user-first", "jobs jobs that can checkpoint"}) {
		t.Errorf("got %q", losers)
	}
}

func TestChangesInWords(t *testing.T) {
	for fall, want := range map[Range]string{
		{-0.2, 0, 0.3}: "same", {10, 20, 30}: "10% to 30% less", {9.8, 10, 10.2}: "10% less", {0, 1, 5}: "up to 5% less",
		{-30, -20, -10}: "10% to 30% more", {-5, -1, 0}: "up to 5% more", {-5, 0, 10}: "between 10% less and 5% more",
	} {
		if got := change(fall, "%", "less", "more", "same"); got != want {
			t.Errorf("%v: got %q, want %q", fall, got, want)
		}
	}
}
