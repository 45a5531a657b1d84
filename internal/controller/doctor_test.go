package controller

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/config"
)

func TestTheDoctorComparesGPUTypesWithTheCluster(t *testing.T) {
	var got []string
	cfg := config.Config{GPUTypes: map[string]config.GPUType{"V100": {Memory: "32G"}, "k08": {Memory: "12G"}}}
	for _, finding := range checkGPUMemory(cfg, []string{"k80", "v100"}) {
		got = append(got, finding.Text)
	}
	want := []string{"the managed partitions have no k08", "no memory is given for k80, so no job with --min-gpu-memory is placed there"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
