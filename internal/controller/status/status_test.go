package status

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

var update = flag.Bool("update", false, "rewrite the texts in testdata")

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func on(gpuType, node string, gpus int) cluster.Placement {
	return cluster.Placement{GPUType: gpuType, Slots: []cluster.Slot{{Node: node, GPUs: gpus}}}
}

// example is what the controller's TestBuildStatus builds.
func example(t *testing.T) Status {
	t.Helper()
	s, err := Read("testdata")
	must(t, err)
	return s
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	if *update {
		must(t, os.WriteFile("testdata/"+name, []byte(got), 0o666))
	}
	want, err := os.ReadFile("testdata/" + name)
	must(t, err)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Error(diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestText(t *testing.T) { golden(t, "status.txt", example(t).Text(noon)) }

func TestJSON(t *testing.T) {
	data, err := json.MarshalIndent(example(t), "", " ")
	must(t, err)
	stored, err := os.ReadFile("testdata/" + StatusFile)
	must(t, err)
	if diff := cmp.Diff(string(stored), string(data)+"\n"); diff != "" {
		t.Error(diff)
	}
}

func TestExplain(t *testing.T) {
	var all bytes.Buffer
	for _, id := range []string{"7", "8_1", "10", "11"} {
		text, err := example(t).Explain(id, noon)
		must(t, err)
		all.WriteString("$ explain " + id + "\n" + text)
	}
	golden(t, "explain.txt", all.String())
	if _, err := example(t).Explain("12", noon); err == nil {
		t.Error("an unknown job was explained")
	}
}

func TestAnOldStatusSaysSo(t *testing.T) {
	s := example(t)
	if text := s.Text(noon.Add(time.Hour)); !strings.Contains(text, "silent for 1h0m.") {
		t.Errorf("after an hour's silence:\n%s", text)
	}
	s.Controller.Stopped = true
	if text := s.Text(noon.Add(time.Minute)); !strings.Contains(text, "stopped 1m0s ago") {
		t.Errorf("after a stop:\n%s", text)
	}
}

func TestRecentFollowsAJobAcrossAMoveAndForgetsIt(t *testing.T) {
	at := func(minute int) time.Time { return noon.Add(time.Duration(minute) * time.Minute) }
	var recent Recent
	for minute, jobs := range [][]cluster.Job{
		{{ID: 1}},
		{{ID: 1, State: cluster.Running, Placement: on("k80", "k1", 1), Started: at(1)}},
		{{ID: 1, State: cluster.Stopping, Placement: on("k80", "k1", 1), Run: 1}},
		{{ID: 1, Run: 1}},
		{{ID: 1, State: cluster.Running, Placement: on("v100", "v1", 1), Started: at(3), Run: 1}},
		nil,
	} {
		recent.Observe(cluster.Snapshot{Time: at(minute), Jobs: jobs})
	}
	want := []Run{{GPUType: "k80", From: at(1), To: at(2)}, {Number: 1, GPUType: "v100", From: at(3), To: at(4)}}
	if diff := cmp.Diff(want, recent.Jobs[1].Runs); diff != "" {
		t.Error(diff)
	}
	if job := recent.run("las").Jobs[0]; !job.Finished || job.End != 4*time.Minute {
		t.Errorf("the report has %+v", job)
	}
	if recent.Forget(at(3)); !cmp.Equal(want[1:], recent.Jobs[1].Runs) {
		t.Errorf("the first run was not forgotten: %v", recent.Jobs[1].Runs)
	}
	if recent.Forget(at(5)); len(recent.Jobs) > 0 {
		t.Error("the job was not forgotten")
	}
}

func TestCrop(t *testing.T) {
	got := crop("a line that is longer than the screen\nb\nc\nd\ne\n", 20, 4)
	if want := "a line that is longe\nb\n... and 3 more lines\n"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestCooperativeMode(t *testing.T) {
	s := Status{
		Time: noon, Round: Round{Number: 7, Seconds: 360, Ends: noon.Add(time.Minute)},
		Controller:     Controller{Mode: "cooperative", Policy: "las", MaxSlowdown: 1.5, LostHandOvers: 1},
		GPUs:           []GPUType{{Type: "k80", Total: 4}, {Type: "v100", Total: 4, Used: 3}},
		Accounts:       []Account{{Name: "vision", Jobs: 2}},
		WaitingInSlurm: []string{"9", "10_[0-7]"},
	}
	place := &Place{GPUType: "v100", Nodes: []string{"v1"}}
	s.Jobs = []Job{{
		ID: "7", Name: "resnet", User: "alice", GPUs: 2, State: "running", Reason: "it stays on v100", Movable: true,
		Place: place, Planned: place, GivenType: "k80", Started: noon.Add(-time.Hour), Restarts: 1, RestartSeconds: 30,
		Received: Shares{"v100": 0.9, "k80": 0.1},
		Speeds:   map[string]Speed{"k80": {StepsPerSecond: 2, Source: "measured"}, "v100": {StepsPerSecond: 9, Source: "measured"}},
	}, {ID: "8", Name: "plain", User: "bob", GPUs: 1, State: "running", Place: place, Planned: place}}
	text := s.Text(noon)
	for _, id := range []string{"7", "9"} {
		explained, err := s.Explain(id, noon)
		must(t, err)
		text += "\n" + explained
	}
	golden(t, "cooperative.txt", text)
}
