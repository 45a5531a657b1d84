package wrapper

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

func TestSlurmInTrouble(t *testing.T) {
	playAll(t, map[string]scenario{
		"away at the start, the program starts all the same": {func(j *fakeJob) {
			j.slurm.fault = errAway
			j.at(40, j.failWith(nil))
			j.run("--signal USR1", trainer{})
		}, `
			0s log: warning: scontrol: slurm_load_jobs error: Unable to contact slurm controller (connect failure)
			22s trainer starts from step 0 on , restart 0
			44s report: running
			122s trainer finishes
			122s report: exited
			122s wrapper exits 0`},

		"away meanwhile, the order is read when it is back": {func(j *fakeJob) {
			j.at(5, j.failWith(errAway))
			j.at(10, j.order)
			j.at(50, j.failWith(nil))
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s log: warning: scontrol: slurm_load_jobs error: Unable to contact slurm controller (connect failure)
			70s SIGUSR1 to trainer
			70s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			71s report: saving
			73s trainer has saved step 70
			73s log: stopped in 3.3 s
			73s report: saved
			73s scontrol requeue incomplete 7
			73s wrapper exits 143`},

		"away after the save, the requeue waits for it": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(12, j.failWith(errAway))
			j.at(600, j.failWith(nil))
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.3 s
			13s log: warning: scontrol: slurm_load_jobs error: Unable to contact slurm controller (connect failure)
			601s report: saved
			601s scontrol requeue incomplete 7
			601s wrapper exits 143`},

		"away at the end, the status is passed through": {func(j *fakeJob) {
			j.at(90, j.failWith(errAway))
			j.run("--signal USR1 --steps 100", trainer{})
			j.equal("finished", true, j.state().Finished)
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			90s log: warning: scontrol: slurm_load_jobs error: Unable to contact slurm controller (connect failure)
			100s trainer finishes
			122s wrapper exits 0`},

		"a request that hangs is given up": {func(j *fakeJob) {
			j.at(5, j.set(func(s *fakeSlurm) { s.latency = never }))
			j.at(10, j.order)
			j.at(50, j.set(func(s *fakeSlurm) { s.latency = time.Millisecond }))
			j.run("--signal USR1", trainer{steps: 200})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			100s log: warning: scontrol: signal: killed
			130s SIGUSR1 to trainer
			130s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			131s report: saving
			133s trainer has saved step 130
			133s log: stopped in 3.4 s
			133s report: saved
			133s scontrol requeue incomplete 7
			133s wrapper exits 143`},

		"slow requests are no part of the save, or of its grace time": {func(j *fakeJob) {
			j.at(5, j.set(func(s *fakeSlurm) { s.latency = 15 * time.Second }))
			j.at(10, j.order)
			j.run("--signal USR1 --grace 10", trainer{})
			j.equal("the seconds of the save", 3.0, math.Round(j.report().SaveSeconds))
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			25s SIGUSR1 to trainer
			25s log: the scheduler wants the GPUs; waiting up to 10s for a checkpoint
			28s trainer has saved step 25
			56s report: saving
			56s log: stopped in 3.4 s
			86s report: saved
			101s scontrol requeue incomplete 7
			101s wrapper exits 143`},

		"slow requests do not hide a handler": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(11, j.set(func(s *fakeSlurm) { s.latency = 15 * time.Second }))
			j.at(12, j.sendSIGCONT)
			j.at(13, j.set(func(s *fakeSlurm) { s.latency = time.Millisecond }))
			j.run("--signal USR1 --grace 10", trainer{handlerAt: 15})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			27s SIGUSR1 to trainer
			27s log: the scheduler wants the GPUs; waiting up to 10s for a checkpoint
			28s report: saving
			31s trainer has saved step 28
			31s log: stopped in 3.5 s
			31s report: saved
			31s scontrol requeue incomplete 7
			31s wrapper exits 143`},

		"a requeue that fails is repeated": {func(j *fakeJob) {
			j.slurm.refusals = 2
			j.at(10, j.order)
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
			13s log: warning: scontrol: Requested operation is presently disabled for job 7
			13s scontrol requeue incomplete 7
			13s log: warning: scontrol: Requested operation is presently disabled for job 7
			13s scontrol requeue incomplete 7
			13s wrapper exits 143`},

		"so is one that has no effect": {func(j *fakeJob) {
			j.slurm.noOps = 1
			j.at(10, j.order)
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
			38s scontrol requeue incomplete 7
			38s wrapper exits 143`},

		"a job that may no longer be requeued resumes in place": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(11, j.set(func(s *fakeSlurm) { s.job.noRequeue = true }))
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.3 s
			13s log: the job cannot be requeued, so the program resumes here
			13s report: running, fixed (the job may not be requeued (--no-requeue))
			13s trainer starts from step 10 on v100, restart 1
			103s trainer finishes
			103s report: exited
			103s wrapper exits 0`},

		"a job that Slurm has forgotten ends": {func(j *fakeJob) {
			j.at(10, j.order)
			j.at(12, j.failWith(errors.New("scontrol: slurm_load_jobs error: Invalid job id specified")))
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s SIGUSR1 to trainer
			10s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			11s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.3 s
			13s log: warning: job 7: no such job
			13s wrapper exits 143`},

		"without scontrol the program runs at once": {func(j *fakeJob) {
			j.slurm.fault = scontrol.ErrNoSlurm
			j.run("--signal USR1", trainer{})
		}, `
			0s log: warning: the commands of Slurm are not on the PATH
			0s trainer starts from step 0 on , restart 0
			100s trainer finishes
			100s wrapper exits 0`},
	})
}

func TestLoadOnSlurm(t *testing.T) {
	playAll(t, map[string]scenario{
		"two reads and two reports a round": {func(j *fakeJob) {
			j.run("--signal USR1", trainer{steps: 590})
			j.equal("reads and reports in ten rounds", []int{21, 21}, []int{j.slurm.reads, j.slurm.writes})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			590s trainer finishes
			590s report: exited
			590s wrapper exits 0`},

		"ever fewer with no controller": {func(j *fakeJob) {
			j.slurm.job.adminComment = ""
			j.run("--signal USR1", trainer{steps: 590})
			j.equal("reads and reports", []int{11, 11}, []int{j.slurm.reads, j.slurm.writes})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			590s trainer finishes
			590s report: exited
			590s wrapper exits 0`},
	})
}
