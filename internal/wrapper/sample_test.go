package wrapper

import (
	"os"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

// Release 0.1.0 left this directory after three runs on a real Slurm, the second of which
// failed on a k80. The batch script was as below. Never edit the sample.
//
//	cd /
//	gavel-srun echo prepared
//	gavel-srun python3 -m train
func TestResumingFromRelease010(t *testing.T) {
	sample, err := os.OpenRoot("testdata/0.1.0/job")
	if err != nil {
		t.Fatal(err)
	}
	defer sample.Close()
	t.Chdir("/")
	scenario{func(j *fakeJob) {
		if err := os.CopyFS(j.path(""), sample.FS()); err != nil {
			j.t.Fatal(err)
		}
		j.slurm.job.restarts = 3
		j.place("p100")
		j.command = []string{"echo", "prepared"}
		j.run("", trainer{})

		j.command = []string{"python3", "-m", "train"}
		j.at(5, func() {
			j.equal("the stored state", jobdir.State{
				Command: "98297fa57d6e", Shape: "e659d4614af2", Submitted: time.Date(2026, 12, 27, 13, 9, 18, 0, time.UTC),
				Steps: 49, Furthest: 49, StartSeconds: 0.314477838, SaveSeconds: 0.000169057,
				FirstType: "v100", Proven: []string{"v100", "p100"}, Barred: []string{"k80"},
			}, j.stateOf("call-2"))
			j.equal("the report", jobrecord.Report{
				Job: jobID, Run: 3, Phase: jobrecord.Running, Movable: true, Batch: true, GraceSeconds: 120, Model: "cmd-" + jobspec.Digest(j.command...),
				GPUType: "p100", GPUs: 1, Steps: 49, Barred: []string{"k80"},
			}, j.report())
		})
		j.at(10, j.order)
		j.run("", iterator{})
		j.equal("checkpoints", []string{"ckpt-49", "ckpt-59"}, list(j.path("call-2/checkpoint")))
		j.equal("the call's directory", []string{"checkpoint", "run-3", "state.json"}, list(j.path("call-2")))
	}, `
		0s log: skipping echo: it finished in an earlier run of this job
		0s wrapper exits 0
		0s log: restart 3 on p100; checkpoints are in ROOT/7/call-2/checkpoint
		0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
		0s iterator starts from step 49 on p100, restart 3
		0s report: running
		10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
		11s report: saving
		13s iterator has saved step 59
		13s log: stopped in 3.0 s
		13s report: saved
		13s scontrol requeue incomplete 7
		13s wrapper exits 143`}.check(t)
}
