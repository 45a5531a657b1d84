package wrapper

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
)

func TestOrders(t *testing.T) {
	playAll(t, map[string]scenario{
		"the program saves, is requeued, and resumes": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1", trainer{})
			j.equal("the last report", jobrecord.Report{
				Job: "7", Phase: jobrecord.Saved, Movable: true, GraceSeconds: 120, Model: "cmd-" + jobspec.Digest("train"),
				GPUType: "v100", GPUs: 1, Steps: 10, RunSteps: 8, RunSeconds: 8, StartSeconds: 1.355, SaveSeconds: 3.344,
				Ended: j.timeline.began.Unix() + 13,
			}, j.report())
			j.place("k80")
			j.run("--signal USR1", trainer{})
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
			13s wrapper exits 143
			0s log: restart 1 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on k80, restart 1
			90s trainer finishes
			90s report: exited
			90s wrapper exits 0`},

		"an order without SIGCONT is read within half a round": {func(j *fakeJob) {
			j.at(10, func() { j.orderUntil(3600) })
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			30s SIGUSR1 to trainer
			30s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			31s report: saving
			33s trainer has saved step 30
			33s log: stopped in 3.3 s
			33s report: saved
			33s scontrol requeue incomplete 7
			33s wrapper exits 143`},

		"an order that has lapsed stops nothing": {func(j *fakeJob) {
			j.at(10, func() { j.orderUntil(10); j.sendSIGCONT() })
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"an order lapses while the program has no handler": {func(j *fakeJob) {
			j.at(10, func() { j.orderUntil(20); j.sendSIGCONT() })
			j.run("--signal USR1", trainer{handlerAt: 25})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"an order is withdrawn before the iterator sees it": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(15, j.withdraw) // Its SIGCONT thaws the script before the wrapper has read why it came.
			j.run("", script{iterator{stepTime: 20 * time.Second}})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s iterator starts from step 0 on v100, restart 0
			0s report: running
			10s SIGSTOP to sh
			15s SIGSTOP to sh
			15s SIGCONT to sh
			100s iterator finishes
			100s sh runs its next line
			100s report: exited
			100s wrapper exits 0`},

		"a save that has begun is not withdrawn": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(11, j.withdraw)
			j.run("--signal USR1", trainer{})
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
			13s wrapper exits 143`},

		"a lease for another run orders nothing": {func(j *fakeJob) {
			j.editLease(func(lease *jobrecord.Lease) { lease.Run++ })
			j.at(10, j.order)
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"nor does one for another job": {func(j *fakeJob) {
			j.editLease(func(lease *jobrecord.Lease) { lease.Job = "7_1" })
			j.at(10, j.order)
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"nor one of another version": {func(j *fakeJob) {
			j.orderUntil(3600)
			j.slurm.job.adminComment = strings.Replace(j.slurm.job.adminComment, ":v1:", ":v2:", 1)
			j.at(10, j.sendSIGCONT)
			j.run("--signal USR1", trainer{})
		}, `
			0s log: warning: cannot read the controller's lease, so the job will not be moved: the Gavel record has version 2, and this release reads 1
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"a program with no way to save stays": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("", trainer{})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"so does a job that may not be requeued": {func(j *fakeJob) {
			j.slurm.job.noRequeue = true
			j.at(10, j.order)
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running, fixed (the job may not be requeued (--no-requeue))
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"and an interactive one": {func(j *fakeJob) {
			j.slurm.job.interactive = true
			j.at(10, j.order)
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running, fixed (only batch jobs can be requeued)
			0s trainer starts from step 0 on v100, restart 0
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},
	})
}

func TestStoppingPrograms(t *testing.T) {
	playAll(t, map[string]scenario{
		"the signal waits for its handler": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1", trainer{handlerAt: 20})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			20s SIGUSR1 to trainer
			20s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			21s report: saving
			24s trainer has saved step 21
			24s log: stopped in 3.8 s
			24s report: saved
			24s scontrol requeue incomplete 7
			24s wrapper exits 143`},

		"with no handler it runs on, and is asked ever more rarely": {func(j *fakeJob) {
			j.at(10, j.order) // asked until 20 s, from 30 s to 40 s, and from 60 s
			j.run("--signal USR1 --grace 10", trainer{handlerAt: 45})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			20s log: the scheduler wants the GPUs, but the program has no handler for SIGUSR1; it runs on
			20s report: running, fixed (the program has no handler for SIGUSR1)
			61s SIGUSR1 to trainer
			61s log: the scheduler wants the GPUs; waiting up to 10s for a checkpoint
			62s report: saving
			64s trainer has saved step 61
			64s log: stopped in 3.3 s
			64s report: saved
			64s scontrol requeue incomplete 7
			64s wrapper exits 143`},

		"one that ignores the signal is killed after the grace time": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1 --grace 10", trainer{ignores: true})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 10s for a checkpoint
			11s report: saving
			20s SIGKILL to trainer
			20s log: a checkpoint took more than the grace time of 10s, and the program was killed
			20s report: saved (a checkpoint took more than the grace time of 10s, and the program was killed)
			20s scontrol requeue incomplete 7
			20s wrapper exits 143`},

		"a save that outlasts the grace time is dropped": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "v100")
			j.at(10, j.order)
			j.run("--signal USR1 --grace 10", trainer{save: never})
			j.equal("checkpoints", []string{".tmp-trainer", "ckpt-10"}, j.checkpoints())
			j.place("v100")
			j.run("--signal USR1", trainer{})
			j.equal("checkpoints", []string{"ckpt-10"}, j.checkpoints())
		}, `
			0s log: restart 1 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on v100, restart 1
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 10s for a checkpoint
			11s report: saving
			20s SIGKILL to trainer
			20s log: a checkpoint took more than the grace time of 10s, and the program was killed
			20s report: saved (a checkpoint took more than the grace time of 10s, and the program was killed)
			20s scontrol requeue incomplete 7
			20s wrapper exits 143
			0s log: restart 2 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running (a checkpoint took more than the grace time of 10s, and the program was killed)
			0s trainer starts from step 10 on v100, restart 2
			1s log: this run went back to step 11 or before, from step 20; check that the program saves and resumes
			90s trainer finishes
			90s report: exited (a checkpoint took more than the grace time of 10s, and the program was killed)
			90s wrapper exits 0`},

		"a quick save is not reported": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1", trainer{save: 100 * time.Millisecond})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			10s trainer has saved step 10
			10s log: stopped in 0.4 s
			10s report: saved
			10s scontrol requeue incomplete 7
			10s wrapper exits 143`},

		"a failure after the signal is requeued too": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1", trainer{failAt: 10})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			10s trainer fails
			10s log: stopped in 0.3 s
			10s report: saved
			10s scontrol requeue incomplete 7
			10s wrapper exits 143`},

		"an end before the signal is the end": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1", trainer{steps: 15, handlerAt: never})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			15s trainer finishes
			15s report: exited
			15s wrapper exits 0`},

		"a failure before the signal is passed through": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1", trainer{failAt: 15, handlerAt: never})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			15s trainer fails
			15s report: exited
			15s wrapper exits 1`},

		"one that reaches --steps as it is signalled is done": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1 --steps 10", script{trainer{steps: 10}})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGSTOP to sh
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			10s trainer finishes
			10s SIGCONT to sh
			10s log: the scheduler wants the GPUs, but the program has done its steps, and is about to end; it runs on
			10s sh runs its next line
			10s report: running, fixed (the program has done its steps, and is about to end)
			10s report: exited
			10s wrapper exits 0`},

		"one that has reached --steps is left to end": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1 --steps 5", trainer{steps: 5, windUp: 20 * time.Second})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s log: the scheduler wants the GPUs, but the program has done its steps, and is about to end; it runs on
			10s report: running, fixed (the program has done its steps, and is about to end)
			25s trainer finishes
			25s report: exited
			25s wrapper exits 0`},

		"a script does not run its next line": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1", script{trainer{}})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGSTOP to sh
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.3 s
			13s SIGKILL to sh
			13s report: saved
			13s scontrol requeue incomplete 7
			13s wrapper exits 143`},

		"a restartable program gets SIGTERM": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--restartable", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGTERM to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			10s log: stopped in 0.0 s
			10s report: saved
			10s scontrol requeue incomplete 7
			10s wrapper exits 143`},

		"a program's own requeue counts as saved": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--framework submitit", trainer{signal: syscall.SIGUSR2, requeues: true})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR2 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.3 s
			13s SIGKILL to trainer
			13s report: saved
			13s scontrol requeue incomplete 7
			13s wrapper exits 143`},

		"an iterator gets no signal": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--signal USR1", script{iterator{}})
		}, `
			0s report: running
			0s iterator starts from step 0 on v100, restart 0
			10s SIGSTOP to sh
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s iterator has saved step 10
			13s log: stopped in 3.0 s
			13s SIGKILL to sh
			13s report: saved
			13s scontrol requeue incomplete 7
			13s wrapper exits 143`},

		"a script is frozen before its iterator can see the order": {func(j *fakeJob) {
			node := newFakeNode(j.timeline, script{iterator{}}, "")
			node.scan = 5 * time.Second // longer than a step and a save
			j.at(30, j.order)
			j.runOn(node, "--signal USR1")
		}, `
			5s report: running
			5s iterator starts from step 0 on v100, restart 0
			35s SIGSTOP to sh
			43s iterator has saved step 35
			45s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			50s log: stopped in 5.0 s
			60s SIGKILL to sh
			60s report: saved
			60s scontrol requeue incomplete 7
			60s wrapper exits 143`},

		"an iterator may call its save off": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("", script{iterator{saveFails: true}})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s iterator starts from step 0 on v100, restart 0
			0s report: running
			10s SIGSTOP to sh
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s iterator calls the save off
			13s SIGCONT to sh
			13s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			103s iterator finishes
			103s sh runs its next line
			103s report: exited
			103s wrapper exits 0`},

		"an iterator whose step outlasts the grace time runs on": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(40, j.withdraw)
			j.run("--grace 20", iterator{stepTime: 50 * time.Second})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s iterator starts from step 0 on v100, restart 0
			0s report: running
			15s report: saving
			30s log: the scheduler wants the GPUs, but the program came to no step's end within the grace time of 20s; it runs on
			30s report: running, fixed (the program came to no step's end within the grace time of 20s)
			70s report: running
			100s iterator finishes
			100s report: exited
			100s wrapper exits 0`},

		"an iterator may save unasked": {func(j *fakeJob) {
			j.run("", iterator{unasked: 10})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s iterator starts from step 0 on v100, restart 0
			0s report: running
			10s log: the program has begun to stop; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s iterator has saved step 10
			13s log: stopped in 2.8 s
			13s report: saved
			13s scontrol requeue incomplete 7
			13s wrapper exits 143`},

		"a stop that cannot be written is not made": {func(j *fakeJob) {
			j.at(9, func() { _ = os.Symlink("nowhere/stop", j.path("call-1/run-0/control/stop")) })
			j.at(10, j.order)
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s log: warning: open ROOT/7/call-1/run-0/control/stop: no such file or directory
			10s log: the scheduler wants the GPUs, but its directory cannot be written, so a checkpoint might not be either; it runs on
			10s report: running, fixed (its directory cannot be written, so a checkpoint might not be either)
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"two calls at once keep the job in place": {func(j *fakeJob) {
			j.at(9, func() { _ = os.MkdirAll(j.path("call-2/run-0"), 0o777) })
			j.at(10, j.order)
			j.at(50, func() { _ = os.WriteFile(j.path("call-2/run-0/closed"), nil, 0o666) })
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			40s report: running, fixed (several calls of gavel-srun are running at once)
			50s SIGUSR1 to trainer
			50s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			51s report: saving
			53s trainer has saved step 50
			53s log: stopped in 3.3 s
			53s report: saved
			53s scontrol requeue incomplete 7
			53s wrapper exits 143`},
	})
}

func TestSeveralTasks(t *testing.T) {
	playAll(t, map[string]scenario{
		"the requeue waits for the slowest": {func(j *fakeJob) {
			j.at(10, j.order)
			j.runTasks("--signal USR1", trainer{}, trainer{save: 8 * time.Second, status: 1, silent: true})
		}, `
			0s report: running
			0s trainer 0 starts from step 0 on v100, restart 0
			0s trainer 1 starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer 0
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			10s SIGUSR1 to trainer 1
			11s report: saving
			13s trainer 0 has saved step 10
			18s trainer 1 has saved step 10
			18s wrapper 1 exits 0
			18s log: stopped in 8.4 s
			18s report: saved
			18s scontrol requeue incomplete 7
			18s wrapper 0 exits 143`},

		"a call is not finished if any task failed": {func(j *fakeJob) {
			j.runTasks("--signal USR1", trainer{steps: 5}, trainer{failAt: 8, silent: true})
			j.equal("finished", false, j.state().Finished)
		}, `
			0s report: running
			0s trainer 0 starts from step 0 on v100, restart 0
			0s trainer 1 starts from step 0 on v100, restart 0
			5s trainer 0 finishes
			8s trainer 1 fails
			8s wrapper 1 exits 1
			8s report: exited
			8s wrapper 0 exits 0`},

		"they cannot resume in place": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(11, j.set(func(s *fakeSlurm) { s.job.noRequeue = true }))
			j.runTasks("--signal USR1", trainer{}, trainer{silent: true})
		}, `
			0s report: running
			0s trainer 0 starts from step 0 on v100, restart 0
			0s trainer 1 starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer 0
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			10s SIGUSR1 to trainer 1
			11s report: saving
			13s trainer 0 has saved step 10
			13s trainer 1 has saved step 10
			13s wrapper 1 exits 0
			13s log: stopped in 3.4 s
			13s log: the job cannot be requeued; its checkpoints are in ROOT/7/call-1/checkpoint
			13s wrapper 0 exits 125`},
	})
}
