package wrapper

import (
	"testing"
	"time"
)

func TestAdministratorsPause(t *testing.T) {
	play := func(meanwhile func(*fakeJob)) func(*fakeJob) {
		return func(j *fakeJob) {
			j.slurm.edit(func(s *fakeSlurm) { s.job.anothers = true })
			j.at(10, j.pause)
			j.at(12, func() { meanwhile(j) })
			j.run("--signal USR1", trainer{})
			time.Sleep(time.Second)
		}
	}
	const saves = `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			10s report: running, paused
			10s SIGUSR1 to trainer
			10s log: the job is paused; waiting up to 2m0s for a checkpoint
			11s report: saving, paused`
	playAll(t, map[string]scenario{
		"it ends in an administrator's hold": {play(func(*fakeJob) {}), saves + `
			13s trainer has saved step 10
			13s log: stopped in 3.0 s
			13s report: saved, paused
			13s scontrol requeuehold incomplete 7
			13s wrapper exits 143
			13s scontrol release 7
			13s scontrol hold 7`},

		"also if the mark is taken off during the save": {play((*fakeJob).resume), saves + `
			12s report: saving
			13s trainer has saved step 10
			13s log: stopped in 3.0 s
			13s report: saved
			13s scontrol requeue incomplete 7
			13s wrapper exits 143
			13s scontrol release 7
			13s scontrol hold 7`},
	})
}
