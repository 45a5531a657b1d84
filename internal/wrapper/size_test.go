package wrapper

import (
	"fmt"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

const resizable = "--signal USR1 --sizes 1,2,4"

// resize gives the present run a size. The job has asked for two GPUs.
func (j *fakeJob) resize(size int) {
	j.slurm.edit(func(s *fakeSlurm) { s.job.size = size })
	if size != 2 {
		j.editLease(func(lease *jobrecord.Lease) { lease.GPUs, lease.AskedGPUs = size, 2 })
	}
}

// runAt is a run at a size, after which the job is placed again.
func (j *fakeJob) runAt(size int, options string, program fakeProgram) {
	j.resize(size)
	j.move(options, program, "v100")
}

func (j *fakeJob) reportsSizes(gpus int, sizes ...int) {
	j.t.Helper()
	j.equal("the reported size and sizes", []any{gpus, sizes}, []any{j.report().GPUs, j.report().Sizes})
}

// picky is a trainer that says at which sizes it can run, as GavelIterator does.
type picky struct {
	trainer
	sizes string
}

func (c picky) run(p *fakeProcess) int {
	p.work(100 * time.Millisecond)
	p.say("has %s of %s GPUs", p.env.Get(jobenv.Size), p.env.Get(jobenv.AskedSize))
	if c.sizes != "" {
		p.work(500 * time.Millisecond)
		p.write(p.control().Path(control.Sizes), c.sizes+"\nits state is sharded")
		p.work(2 * time.Second)
	}
	return c.trainer.run(p)
}

func TestSizes(t *testing.T) {
	playAll(t, map[string]scenario{
		"a command that counts its ranks is the same call at another size": {func(j *fakeJob) {
			j.command = []string{"train", "--nproc-per-node", "1", "trainer.devices=1"}
			j.runAt(1, resizable, trainer{})
			j.reportsSizes(1, 1, 2, 4)
			model := j.report().Model
			j.command = []string{"train", "--nproc-per-node", "4", "trainer.devices=4"}
			j.resize(4)
			j.run(resizable, picky{trainer: trainer{steps: 12}})
			j.reportsSizes(4, 1, 2, 4)
			j.equal("the model", model, j.report().Model)
		}, `
			0s log: restart 1 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s log: the command differs from the last run's in an address or the like, and is taken to be the same work; --name would say so for certain
			0s report: running
			0s trainer has 4 of 2 GPUs
			0s trainer starts from step 10 on v100, restart 1
			2s trainer finishes
			2s report: exited
			2s wrapper exits 0`},

		"one that differs in more goes back to its first size": {func(j *fakeJob) {
			for _, size := range []int{2, 4, 2} {
				j.command = []string{"train", fmt.Sprint("--batch=", 64/size)}
				if j.resize(size); size == 4 {
					j.run(resizable, trainer{})
					j.reportsSizes(2, 2)
					j.place("v100")
				} else {
					j.move(resizable, trainer{}, "v100")
				}
			}
			j.reportsSizes(2, 2)
			j.equal("checkpoints", []string{"ckpt-10", "ckpt-20"}, j.checkpoints())
		}, `
			0s log: its sizes are cut to 2: this call differs in its arguments or its working directory from call-1, which is unfinished; --name would let it change with the size
			0s log: started on 4 GPUs, and needs 2: this call differs in its arguments or its working directory from call-1, which is unfinished; --name would let it change with the size
			0s report: saved (started on 4 GPUs, and needs 2: this call differs in its arguments or its working directory from call-1, which is unfinished; --name would let it change with the size)
			0s scontrol requeue incomplete 7
			0s wrapper exits 143`},

		"a program that cannot run at its first size goes to the one asked for": {func(j *fakeJob) {
			j.resize(4)
			j.run(resizable, picky{sizes: "2"})
			j.reportsSizes(2, 2)
			j.place("v100")
			j.resize(2)
			j.run(resizable, picky{trainer{steps: 2}, "2"})
		}, `
			0s report: running
			0s trainer has 4 of 2 GPUs
			0s log: its sizes are cut to 2: its state is sharded
			0s SIGKILL to trainer
			0s log: started on 4 GPUs, and needs 2: its state is sharded
			0s report: saved (started on 4 GPUs, and needs 2: its state is sharded)
			0s scontrol requeue incomplete 7
			0s wrapper exits 143
			0s log: restart 1 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running (started on 4 GPUs, and needs 2: its state is sharded)
			0s trainer has 2 of 2 GPUs
			2s trainer starts from step 0 on v100, restart 1
			4s trainer finishes
			4s report: exited (started on 4 GPUs, and needs 2: its state is sharded)
			4s wrapper exits 0`},

		"a job that keeps starting at a size that its checkpoint cannot have is held": {func(j *fakeJob) {
			j.runAt(4, resizable, picky{sizes: "4"})
			for range maxWrongTypeStarts {
				j.resize(2)
				j.quietly(func() { j.run(resizable, trainer{}) })
				j.place("v100")
			}
			j.run(resizable, trainer{})
			j.reportsSizes(4, 4)
			j.equal("checkpoints", 1, len(j.checkpoints()))
		}, `
			0s log: restart 4 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s log: started on 2 GPUs, and needs 4: its state is sharded
			0s log: unless Gavel gives it that size, submit it again with 4 GPUs and --checkpoint-dir ROOT/7/call-1/checkpoint
			0s report: saved (started on 2 GPUs, and needs 4: its state is sharded)
			0s scontrol requeuehold incomplete 7
			0s wrapper exits 143`},

		"a size at which it fails is barred": {func(j *fakeJob) {
			j.runAt(2, resizable, trainer{})
			j.resize(1)
			j.run(resizable, trainer{failAt: 14})
			j.reportsSizes(2, 2, 4)
			j.equal("the steps measured", 0.0, j.report().RunSteps)
		}, `
			0s log: restart 1 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on v100, restart 1
			4s trainer fails
			4s log: it failed with status 1 on 1 GPU, so that size is barred
			4s report: saved (it failed with status 1 on 1 GPU, so that size is barred)
			4s scontrol requeue incomplete 7
			4s wrapper exits 143`},

		"a program that fails at any size fails at the one asked for": {func(j *fakeJob) {
			j.resize(4)
			j.run(resizable, trainer{failAt: 1})
			j.reportsSizes(2, 2)
			j.place("v100")
			j.resize(2)
			j.run(resizable, trainer{failAt: 1})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			1s trainer fails
			1s log: it failed with status 1 on 4 GPUs, so that size is barred
			1s report: saved (it failed with status 1 on 4 GPUs, so that size is barred)
			1s scontrol requeue incomplete 7
			1s wrapper exits 143
			0s log: restart 1 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running (it failed with status 1 on 4 GPUs, so that size is barred)
			0s trainer starts from step 0 on v100, restart 1
			1s trainer fails
			1s report: exited (it failed with status 1 on 4 GPUs, so that size is barred)
			1s wrapper exits 1`},

		"a call with no sizes gets the size asked for": {func(j *fakeJob) {
			j.resize(4)
			j.run("--signal USR1", trainer{})
			j.reportsSizes(2, 2)
		}, `
			0s log: started on 4 GPUs, and needs 2: this call has no --sizes
			0s report: saved (started on 4 GPUs, and needs 2: this call has no --sizes)
			0s scontrol requeue incomplete 7
			0s wrapper exits 143`},

		"the job's own size must be listed": {func(j *fakeJob) {
			j.resize(2)
			j.run("--signal USR1 --sizes 1,4", trainer{steps: 2})
			j.reportsSizes(2, 2)
		}, `
			0s log: its sizes are cut to 2: --sizes 1,4 lacks 2, the number of GPUs that the job asks for
			0s report: running (its sizes are cut to 2: --sizes 1,4 lacks 2, the number of GPUs that the job asks for)
			0s trainer starts from step 0 on v100, restart 0
			2s trainer finishes
			2s report: exited (its sizes are cut to 2: --sizes 1,4 lacks 2, the number of GPUs that the job asks for)
			2s wrapper exits 0`},

		"an outer srun rules them out": {func(j *fakeJob) {
			j.resize(2)
			j.runTasks(resizable, trainer{steps: 2})
			j.reportsSizes(2, 2)
		}, `
			0s log: its sizes are cut to 2: the srun in front of gavel-srun would not follow the size; leave it out, since gavel-srun starts the tasks itself
			0s report: running (its sizes are cut to 2: the srun in front of gavel-srun would not follow the size; leave it out, since gavel-srun starts the tasks itself)
			0s trainer 0 starts from step 0 on v100, restart 0
			2s trainer 0 finishes
			2s report: exited (its sizes are cut to 2: the srun in front of gavel-srun would not follow the size; leave it out, since gavel-srun starts the tasks itself)
			2s wrapper 0 exits 0`},
	})
}
