package wrapper

import (
	"os"
	"testing"
)

func TestOnlyThisJobsLightningCheckpointsArePruned(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("hpc_ckpt_1.ckpt", nil, 0o666); err != nil {
		t.Fatal(err)
	}
	scenario{func(j *fakeJob) {
		j.at(10, j.order)
		j.run("--framework lightning --no-adapter", trainer{lightning: true, requeues: true})
		j.place("v100")
		for range 2 {
			j.move("--framework lightning --no-adapter", trainer{lightning: true, requeues: true}, "v100")
		}
		j.equal("the working directory", []string{"hpc_ckpt_1.ckpt", "hpc_ckpt_20.ckpt", "hpc_ckpt_30.ckpt"}, list("."))
	}, `
		0s log: warning: Lightning may resume from hpc_ckpt_1.ckpt, which another job wrote; give each job its own directory
		0s report: running
		0s trainer starts from step 0 on v100, restart 0
		10s SIGUSR1 to trainer
		10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
		11s report: saving
		13s trainer has saved step 10
		13s log: stopped in 3.3 s
		13s SIGKILL to trainer
		13s report: saved
		13s scontrol requeue incomplete 7
		13s wrapper exits 143`}.check(t)
}
