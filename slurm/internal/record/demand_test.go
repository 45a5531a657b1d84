package record

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

func TestDefaultsByTheGPU(t *testing.T) {
	settings := rest.Settings{"SelectTypeParameters": "CR_CORE_MEMORY", "JobDefaults": "DefCpuPerGPU=3"}
	asked := jobrecord.Request{PerJob: "gres/gpu:2", CPUs: 1}
	d, _ := decodeDemand(&rest.Job{}, asked, settings, "DefMemPerGPU=500")
	if diff := cmp.Diff(cluster.Request{GPUs: 2, MinNodes: 1, MaxNodes: 1, CPUsPerGPU: 3, CPUsPerNode: 2, MemoryMBPerGPU: 500}, d.Request(1, 4)); diff != "" {
		t.Errorf("on cores of four threads (-want +got):\n%s", diff)
	}
	if d, _ := decodeDemand(&rest.Job{}, asked, settings, ""); !d.Exclusive {
		t.Error("a job that gets all of a node's memory is to share the node")
	}
}
