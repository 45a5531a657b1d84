package jobdir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestAReusedJobIDStartsAfresh(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "7")
	play(t, dir, "a!", "a")
	if got := play(t, dir, "a"); got[0] != "call-1" || !exists(dir+".old-101/call-1/state.json") {
		t.Errorf("found %q; want a new call, and the old directory kept", got)
	}
}

// claimInSample claims a call in a copy of a job's directory.
func claimInSample(t *testing.T, sample string, run Run, work Work) *Call {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(sample)); err != nil {
		t.Fatal(err)
	}
	job, err := Open(dir, run)
	if err != nil {
		t.Fatal(err)
	}
	call, err := job.Claim(work)
	if err != nil {
		t.Fatal(err)
	}
	return call
}

// A job may be moved across an upgrade, so this sample must stay readable. Never edit it.
func TestVersion1Sample(t *testing.T) {
	call := claimInSample(t, "testdata/v1", Run{Number: 3, Started: 1900000500},
		Work{Dir: "/work", Command: []string{"python", "train.py"}})
	if call.Name() != "call-1" || call.Adopted || call.Steps != 450 || !cmp.Equal(call.Barred, []string{"k80"}) {
		t.Errorf("claimed %s with %+v", call.Name(), call.State)
	}
}

// Release 0.1.0 wrote this sample from a State with every field set. Never edit it.
func TestEveryKeyOfRelease010(t *testing.T) {
	const sample = "testdata/0.1.0/every-key"
	call := claimInSample(t, sample, Run{Number: 6, Started: 1900000500},
		Work{Dir: "/work", Command: []string{"python", "train.py"}})
	want := State{
		Command: "9d0f658dae07", Shape: shape([]string{"python", "train.py"}), Repeats: "call-3", First: 1, Finished: true,
		Submitted: time.Date(2030, 3, 17, 10, 0, 0, 0, time.UTC),
		Steps:     450, Furthest: 470, Stalls: 2, StartSeconds: 12.5, SaveSeconds: 3.25,
		FirstType: "v100", WrongTypeStarts: 3, Proven: []string{"v100", "p100"}, Barred: []string{"k80"},
		Alone: true, SharedFailures: 4, Note: "a note", ExternalCheckpoints: []string{"hpc_ckpt_1.ckpt", "hpc_ckpt_2.ckpt"},
	}
	if diff := cmp.Diff(want, call.State); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	// The job's next node may still have that release.
	if err := call.Save(); err != nil {
		t.Fatal(err)
	}
	old, _ := os.ReadFile(sample + "/call-1/state.json")
	written, _ := os.ReadFile(call.stateFile())
	if diff := cmp.Diff(string(old), string(written)); diff != "" {
		t.Errorf("the state is written differently (-sample +now):\n%s", diff)
	}
}

// Release 0.2.0 wrote this sample for the same work, from a State with every field that it added. Never edit it.
func TestNewKeysOfRelease020(t *testing.T) {
	call := claimInSample(t, "testdata/0.2.0/new-keys", Run{Number: 6, Started: 1900000500, Cluster: "east"},
		Work{Dir: "/work", Command: []string{"python", "train.py", "--master-port=2"}, Env: []string{"SEED=1"}})
	want := State{
		Command: "df59faa42481", Shape: "4d9c8d7dc285", First: 5, Work: "8f8be06ad73a", Twin: "call-2", Task: "3",
		Began: time.Date(2030, 3, 17, 10, 0, 0, 0, time.UTC), Unconfirmed: true, Fixed: "a reason", Several: true, Inferred: true,
		Continued: 2, CheckpointBytes: 4096, Written: []string{"ckpt-7"},
		AskedSize: 4, FirstSize: 2, Model: "resnet", ProvenSizes: []int{4, 2}, BarredSizes: []int{1}, OnlySizes: []int{2, 4}, SizeNote: "a note",
	}
	if diff := cmp.Diff(want, call.State); diff != "" || call.Name() != "call-1" || len(call.settings) != 1 || len(call.Changed) != 0 {
		t.Errorf("claimed %s, with the settings %v and the changes %v (-want +got):\n%s", call.Name(), call.settings, call.Changed, diff)
	}
}

func TestUnreadableDirectories(t *testing.T) {
	for text, complaint := range map[string]string{`{"version":2}`: "has version 2", `{"vers`: "is damaged"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "job.json"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(dir, Run{}); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s: got %v, want an error with %q", text, err, complaint)
		}
	}
}

func TestHasConcurrentCall(t *testing.T) {
	job, err := Open(t.TempDir(), Run{})
	if err != nil {
		t.Fatal(err)
	}
	first, _ := job.Claim(Work{Command: []string{"a"}})
	alone := first.HasConcurrentCall()
	second, _ := job.Claim(Work{Command: []string{"a"}})
	together := first.HasConcurrentCall()
	second.Close()
	if got := []bool{alone, together, first.HasConcurrentCall()}; !cmp.Equal(got, []bool{false, true, false}) {
		t.Errorf("a concurrent call before, during and after another call: %v", got)
	}
}

func TestClearingUp(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"ckpt-9", "ckpt-10", "ckpt-100", ".tmp-200", "checkpoint-1", "ckpt-1.index", "best"} {
		if err := os.MkdirAll(filepath.Join(dir, name, "inside"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if kept, _ := Prune(Checkpoints(dir), 0); len(kept) != 3 {
		t.Errorf("keeping all kept %q", kept)
	}
	if _, err := Prune(Checkpoints(dir), 2); err != nil {
		t.Fatal(err)
	}
	if err := ClearUnpublished(dir, time.Time{}); err != nil {
		t.Fatal(err)
	}
	var left []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		left = append(left, entry.Name())
	}
	if diff := cmp.Diff([]string{"best", "checkpoint-1", "ckpt-1.index", "ckpt-10", "ckpt-100"}, left); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
