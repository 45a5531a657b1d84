package wrapper

import (
	"os"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

func TestLaterRuns(t *testing.T) {
	playAll(t, map[string]scenario{
		"a finished call is skipped": {func(j *fakeJob) {
			j.run("--signal USR1 --steps 5", trainer{steps: 5})
			j.preempt()
			j.place("k80")
			j.run("--signal USR1 --steps 5", trainer{steps: 5})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			5s trainer finishes
			5s report: exited
			5s wrapper exits 0
			0s log: skipping train: it finished in an earlier run of this job
			0s wrapper exits 0`},

		"a changed port continues the call": {func(j *fakeJob) {
			j.command = []string{"train", "--port=1"}
			j.move("--signal USR1", trainer{}, "k80")
			j.command = []string{"train", "--port=2"}
			j.run("--signal USR1", trainer{})
		}, `
			0s log: restart 1 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s log: the command differs from the last run's in an address or the like, and is taken to be the same work; --name would say so for certain
			0s report: running
			0s trainer starts from step 10 on k80, restart 1
			90s trainer finishes
			90s report: exited
			90s wrapper exits 0`},

		"another command starts afresh, with a warning": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.command = []string{"evaluate"}
			j.run("--signal USR1", trainer{})
		}, `
			0s log: warning: run 0 saved a checkpoint, but ROOT/7 has none for this command, which starts afresh
			0s report: running
			0s trainer starts from step 0 on k80, restart 1
			100s trainer finishes
			100s report: exited
			100s wrapper exits 0`},

		"only the newest checkpoints are kept": {func(j *fakeJob) {
			for range 3 {
				j.move("--signal USR1", trainer{}, "v100")
			}
			j.equal("checkpoints", []string{"ckpt-20", "ckpt-30"}, j.checkpoints())
			j.run("--signal USR1", trainer{})
		}, `
			0s log: restart 3 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 30 on v100, restart 3
			70s trainer finishes
			70s report: exited
			70s wrapper exits 0`},

		"three runs that get no further end the moves": {func(j *fakeJob) {
			for range 4 {
				j.move("--signal USR1", trainer{forgets: true}, "v100")
			}
			j.at(10, j.order)
			j.run("--signal USR1", trainer{forgets: true})
		}, `
			0s log: restart 4 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running, fixed (three restarts in a row got it no further, so it is no longer moved; check that it saves and resumes)
			0s trainer starts from step 0 on v100, restart 4
			1s log: this run went back to step 1 or before, from step 10; check that the program saves and resumes
			100s trainer finishes
			100s report: exited (three restarts in a row got it no further, so it is no longer moved; check that it saves and resumes)
			100s wrapper exits 0`},

		"so do three that count no steps and write nothing": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{silent: true}, "v100")
			for range 3 {
				j.move("--restartable", trainer{silent: true}, "v100")
			}
			j.at(10, j.order)
			j.run("--restartable", trainer{silent: true})
		}, `
			0s log: restart 4 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running, fixed (three restarts in a row got it no further, so it is no longer moved; check that it saves and resumes)
			0s trainer starts from step 10 on v100, restart 4
			90s trainer finishes
			90s report: exited (three restarts in a row got it no further, so it is no longer moved; check that it saves and resumes)
			90s wrapper exits 0`},

		"--same-type requeues from another type, and holds the fourth time": {func(j *fakeJob) {
			j.move("--signal USR1 --same-type", trainer{}, "k80")
			for range 3 {
				j.quietly(func() { j.run("--signal USR1 --same-type", trainer{}) })
				j.equal("the reason to wait", "BeginTime", j.slurm.record().reason)
				j.place("k80")
			}
			j.run("--signal USR1 --same-type", trainer{})
			j.equal("the type reported", "v100", j.report().GPUType)
		}, `
			0s log: restart 4 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s log: started on k80, but --same-type binds it to v100
			0s report: saved (started on k80, but --same-type binds it to v100)
			0s scontrol requeuehold incomplete 7
			0s wrapper exits 143`},
	})
}

func TestFailures(t *testing.T) {
	playAll(t, map[string]scenario{
		"one at once on a new type bars that type": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.run("--signal USR1", trainer{failAt: 12})
			j.equal("barred", []string{"k80"}, j.report().Barred)
		}, `
			0s log: restart 1 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on k80, restart 1
			2s trainer fails
			2s log: failed with status 1 on k80, having run well elsewhere; that type is barred
			2s report: saved (failed with status 1 on k80, having run well elsewhere; that type is barred)
			2s scontrol requeue incomplete 7
			2s wrapper exits 143`},

		"one that a requeue causes bars nothing, though the wrapper's SIGTERM is late": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.at(1, j.set(func(s *fakeSlurm) { s.job.restarts++ }))
			j.at(4, j.endAs("PENDING"))
			j.run("--signal USR1", trainer{failAt: 12})
			j.equal("barred types", 0, len(j.state().Barred))
		}, `
			0s log: restart 1 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on k80, restart 1
			2s trainer fails
			4s wrapper exits 143`},

		"nor does one that scancel causes": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.at(1, j.set(func(s *fakeSlurm) { s.job.state = "CANCELLED" }))
			j.run("--signal USR1", trainer{failAt: 12})
			j.equal("barred types", 0, len(j.state().Barred))
		}, `
			0s log: restart 1 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on k80, restart 1
			2s trainer fails
			2s report: exited
			2s wrapper exits 1`},

		"nor one in a pre-emption's grace time": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.at(1, j.set(func(s *fakeSlurm) { s.job.preempted = time.Now() }))
			j.run("--signal USR1", trainer{failAt: 12})
			j.equal("barred types", 0, len(j.state().Barred))
		}, `
			0s log: restart 1 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on k80, restart 1
			2s trainer fails
			2s report: exited
			2s wrapper exits 1`},

		"a pre-emption that only suspended the job excuses nothing": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.at(1, j.set(func(s *fakeSlurm) { s.job.preempted, s.job.suspended = time.Now(), time.Now() }))
			j.quietly(func() { j.run("--signal USR1", trainer{failAt: 12}) })
			j.equal("barred types", []string{"k80"}, j.state().Barred)
		}, ``},

		"a later one gets one more run, and is then the program's own": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.quietly(func() { j.run("--signal USR1", trainer{failAt: 20}) })
			j.equal("barred", []string{"k80"}, j.report().Barred)
			j.place("p100")
			j.run("--signal USR1", trainer{failAt: 20})
			j.equal("barred", []string{"k80"}, j.report().Barred)
		}, `
			0s log: restart 2 on p100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running (failed with status 1 on k80, having run well elsewhere; that type is barred)
			0s trainer starts from step 10 on p100, restart 2
			10s trainer fails
			10s report: exited (failed with status 1 on k80, having run well elsewhere; that type is barred)
			10s wrapper exits 1`},

		"one for lack of GPU memory bars any type, at any time": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.move("--signal USR1", trainer{}, "v100")
			j.at(15, func() { _ = os.WriteFile(j.stderr(), []byte("torch.OutOfMemoryError: CUDA out of memory."), 0o666) })
			j.quietly(func() { j.run("--signal USR1", trainer{failAt: 40}) })
			j.equal("barred", []string{"v100"}, j.report().Barred)
		}, ``},

		"so is one on a type where it has run well": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "v100")
			j.run("--signal USR1", trainer{failAt: 12})
		}, `
			0s log: restart 1 on v100; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on v100, restart 1
			2s trainer fails
			2s report: exited
			2s wrapper exits 1`},

		"and one in a run that no controller placed": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.slurm.job.adminComment = ""
			j.run("--signal USR1", trainer{failAt: 12})
		}, `
			0s log: restart 1 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s report: running
			0s trainer starts from step 10 on k80, restart 1
			2s trainer fails
			2s report: exited
			2s wrapper exits 1`},

		"one in a pair withdraws --share until a good run alone": {func(j *fakeJob) {
			j.editLease(func(lease *jobrecord.Lease) { lease.Shared = true })
			j.run("--signal USR1 --share", trainer{failAt: 20})
			j.equal("--share after the failure", false, j.report().Share)
			j.place("v100")
			j.move("--signal USR1 --share", trainer{}, "v100")
			j.equal("--share after a good run", true, j.report().Share)
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			20s trainer fails
			20s log: failed with status 1 on a shared GPU; its next run gets a whole one
			20s report: saved (failed with status 1 on a shared GPU; its next run gets a whole one)
			20s scontrol requeue incomplete 7
			20s wrapper exits 143`},

		"a script that was never movable is not run again": {func(j *fakeJob) {
			j.editLease(func(lease *jobrecord.Lease) { lease.Shared = true })
			j.run("--share", trainer{failAt: 20})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s trainer starts from step 0 on v100, restart 0
			20s trainer fails
			20s report: exited
			20s wrapper exits 1`},
	})
}
