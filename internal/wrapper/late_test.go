package wrapper

import (
	"fmt"
	"syscall"
	"testing"
	"time"
)

// Its node fails as a job starts. The job is requeued, and then the node comes back and gets the launch.
func TestRunThatIsLaunchedAfterItsRequeue(t *testing.T) {
	play := func(nextHasBegun bool) func(*fakeJob) {
		return func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "v100")
			lost := j.slurm.record()
			j.quietly(func() {
				j.preempt()
				j.place("v100")
			})
			j.slurm.edit(func(s *fakeSlurm) {
				if s.job.started = lost.started.Add(5 * time.Second); !nextHasBegun {
					s.job.state = "PENDING"
				}
			})
			j.at(1, j.signalWrapper(syscall.SIGTERM))
			j.runOn(newFakeNode(j.timeline, trainer{}, ""), "--signal USR1",
				fmt.Sprint("SLURM_RESTART_COUNT=", lost.restarts), fmt.Sprint("SLURM_JOB_START_TIME=", lost.started.Unix()))
			j.place("v100")
			j.run("--signal USR1", trainer{})
		}
	}
	const want = `
		0s log: Slurm has requeued the job since this run was launched, so the program is not started
		1s wrapper exits 143
		0s log: restart 2 on v100; checkpoints are in ROOT/7/call-1/checkpoint
		0s report: running
		0s trainer starts from step 10 on v100, restart 2
		90s trainer finishes
		90s report: exited
		90s wrapper exits 0`
	playAll(t, map[string]scenario{"while the job waits": {play(false), want}, "while its next run begins": {play(true), want}})
}
