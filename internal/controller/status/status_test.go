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
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

var update = flag.Bool("update", false, "rewrite the texts in testdata")

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func on(gpuType, node string, gpus int) cluster.Placement {
	return cluster.Placement{GPUType: gpuType, Slots: []cluster.Slot{{Node: node, GPUs: gpus}}}
}

func example() Status {
	snapshot := cluster.Snapshot{
		Time: noon,
		Nodes: []cluster.Node{
			{Name: "k1", GPUs: map[string]int{"k80": 4}, Closed: "drained"},
			{Name: "v1", GPUs: map[string]int{"v100": 4}},
		},
		Accounts: []cluster.Account{
			{Name: "lab/alice", Parent: "lab", Shares: 3}, {Name: "idle", Shares: 1},
			{Name: "lab", Shares: 60}, {Name: "lab/bob", Parent: "lab", Shares: 1},
		},
		Jobs: []cluster.Job{{
			ID: 7, Label: "7", Name: "resnet", User: "alice", Account: "lab/alice", Request: cluster.Request{GPUs: 2},
			Profile: cluster.Profile{Steps: 900, Deadline: noon.Add(24 * time.Hour)}, Progress: cluster.Progress{Steps: 300},
			Movable: true, Run: 2,
		}, {
			ID: 9, Label: "8_1", Name: "\x1b[2Jwipe\n", User: "bob", Account: "lab/bob", Request: cluster.Request{GPUs: 3},
			State: cluster.Running, Placement: on("v100", "v1", 3), Started: noon.Add(-90 * time.Minute), Reason: "it has no wrapper",
		}, {
			ID: 10, Label: "10", Name: "a name that is far too long for a column", User: "bob", Account: "lab/bob",
			Request: cluster.Request{GPUs: 1}, State: cluster.Blocked, Reason: "held by its owner",
		}},
	}
	plan := cluster.Plan{Decisions: []cluster.Decision{
		{Job: 7, Reason: "others are owed more", Expected: noon.Add(8 * time.Minute)},
		{Job: 9, Reason: "cannot be stopped", Placement: on("v100", "v1", 3)},
		{Job: 10},
	}}
	outlook := scheduler.Outlook{Round: 12, RoundEnds: noon.Add(2 * time.Minute), Warnings: []string{"no price for k80"}, Jobs: []scheduler.JobOutlook{{
		Weight: 1, Target: map[string]float64{"v100": 0.5}, Received: map[string]float64{"v100": 0.4, "k80": 0.1},
		Speeds:      map[string]scheduler.Speed{"v100": {Packed: 40, Source: "measured"}, "k80": {Source: "declared"}},
		RestartCost: 45 * time.Second, MissedDeadline: true,
	}, {
		Weight: 1, Target: map[string]float64{"v100": 1}, Received: map[string]float64{"v100": 1},
		Speeds: map[string]scheduler.Speed{"v100": {Packed: 4, Relative: true, Source: "site default"}},
	}, {Weight: 1}}}
	s := Build(snapshot, plan, outlook, []slurm.Listed{{Label: "11", Name: "het", User: "bob", Reason: "it is heterogeneous"}})
	s.Time, s.Round.Seconds = noon, 360
	s.Controller = Controller{Name: "ctl:/var/lib/gavel", Release: "0.1.0", Policy: "las", Mechanism: "credit"}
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

func TestText(t *testing.T) { golden(t, "status.txt", example().Text(noon)) }

func TestJSON(t *testing.T) {
	data, err := json.MarshalIndent(example(), "", " ")
	must(t, err)
	golden(t, StatusFile, string(data)+"\n")
	read, err := Read("testdata")
	must(t, err)
	if got, want := read.Text(noon), example().Text(noon); got != want {
		t.Error(cmp.Diff(want, got))
	}
}

func TestExplain(t *testing.T) {
	var all bytes.Buffer
	for _, id := range []string{"7", "8_1", "10", "11"} {
		text, err := example().Explain(id, noon)
		must(t, err)
		all.WriteString("$ explain " + id + "\n" + text)
	}
	golden(t, "explain.txt", all.String())
	if _, err := example().Explain("12", noon); err == nil {
		t.Error("an unknown job was explained")
	}
}

func TestAnOldStatusSaysSo(t *testing.T) {
	s := example()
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
