package controller

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

func on(gpuType, node string, gpus int) cluster.Placement {
	return cluster.Placement{GPUType: gpuType, Slots: []cluster.Slot{{Node: node, GPUs: gpus}}}
}

func exampleStatus() status.Status {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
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
	explained := scheduler.Explanation{Round: 12, RoundEnds: noon.Add(2 * time.Minute), Warnings: []string{"no price for k80"}, Jobs: []scheduler.JobExplanation{{
		Weight: 1, Target: map[string]float64{"v100": 0.5}, Received: map[string]float64{"v100": 0.4, "k80": 0.1},
		Speeds:      map[string]scheduler.Speed{"v100": {Packed: 40, Source: "measured"}, "k80": {Source: "declared"}},
		RestartCost: 45 * time.Second, MissedDeadline: true,
	}, {
		Weight: 1, Target: map[string]float64{"v100": 1}, Received: map[string]float64{"v100": 1},
		Speeds: map[string]scheduler.Speed{"v100": {Packed: 4, Relative: true, Source: "site default"}},
	}, {Weight: 1}}}
	s := buildStatus(snapshot, plan, explained, []slurm.Listed{{Label: "11", Name: "het", User: "bob", Reason: "it is heterogeneous"}})
	s.Time, s.Round.Seconds = noon, 360
	s.Controller = status.Controller{Name: "ctl:/var/lib/gavel", Release: "0.1.0", Policy: "las", Mechanism: "credit"}
	return s
}

func TestBuildStatus(t *testing.T) {
	want, err := os.ReadFile("status/testdata/" + status.StatusFile)
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.MarshalIndent(exampleStatus(), "", " ")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), string(got)+"\n"); diff != "" {
		t.Error(diff)
	}
}

func TestStatusShowsRanksWeightsAndOutsideJobs(t *testing.T) {
	two := []cluster.Need{{GPUs: map[string]int{"": 2}}}
	snapshot := cluster.Snapshot{
		Nodes:    []cluster.Node{{Name: "v1", GPUs: map[string]int{"v100": 0}, OutsideGPUs: map[string]int{"v100": 4}}},
		Accounts: []cluster.Account{{Name: "lab", Shares: 60}, {Name: "lab/bob", Parent: "lab", Shares: 1}},
		Jobs: []cluster.Job{
			{ID: 5, Label: "5", Name: "a", User: "bob", Account: "lab/bob", QOS: "high", Rank: cluster.Rank{Tier: 10, Priority: 900}, Request: cluster.Request{GPUs: 1}},
		},
		Outside: []cluster.OutsideJob{
			{ID: 1, Label: "1", User: "alice", State: cluster.Running},
			{ID: 2, Label: "2", User: "alice", Partition: "gpu", State: cluster.Blocked, Rank: cluster.Rank{Tier: 10}},
			{ID: 3, Label: "3", User: "alice", Partition: "gpu", Rank: cluster.Rank{Tier: 10, Priority: 800}, Needs: two},
			{ID: 4, Label: "4", User: "carol", Partition: "debug", Rank: cluster.Rank{Tier: 20, Priority: 7}, Needs: two},
			{ID: 5, Label: "5", User: "bob", Partition: "scavenger", Needs: two},
		},
	}
	plan := cluster.Plan{Decisions: []cluster.Decision{{Job: 5, Reason: "no GPU is free", StandBy: true}}}
	explained := scheduler.Explanation{Jobs: []scheduler.JobExplanation{{
		Weight: 31.5, Weighing: scheduler.Weighing{Base: 1, Usage: 0.5, QOS: 63, Fixed: 1}, AheadCount: 2, Ahead: []cluster.JobID{4},
	}}}
	var shown strings.Builder
	show := func(ids ...string) {
		s := buildStatus(snapshot, plan, explained, nil)
		s.Controller.Policy, s.Outside = "P", outsideWaiting(snapshot)
		for _, id := range ids {
			text, err := s.Text(s.Time), error(nil)
			if id != "" {
				text, err = s.Explain(id, s.Time)
			}
			if err != nil {
				t.Fatal(err)
			}
			shown.WriteString("$ " + id + "\n" + text)
		}
	}
	show("", "5", "4")
	explained.Accounts = map[string]scheduler.Weighing{"lab": {Base: 60, Usage: 0.5, QOS: 63, Fixed: 0.5}, "lab/bob": {Base: 1, Usage: 1, QOS: 63, Fixed: 1}}
	show("5")
	snapshot.Jobs, snapshot.Outside = nil, snapshot.Outside[:3]
	show("")
	want, err := os.ReadFile("status/testdata/site.txt")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), shown.String()); diff != "" {
		t.Error(diff)
	}
}

func TestIdleGPUsOfANodeClearedForAnOutsideJobCountAsClosed(t *testing.T) {
	snapshot := cluster.Snapshot{
		Nodes: []cluster.Node{{Name: "v1", GPUs: map[string]int{"v100": 4}}, {Name: "v2", GPUs: map[string]int{"v100": 4}}},
		Jobs:  []cluster.Job{{ID: 1, State: cluster.Running, Placement: on("v100", "v1", 1)}},
	}
	plan := cluster.Plan{Decisions: make([]cluster.Decision, 1), KeptFree: map[string]string{"v1": "kept free for job 2"}}
	s := buildStatus(snapshot, plan, scheduler.Explanation{Jobs: make([]scheduler.JobExplanation, 1)}, nil)
	if diff := cmp.Diff([]status.GPUType{{Type: "v100", Total: 8, Used: 1, Closed: 3}}, s.GPUs); diff != "" {
		t.Error(diff)
	}

	m := newMetrics()
	m.observeStatus(s, scheduler.SolveStats{})
	want := `
# HELP gavel_gpus GPUs open to managed jobs.
# TYPE gavel_gpus gauge
gavel_gpus{state="closed",type="v100"} 3
gavel_gpus{state="idle",type="v100"} 4
gavel_gpus{state="used",type="v100"} 1
`
	if err := testutil.CollectAndCompare(m.gpus, strings.NewReader(want)); err != nil {
		t.Error(err)
	}
}
