package controller

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
)

func TestExplainNamesTheSizes(t *testing.T) {
	job := cluster.Job{
		ID: 1, Label: "1", Name: "a", User: "bob", Movable: true, State: cluster.Running, Placement: on("a100", "a1", 2),
		Request: cluster.Request{GPUs: 2}, AskedGPUs: 1, Sizes: []cluster.Request{{GPUs: 1}, {GPUs: 2}, {GPUs: 4}},
	}
	explained := scheduler.JobExplanation{}
	for _, size := range job.Sizes {
		speeds := map[string]scheduler.Speed{"a100": {Packed: float64(3 * size.GPUs), Source: "estimated"}}
		explained.SizeSpeeds = append(explained.SizeSpeeds, scheduler.SizeSpeeds{GPUs: size.GPUs, Speeds: speeds})
	}
	plan := cluster.Plan{Decisions: []cluster.Decision{{Job: 1, Placement: on("a100", "a1", 4)}}}
	s := buildStatus(cluster.Snapshot{Jobs: []cluster.Job{job}}, plan, scheduler.Explanation{Jobs: []scheduler.JobExplanation{explained}}, nil)
	text, err := s.Explain("1", s.Time)
	if err != nil {
		t.Fatal(err)
	}
	text = strings.Join(strings.Fields(text), " ")
	for _, want := range []string{"asks for 1 GPU, and may be given 1, 2 or 4.", ": 2 a100 on a1.", "its next GPUs are free: 4 a100 on a1.", "4 a100 12 steps/s estimated"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from: %s", want, text)
		}
	}
}
