package state_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/state"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// released is a state directory as that release left it. Its other files show
// what the release held when it wrote state.db.
const released = "testdata/0.1.0"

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
	problem := must(os.ReadFile(filepath.Join(released, status.ProblemFile)))(t)
	for name, read := range map[string]any{
		status.StatusFile:  must(status.Read(released))(t),
		status.RecentFile:  must(status.ReadRecent(released))(t),
		status.ProblemFile: must(policy.ParseProblem(problem))(t),
	} {
		stored := must(os.ReadFile(filepath.Join(released, name)))(t)
		if diff := lost(t, stored, must(json.Marshal(read))(t)); diff != "" {
			t.Errorf("%s (-stored +read):\n%s", name, diff)
		}
	}
}

// restart returns the released history, and a scheduler that has taken it up
// and has seen the same jobs again.
func restart(t *testing.T) ([]byte, *scheduler.Scheduler) {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(released)); err != nil {
		t.Fatal(err)
	}
	store := must(state.Open(dir))(t)
	defer store.Close()
	history := must(store.Load())(t).History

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
