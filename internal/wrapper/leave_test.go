package wrapper

import (
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

func TestPause(t *testing.T) {
	playAll(t, map[string]scenario{
		"a paused job saves, and is held until it is resumed": {func(j *fakeJob) {
			j.at(10, j.pause)
			j.run("--signal USR1", trainer{})
			j.resume()
			j.place("v100")
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s report: running, paused
			10s SIGUSR1 to trainer
			10s log: the job is paused; waiting up to 2m0s for a checkpoint
			11s report: saving, paused
			13s trainer has saved step 10
			13s log: stopped in 3.0 s
			13s report: saved, paused
			13s scontrol requeuehold incomplete 7
			13s wrapper exits 143
			13s report: saved
			13s scontrol release 7
			0s log: restart 1 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on v100, restart 1
			90s trainer finishes
			90s report: exited
			90s wrapper exits 0`},

		"one that starts all the same is held again": {func(j *fakeJob) {
			j.at(10, j.pause)
			j.run("--signal USR1", trainer{})
			j.place("v100")
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s report: running, paused
			10s SIGUSR1 to trainer
			10s log: the job is paused; waiting up to 2m0s for a checkpoint
			11s report: saving, paused
			13s trainer has saved step 10
			13s log: stopped in 3.0 s
			13s report: saved, paused
			13s scontrol requeuehold incomplete 7
			13s wrapper exits 143
			0s log: restart 1 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s log: the job is paused; gavel-srun --resume 7 lets it run
			0s report: saved, paused
			0s scontrol requeuehold incomplete 7
			0s wrapper exits 143`},

		"one that is resumed during its save is not held": {func(j *fakeJob) {
			j.at(10, j.pause)
			j.at(12, j.resume)
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s report: running, paused
			10s SIGUSR1 to trainer
			10s log: the job is paused; waiting up to 2m0s for a checkpoint
			11s report: saving, paused
			12s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.0 s
			13s report: saved
			13s scontrol requeue incomplete 7
			13s wrapper exits 143`},

		"one that cannot save is not paused": {func(j *fakeJob) {
			j.at(10, j.pause)
			j.run("", trainer{})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s trainer starts from step 0 on v100, restart 0
			10s --pause fails: job 7: a pause would lose its work: no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},
	})
}

func TestTimeLimit(t *testing.T) {
	playAll(t, map[string]scenario{
		"the program saves ahead of it, and is not requeued": {func(j *fakeJob) {
			j.slurm.job.limit = 80 * time.Second
			j.at(70, j.endAs("TIMEOUT"))
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			60s SIGUSR1 to trainer
			60s log: the time limit is near; waiting up to 2m0s for a checkpoint
			61s report: saving
			63s trainer has saved step 60
			63s log: stopped in 3.3 s
			63s log: the time limit is near; to go on in a new job, give it --checkpoint-dir ROOT/7/call-1/checkpoint
			63s report: exited (saved ahead of the time limit)
			63s scontrol update JobId=7 TimeLimit=1
			70s wrapper exits 143`},

		"one that was cut for a reservation ends in a requeue, even with no controller": {func(j *fakeJob) {
			j.slurm.job.limit = 4 * time.Minute
			j.editLease(func(lease *jobrecord.Lease) {
				lease.Asked, lease.Pinned = &jobrecord.Request{TimeLimit: 60}, &jobrecord.Request{TimeLimit: 4}
			})
			j.run("--signal USR1 --grace 200s", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			40s SIGUSR1 to trainer
			40s log: its nodes are about to be reserved; waiting up to 3m20s for a checkpoint
			41s report: saving
			43s trainer has saved step 40
			43s log: stopped in 3.3 s
			43s report: saved
			43s scontrol requeue incomplete 7
			43s wrapper exits 143`},

		"the wrapper leaves if Slurm does not end the job": {func(j *fakeJob) {
			j.slurm.job.limit = 80 * time.Second
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			60s SIGUSR1 to trainer
			60s log: the time limit is near; waiting up to 2m0s for a checkpoint
			61s report: saving
			63s trainer has saved step 60
			63s log: stopped in 3.3 s
			63s log: the time limit is near; to go on in a new job, give it --checkpoint-dir ROOT/7/call-1/checkpoint
			63s report: exited (saved ahead of the time limit)
			63s scontrol update JobId=7 TimeLimit=1
			200s wrapper exits 124`},

		"an interactive job is left its last minutes": {func(j *fakeJob) {
			j.slurm.job.limit = 80 * time.Second
			j.slurm.job.interactive = true
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running, fixed (only batch jobs can be requeued)
			0s trainer starts from step 0 on v100, restart 0
			60s SIGUSR1 to trainer
			60s log: the time limit is near; waiting up to 2m0s for a checkpoint
			61s report: saving
			63s trainer has saved step 60
			63s log: stopped in 3.3 s
			63s log: the time limit is near; to go on in a new job, give it --checkpoint-dir ROOT/7/call-1/checkpoint
			63s report: exited (saved ahead of the time limit)
			63s wrapper exits 124`},

		"a limit that has just been raised stops nothing": {func(j *fakeJob) {
			j.slurm.job.limit = 100 * time.Second
			j.at(70, j.set(func(s *fakeSlurm) { s.job.limit = time.Hour }))
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"a program with no handler is asked once": {func(j *fakeJob) {
			j.slurm.job.limit = 80 * time.Second
			j.at(99, j.endAs("TIMEOUT")) // late, as under OverTimeLimit
			j.run("--signal USR1 --grace 5", trainer{handlerAt: 85})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			80s log: the time limit is near, but the program has no handler for SIGUSR1; it runs on
			80s report: running, fixed (the program has no handler for SIGUSR1)
			99s wrapper exits 143`},

		"a restartable program runs until it": {func(j *fakeJob) {
			j.slurm.job.limit = 80 * time.Second
			j.at(80, j.endAs("TIMEOUT"))
			j.run("--restartable", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			80s wrapper exits 143`},
	})
}

func TestEndedFromOutside(t *testing.T) {
	playAll(t, map[string]scenario{
		"a cancel is not passed on a second time": {func(j *fakeJob) {
			j.at(10, j.endAs("CANCELLED"))
			j.run("--signal TERM", trainer{signal: syscall.SIGTERM})
			j.equal("finished", false, j.state().Finished)
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			13s trainer has saved step 10
			13s wrapper exits 0`},

		"a cancel before the signal is final": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(12, j.endAs("CANCELLED"))
			j.run("--signal USR1", trainer{handlerAt: never})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			12s wrapper exits 143`},

		"a cancel during a save is final, and no success": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(12, j.endAs("CANCELLED"))
			j.run("--signal TERM", trainer{signal: syscall.SIGTERM})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGTERM to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s trainer has saved step 10
			13s wrapper exits 143`},

		"a cancel while Slurm is awaited starts nothing": {func(j *fakeJob) {
			j.slurm.fault = errAway
			j.at(5, j.endAs("CANCELLED"))
			j.run("--signal USR1", trainer{})
		}, `
			0s log: warning: scontrol: slurm_load_jobs error: Unable to contact slurm controller (connect failure)
			5s wrapper exits 143`},

		"a pre-empted program resumes, though it exited 0": {func(j *fakeJob) {
			j.at(10, j.preempt)
			j.run("--signal TERM", trainer{signal: syscall.SIGTERM})
			j.place("k80")
			j.run("--signal TERM", trainer{signal: syscall.SIGTERM})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			13s trainer has saved step 10
			13s wrapper exits 0
			0s log: restart 1 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on k80, restart 1
			90s trainer finishes
			90s report: exited
			90s wrapper exits 0`},

		"a requeue whose SIGTERM is late is not the program's end": {func(j *fakeJob) {
			j.at(5, j.set(func(s *fakeSlurm) { s.job.restarts++ }))
			j.at(15, j.endAs("PENDING"))
			j.run("--signal USR1", trainer{steps: 10})
			j.equal("finished", false, j.state().Finished)
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s trainer finishes
			15s wrapper exits 143`},

		"a requeue during the save is not made twice": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(12, j.set(func(s *fakeSlurm) { s.job.restarts++ }))
			j.at(15, j.endAs("PENDING"))
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.3 s
			15s wrapper exits 143`},

		"a batch script that traps SIGTERM is frozen, and outlasted": {func(j *fakeJob) {
			node := newFakeNode(j.timeline, trainer{}, "")
			node.addBatchShell()
			j.at(10, j.order)
			j.at(43, node.orphan)
			j.runOn(node, "--signal USR1", "SLURM_TASK_PID="+strconv.Itoa(parentPID))
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.3 s
			13s report: saved
			13s scontrol requeue incomplete 7
			13s SIGSTOP to the batch shell
			43s wrapper exits 143`},

		"one that is free to run its trap is only outlasted": {func(j *fakeJob) {
			node := newFakeNode(j.timeline, trainer{}, "")
			node.addBatchShell()
			node.background = true
			j.at(10, j.order)
			j.at(43, node.orphan)
			j.runOn(node, "--signal USR1", "SLURM_TASK_PID="+strconv.Itoa(parentPID))
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.3 s
			13s report: saved
			13s scontrol requeue incomplete 7
			43s wrapper exits 143`},

		"a SIGTERM for the wrapper alone is passed on": {func(j *fakeJob) {
			j.at(10, j.signalWrapper(syscall.SIGTERM))
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGTERM to trainer
			10s wrapper exits 143`},

		"a SIGUSR1 is passed to the trainer, and not its shell": {func(j *fakeJob) {
			j.at(10, j.signalWrapper(syscall.SIGUSR1))
			j.run("", script{trainer{}})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			14s trainer has saved step 11
			14s sh runs its next line
			14s report: exited
			14s wrapper exits 0`},
	})
}
