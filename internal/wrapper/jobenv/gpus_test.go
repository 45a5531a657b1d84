package jobenv

import (
	"strings"
	"testing"
)

func TestTypeFor(t *testing.T) {
	const gpus GPUs = "c1= k[1-2]=gpu:k80:2(IDX:0,2),gpu:P100:3(IDX:1,9-10) v1=nic:ib:1(IDX:0),gpu:k80:0(IDX:),gpu:v100:1(IDX:3) s1=shard:1g.10gb:1(1/2,0/2)"
	const bound = "SLURMD_NODENAME=k2 SLURM_GPUS_ON_NODE=5 "
	for env, want := range map[string]string{
		bound + "SLURM_STEP_GPUS=9 CUDA_VISIBLE_DEVICES=9":                                                     "P100",
		bound + "SLURM_STEP_GPUS=0 CUDA_VISIBLE_DEVICES=0 SLURM_TRES_BIND=gres/gpu:per_task:1 SLURM_LOCALID=1": "P100",
		bound + "SLURM_STEP_GPUS=0 CUDA_VISIBLE_DEVICES=0 SLURM_TRES_BIND=gres/gpu:per_task:1 SLURM_LOCALID=2": "k80",
		bound + "SLURM_STEP_GPUS=0 CUDA_VISIBLE_DEVICES=0 SLURM_TRES_BIND=gres/gpu:closest":                    "",

		"SLURMD_NODENAME=k2 SLURM_JOB_GPUS=0,1,2":                     "k80",
		"SLURMD_NODENAME=k2 SLURM_JOB_GPUS=0,1,2 SLURM_STEP_GPUS=1,2": "P100",
		"SLURMD_NODENAME=k1 SLURM_STEP_GPUS=10":                       "P100",
		"SLURMD_NODENAME=v1 SLURM_JOB_GPUS=0":                         "v100",
		"SLURMD_NODENAME=s1":                                          "1g.10gb",
		"SLURMD_NODENAME=c1":                                          "k80",
		"":                                                            "k80",
	} {
		if got := gpus.TypeFor(strings.Fields(env)); got != want {
			t.Errorf("%s: got %q, want %q", env, got, want)
		}
	}
	if uniform := GPUs("k1=gpu:k80:1(IDX:0) k2=gpu:k80:1(IDX:0),gpu:p100:0(IDX:)"); !gpus.Mixed() || uniform.Mixed() {
		t.Errorf("mixed: %v, and for one type %v", gpus.Mixed(), uniform.Mixed())
	}
}

func TestCount(t *testing.T) {
	for gpus, want := range map[GPUs]int{
		"c1= k[1-2]=gpu:k80:2(IDX:0,2),gpu:P100:3(IDX:1,9-10)":   10,
		"n1=nic:ib:1(IDX:0),gpu:2(IDX:0-1) n2=gpu:2080:1(IDX:3)": 3,
		"n1=gpu(CNT:4)":               4,
		"s1=shard:1g.10gb:1(1/2,0/2)": 0,
	} {
		if got := gpus.Count(); got != want {
			t.Errorf("%s: got %d, want %d", gpus, got, want)
		}
	}
}
