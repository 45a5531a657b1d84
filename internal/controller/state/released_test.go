package state_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/state"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// These are state directories as the releases left them. Their other files show
// what the release held when it wrote state.db.
const (
	released    = "testdata/0.1.0"
	released020 = "testdata/0.2.0"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// lost shows the JSON values of stored that now lacks or has changed. Keys may be added.
func lost(t *testing.T, stored, now []byte) string {
	t.Helper()
	var values [2]any
	for i, data := range [][]byte{stored, now} {
		if err := json.Unmarshal(data, &values[i]); err != nil {
			t.Fatal(err)
		}
	}
	added := func(path cmp.Path) bool {
		_, isKey := path.Last().(cmp.MapIndex)
		inStored, _ := path.Last().Values()
		return isKey && !inStored.IsValid()
	}
	return cmp.Diff(values[0], values[1], cmp.FilterPath(added, cmp.Ignore()))
}

func TestReleasedJSONFilesOpenWhole(t *testing.T) {
	check := func(dir, name string, read any) {
		stored := must(os.ReadFile(filepath.Join(dir, name)))(t)
		if diff := lost(t, stored, must(json.Marshal(read))(t)); diff != "" {
			t.Errorf("%s/%s (-stored +read):\n%s", dir, name, diff)
		}
	}
	for _, dir := range []string{released, released020} {
		problem := must(os.ReadFile(filepath.Join(dir, status.ProblemFile)))(t)
		check(dir, status.StatusFile, must(status.Read(dir))(t))
		check(dir, status.RecentFile, must(status.ReadRecent(dir))(t))
		check(dir, status.ProblemFile, must(policy.ParseProblem(problem))(t))
	}
	check(released020, accounting.PresentFile, must(accounting.ReadPresent(released020))(t))
}

func TestReleasedHistoryOpensWhole(t *testing.T) {
	lines := must(os.ReadFile(filepath.Join(released020, accounting.HistoryFile)))(t)
	first, _, _ := bytes.Cut(bytes.TrimSpace(lines), []byte("\n"))
	life, found, err := accounting.FindLife(released020, "1")
	if !found || len(life.Runs) != 1 {
		t.Fatalf("the job that ended has the life %+v, %v", life, err)
	}
	if diff := lost(t, first, must(json.Marshal(map[string]any{"v": 1, "run": life.Runs[0]}))(t)); diff != "" {
		t.Errorf("its run (-stored +read):\n%s", diff)
	}

	// The sums are those of the four runs that had ended, and the four that were open.
	got := must(accounting.Summarize(released020, time.Time{}))(t)
	seconds := []float64{got.GPUHours * 3600, got.GPUHoursSaved * 3600}
	if got.UnreadLines != 0 || got.JobsStarted != 6 || got.Moves != 2 || !cmp.Equal([]float64{241.157, -18.371}, seconds, cmpopts.EquateApprox(0, 0.001)) {
		t.Errorf("the summary has %+v, and %d unread lines", got.Totals, got.UnreadLines)
	}
}

// load reads a copy of a sample's state file.
func load(t *testing.T, sample string) state.Contents {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(sample)); err != nil {
		t.Fatal(err)
	}
	store := must(state.Open(dir))(t)
	defer store.Close()
	return must(store.Load())(t)
}

func TestStateWithHandOversUnderWayIsRestoredWhole(t *testing.T) {
	saved := load(t, released020)
	options := scheduler.DefaultOptions()
	options.Policy, options.Round = "hierarchical", 5*time.Second
	s := must(scheduler.New(options))(t)
	var pasts []slurm.Past
	if err := errors.Join(s.Restore(saved.History), json.Unmarshal(saved.Jobs, &pasts)); err != nil {
		t.Fatal(err)
	}
	if diff := lost(t, saved.History, must(s.History())(t)); diff != "" {
		t.Errorf("history (-stored +saved again):\n%s", diff)
	}
	if diff := lost(t, saved.Jobs, must(json.Marshal(pasts))(t)); diff != "" {
		t.Errorf("the jobs' pasts (-stored +saved again):\n%s", diff)
	}
}

// restart returns the released history, and a scheduler that has taken it up
// and has seen the same jobs again.
func restart(t *testing.T) ([]byte, *scheduler.Scheduler) {
	t.Helper()
	history := load(t, released).History
	options := scheduler.DefaultOptions()
	options.Round, options.RestartCost, options.MaxRestartShare, options.Pairs = 5*time.Second, time.Second, 0.5, true
	s := must(scheduler.New(options))(t)
	if err := s.Restore(history); err != nil {
		t.Fatal(err)
	}
	s.Decide(t.Context(), releasedQueue(t))
	return history, s
}

// releasedQueue has the jobs of the released status, all waiting and with no reports.
func releasedQueue(t *testing.T) cluster.Snapshot {
	t.Helper()
	last := must(status.Read(released))(t)
	snapshot := cluster.Snapshot{Time: last.Seen, Nodes: []cluster.Node{
		{Name: "k2", GPUs: map[string]int{"k80": 2, "p100": 2}},
		{Name: "v1", GPUs: map[string]int{"v100": 2}, Shards: map[string]int{"v100": 2}},
	}}
	for _, j := range last.Jobs {
		job := cluster.Job{
			ID: cluster.JobID(must(strconv.ParseUint(j.ID, 10, 32))(t)), User: j.User, Movable: j.Movable,
			Submitted: time.Date(2026, 12, 27, 13, 19, 8, 0, time.UTC),
			Request:   cluster.Request{GPUs: j.GPUs}, Profile: cluster.Profile{Model: j.Model, Share: j.User == "alice"},
		}
		for gpuType := range j.Speeds {
			job.Request.Types = append(job.Request.Types, gpuType)
		}
		snapshot.Jobs = append(snapshot.Jobs, job)
	}
	return snapshot
}

func TestReleasedStateIsRestoredWhole(t *testing.T) {
	history, s := restart(t)
	if diff := lost(t, history, must(s.History())(t)); diff != "" {
		t.Errorf("history (-stored +saved again):\n%s", diff)
	}
}

func TestReleasedStateGivesEachJobItsPast(t *testing.T) {
	_, s := restart(t)
	explained := s.Explain()
	// The stored start-up and checkpoint times. The last two jobs have none, and get the default.
	restartMillis := []int64{329, 323, 323, 391, 328, 337, 1000, 1000}
	for i, want := range must(status.Read(released))(t).Jobs {
		got := explained.Jobs[i]
		if diff := cmp.Diff(want.Received, status.Shares(got.Received), cmpopts.EquateEmpty(), cmpopts.EquateApprox(1e-12, 0)); diff != "" {
			t.Errorf("job %s has received (-then +now):\n%s", want.ID, diff)
		}
		if got.RestartCost.Milliseconds() != restartMillis[i] {
			t.Errorf("a restart of job %s costs %v, want %d ms", want.ID, got.RestartCost, restartMillis[i])
		}
	}
}

func TestReleasedStateGivesTheSpeedsAloneAndInPairs(t *testing.T) {
	_, s := restart(t)
	want := must(throughput.Read(filepath.Join(released, status.EstimatesFile)))(t)
	if len(want.Alone) != 6 || len(want.Pairs) != 4 {
		t.Fatalf("the sample has speeds of six job types, and of two pairs in both orders; read %+v", want)
	}
	if diff := cmp.Diff(want, s.Estimates()); diff != "" {
		t.Errorf("speeds (-then +now):\n%s", diff)
	}

	// The first pair is resnet with lstm, which lost next to nothing side by side.
	pairs := s.Problem().Pairs
	if len(pairs) == 0 || !cmp.Equal([2]float64{9.99, 19.99}, pairs[0].Throughputs["v100"], cmpopts.EquateApprox(0, 0.01)) {
		t.Errorf("the policy is offered the pairs %v", pairs)
	}
}
