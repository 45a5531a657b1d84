package wrapper

import (
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// limitTo gives the job a time limit, and its lease the one that the controller wrote.
func (j *fakeJob) limitTo(limit time.Duration, writtenMinutes int64) {
	j.slurm.edit(func(s *fakeSlurm) { s.job.limit = limit })
	j.editLease(func(lease *jobrecord.Lease) {
		lease.Exempt, lease.Pinned = true, &jobrecord.Request{TimeLimit: writtenMinutes}
	})
}

func TestExemptionFromMaxWall(t *testing.T) {
	playAll(t, map[string]scenario{
		"it is ended at the start, and before the requeue": {func(j *fakeJob) {
			j.limitTo(time.Hour, 60)
			j.at(70, j.order)
			j.run("--signal USR1", trainer{})
		}, `
			0s report: running
			0s scontrol update JobId=7 EndTime=uts946688459
			0s trainer starts from step 0 on v100, restart 0
			70s SIGUSR1 to trainer
			70s log: the scheduler wants the GPUs; waiting up to 2m0s for a checkpoint
			71s report: saving
			73s trainer has saved step 70
			73s log: stopped in 3.3 s
			73s report: saved
			73s scontrol update JobId=7 EndTime=uts946688459
			73s scontrol requeue incomplete 7
			73s wrapper exits 143`},

		"an administrator's own limit is left alone": {func(j *fakeJob) {
			j.limitTo(2*time.Hour, 60)
			j.run("--signal USR1", trainer{steps: 2})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			2s trainer finishes
			2s report: exited
			2s wrapper exits 0`},
	})
}
