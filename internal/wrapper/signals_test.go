package wrapper

import (
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

func (j *fakeJob) signalAsSlurm(signal syscall.Signal) func() {
	return j.set(func(s *fakeSlurm) { s.signal(signal) })
}

// belowShell returns a node whose wrapper has a script above it, and the variable that says so.
func (j *fakeJob) belowShell(program fakeProgram, suffix string, caught ...syscall.Signal) (*fakeNode, string) {
	node := newFakeNode(j.timeline, program, suffix)
	node.addBatchShell()
	shell := &node.processes[parentPID].entry
	shell.Caught = 0
	for _, signal := range caught {
		shell.Caught |= 1 << (signal - 1)
	}
	return node, "SLURM_TASK_PID=" + strconv.Itoa(parentPID)
}

// The timeline has the signals that the wrapper sends, and not Slurm's.
func TestEachSignalArrivesOnce(t *testing.T) {
	playAll(t, map[string]scenario{
		"under cgroups, a cancel is passed on": {func(j *fakeJob) {
			j.cgroups = true
			j.at(10, j.endAs("CANCELLED"))
			j.run("--signal TERM", trainer{signal: syscall.SIGTERM})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGTERM to trainer
			14s trainer has saved step 11
			14s wrapper exits 0`},

		"it ends a script, whose trainer is waited for": {func(j *fakeJob) {
			j.cgroups = true
			j.at(10, j.endAs("CANCELLED"))
			j.run("--signal TERM", script{trainer{signal: syscall.SIGTERM}})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGTERM to sh
			10s SIGTERM to trainer
			14s trainer has saved step 11
			14s wrapper exits 143`},

		"it ends a script that was frozen for a save": {func(j *fakeJob) {
			j.cgroups = true
			j.at(10, j.order)
			j.at(12, j.endAs("CANCELLED"))
			j.run("--signal USR1", script{trainer{save: never}})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGSTOP to sh
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			12s SIGTERM to sh
			12s SIGTERM to trainer
			12s wrapper exits 143`},

		"under cgroups, a task gets the signal of --signal": {func(j *fakeJob) {
			j.cgroups = true
			j.at(10, j.signalAsSlurm(syscall.SIGALRM))
			j.runTasks("--restartable", trainer{signal: syscall.SIGALRM})
		}, `
			0s report: running
			0s trainer 0 starts from step 0 on v100, restart 0
			10s SIGALRM to trainer 0
			14s trainer 0 has saved step 11
			14s report: exited
			14s wrapper 0 exits 0`},

		"a SIGTERM that all have had is not repeated, though no SIGCONT came first": {func(j *fakeJob) {
			j.at(10, j.signalAsSlurm(syscall.SIGTERM))
			j.run("--signal TERM", trainer{signal: syscall.SIGTERM})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			13s trainer has saved step 10
			13s wrapper exits 0`},

		"one for the batch script alone is passed on, though a SIGCONT came first": {func(j *fakeJob) {
			j.at(10, func() { j.sendSIGCONT(); j.signalWrapper(syscall.SIGTERM)() })
			j.run("--signal TERM", trainer{signal: syscall.SIGTERM})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGTERM to trainer
			14s trainer has saved step 11
			14s wrapper exits 0`},
	})
}

func TestBelowAScript(t *testing.T) {
	orderAt := func(j *fakeJob, second int) {
		j.editLease(func(lease *jobrecord.Lease) { lease.RoundSeconds = 360 })
		j.at(second, func() { j.orderUntil(second + 30); j.sendSIGCONT() })
	}
	const stop = `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			20s SIGUSR1 to trainer
			20s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			21s report: saving
			23s trainer has saved step 20
			23s log: stopped in 3.3 s
			23s report: saved
			23s scontrol requeue incomplete 7`
	playAll(t, map[string]scenario{
		"in a step under cgroups, an order is found without SIGCONT": {func(j *fakeJob) {
			j.cgroups = true
			orderAt(j, 12)
			node, task := j.belowShell(trainer{}, "")
			j.runOn(node, "--signal USR1", task, "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=1")
		}, stop + `
			23s wrapper exits 143`},

		"so it is outside the batch script's process group": {func(j *fakeJob) {
			j.cgroups = true
			orderAt(j, 12)
			node, task := j.belowShell(trainer{}, "")
			node.ownGroup = true
			j.runOn(node, "--signal USR1", task)
		}, stop + `
			23s wrapper exits 143`},

		"a program that cannot be moved is not polled for": {func(j *fakeJob) {
			j.cgroups = true
			orderAt(j, 12)
			node, task := j.belowShell(trainer{}, "")
			j.quietly(func() { j.runOn(node, "", task, "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=1") })
			j.timeline.add("%d reads", j.slurm.reads)
		}, `
			100s 2 reads`},

		"a script with a trap is frozen, though the wrapper gets no SIGTERM": {func(j *fakeJob) {
			j.cgroups = true
			orderAt(j, 12)
			node, task := j.belowShell(trainer{}, "", syscall.SIGTERM)
			j.at(53, node.orphan)
			j.runOn(node, "--signal USR1", task, "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=1")
		}, stop + `
			23s SIGSTOP to the batch shell
			53s wrapper exits 143`},

		"a task that has saved does not return to its script": {func(j *fakeJob) {
			j.cgroups = true
			orderAt(j, 12)
			var tasks sync.WaitGroup
			for rank, save := range []time.Duration{8 * time.Second, 3 * time.Second} {
				node, task := j.belowShell(trainer{save: save, silent: rank > 0}, " "+strconv.Itoa(rank))
				tasks.Go(func() {
					j.runOn(node, "--signal USR1", task, "SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID="+strconv.Itoa(rank))
				})
				time.Sleep(53 * time.Millisecond)
			}
			tasks.Wait()
		}, `
			0s report: running
			0s trainer 0 starts from step 0 on v100, restart 0
			0s trainer 1 starts from step 0 on v100, restart 0
			20s SIGUSR1 to trainer 0
			20s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			20s SIGUSR1 to trainer 1
			21s report: saving
			23s trainer 1 has saved step 20
			28s trainer 0 has saved step 20
			28s log: stopped in 8.3 s
			28s report: saved
			28s scontrol requeue incomplete 7
			28s wrapper 0 exits 143
			28s wrapper 1 exits 143`},

		"a script that is running its trap on EXIT is not frozen": {func(j *fakeJob) {
			j.at(20, j.order)
			node, task := j.belowShell(trainer{}, "", syscall.SIGTERM, syscall.SIGVTALRM)
			j.at(25, node.orphan)
			j.runOn(node, "--signal USR1", task)
		}, stop + `
			25s wrapper exits 143`},
	})
}
