package jobenv

import (
	"slices"
	"strings"
	"testing"
)

func TestResized(t *testing.T) {
	for _, c := range []struct {
		env         string
		gpus, tasks int
		want        string
	}{
		{"SLURM_GPUS=v100:2 SLURM_JOB_NUM_NODES=1", 4, 1, "SLURM_GPUS=v100:4"},
		{"SLURM_GPUS_PER_NODE=4 SLURM_NTASKS=1 SLURM_JOB_NUM_NODES=2", 4, 2, "SLURM_GPUS_PER_NODE=2 SLURM_NTASKS=2"},
		{
			"SLURM_NTASKS=2 SLURM_NPROCS=2 SLURM_NTASKS_PER_NODE=1 SLURM_TASKS_PER_NODE=1(x2) SLURM_TRES_PER_TASK=cpu=2,gres/gpu=1 SLURM_JOB_NUM_NODES=2", 8, 8,
			"SLURM_NPROCS=8 SLURM_NTASKS=8 SLURM_NTASKS_PER_NODE=4 SLURM_TASKS_PER_NODE=4(x2)",
		},
		{
			"SLURM_NTASKS=1 SLURM_TRES_PER_TASK=gres/gpu:2080=2,cpu=2 SLURM_TRES_BIND=gres/gpu:per_task:2", 1, 1,
			"SLURM_TRES_BIND=gres/gpu:per_task:1 SLURM_TRES_PER_TASK=gres/gpu:2080=1,cpu=2",
		},
		{"SLURM_NTASKS=2 SLURM_TRES_BIND=gres/gpu:map_gpu:0,1", 4, 2, ""},
		{"SLURM_GPUS=3 SLURM_JOB_NUM_NODES=2", 3, 2, ""},
	} {
		got := Env(strings.Fields(c.env)).Resized(c.gpus, c.tasks)
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s at %d GPUs: got %q, want %q", c.env, c.gpus, got, c.want)
		}
	}
}
