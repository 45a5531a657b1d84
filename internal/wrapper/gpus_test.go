package wrapper

import "testing"

func TestFindingTheGPUs(t *testing.T) {
	playAll(t, map[string]scenario{
		"a run that was placed loads no nodes": {func(j *fakeJob) {
			j.run("--signal USR1", trainer{})
			j.equal("loads of all nodes", 0, j.slurm.nodeLoads)
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"any other tries once, and moves though they are private": {func(j *fakeJob) {
			j.slurm.job.adminComment, j.slurm.privateNodes = "", true
			j.at(10, j.pause)
			j.run("--signal USR1", trainer{})
			j.equal("loads of all nodes", 1, j.slurm.nodeLoads)
			j.equal("the type reported", "v100", j.report().GPUType)
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s report: running, paused
			10s SIGUSR1 to trainer
			10s log: the job is paused; waiting up to 2m0s for a checkpoint
			11s report: saving, paused
			13s trainer has saved step 10
			13s log: stopped in 3.1 s
			13s report: saved, paused
			13s scontrol requeuehold incomplete 7
			13s wrapper exits 143`},

		"each task is told its own type": {func(j *fakeJob) {
			j.slurm.job.moreGPUs = "gpu:k80:1(IDX:0)"
			j.runTasks("--signal USR1", trainer{steps: 6}, trainer{steps: 5})
		}, `
			0s report: running
			0s trainer 0 starts from step 0 on v100, restart 0
			0s trainer 1 starts from step 0 on k80, restart 0
			5s trainer 1 finishes
			5s wrapper 1 exits 0
			6s trainer 0 finishes
			6s report: exited
			6s wrapper 0 exits 0`},
	})
}
