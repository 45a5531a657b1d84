package wrapper

import (
	"os"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
)

const connectionReset = "srun: error: Unable to create step for job 7: Connection reset by peer\n"

// failingSrun ends with a message in the job's output so many times, and then runs a short trainer.
type failingSrun struct {
	output, message string
	failures        int
	// begins makes a task launch the program before the failure.
	begins bool
}

func (*failingSrun) name() string { return "srun" }

func (s *failingSrun) run(p *fakeProcess) int {
	if s.failures == 0 {
		return trainer{steps: 3}.run(p)
	}
	if s.failures--; s.begins {
		p.mark(control.Begun)
	}
	p.work(100 * time.Millisecond)
	earlier, _ := os.ReadFile(s.output)
	p.write(s.output, string(earlier)+s.message)
	p.say("fails")
	return 1
}

// runThrough is run in a job of two tasks, which the wrapper starts.
func (j *fakeJob) runThrough(options string, srun failingSrun) {
	srun.output = j.stderr()
	j.runOn(newFakeNode(j.timeline, &srun, ""), options, "SLURM_NTASKS=2")
}

func TestUnansweredSrun(t *testing.T) {
	playAll(t, map[string]scenario{
		"it is run again once slurmctld is back": {func(j *fakeJob) {
			j.at(1, j.failWith(errAway))
			j.at(600, j.failWith(nil))
			j.runThrough("", failingSrun{message: connectionReset, failures: 1})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s srun fails
			0s log: srun had no answer from slurmctld, and the program has not begun; waiting for slurmctld
			1s log: warning: scontrol: slurm_load_jobs error: Unable to contact slurm controller (connect failure)
			604s log: running srun again
			604s srun starts from step 0 on v100, restart 0
			607s srun finishes
			607s report: exited
			607s wrapper exits 0`},

		"but not for ever": {func(j *fakeJob) {
			j.runThrough("", failingSrun{message: connectionReset, failures: never})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s srun fails
			0s log: srun had no answer from slurmctld, and the program has not begun; waiting for slurmctld
			1s log: running srun again
			1s srun fails
			1s log: srun had no answer from slurmctld, and the program has not begun; waiting for slurmctld
			3s log: running srun again
			3s srun fails
			3s log: srun had no answer from slurmctld, and the program has not begun; waiting for slurmctld
			7s log: running srun again
			7s srun fails
			7s log: srun had no answer from slurmctld, and the program has not begun; waiting for slurmctld
			15s log: running srun again
			15s srun fails
			15s report: exited
			15s wrapper exits 1`},

		"a cancel ends the wait": {func(j *fakeJob) {
			j.at(1, j.failWith(errAway))
			j.at(60, j.endAs("CANCELLED"))
			j.runThrough("--signal USR1", failingSrun{message: connectionReset, failures: 1})
		}, `
			0s report: running
			0s srun fails
			0s log: srun had no answer from slurmctld, and the program has not begun; waiting for slurmctld
			1s log: warning: scontrol: slurm_load_jobs error: Unable to contact slurm controller (connect failure)
			60s wrapper exits 1`},

		"a refusal is final": {func(j *fakeJob) {
			j.runThrough("--signal USR1", failingSrun{message: "srun: error: Unable to create step for job 7: More processors requested than permitted\n", failures: 1})
		}, `
			0s report: running
			0s srun fails
			0s report: exited
			0s wrapper exits 1`},

		"a program that has begun is not run twice": {func(j *fakeJob) {
			j.runThrough("", failingSrun{message: connectionReset, failures: 1, begins: true})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s srun fails
			0s report: exited
			0s wrapper exits 1`},

		"a step that was left behind costs a movable job its run": {func(j *fakeJob) {
			j.slurm.steps = "StepId=7.0 State=RUNNING Name=gavel-srun\n"
			j.runThrough("--signal USR1", failingSrun{message: connectionReset, failures: 1})
		}, `
			0s report: running
			0s srun fails
			0s log: srun had no answer from slurmctld, and the program has not begun; waiting for slurmctld
			1s log: the job has a step that srun may have left behind, and a new one could wait for it for ever
			1s log: failed with status 1 after srun had no answer from slurmctld; it gets another run
			1s report: saved (failed with status 1 after srun had no answer from slurmctld; it gets another run)
			1s scontrol requeue incomplete 7
			1s wrapper exits 143`},

		"the program's own srun bars no type, and earns only a few runs": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			for run := range maxStalls + 1 {
				j.quietly(func() {
					j.run("--signal USR1", &failingSrun{output: j.stderr(), message: connectionReset, failures: 1})
				})
				j.equal("barred", []string(nil), j.report().Barred)
				j.equal("requeued", run < maxStalls, j.slurm.record().state == "PENDING")
				j.place("k80")
			}
		}, ``},
	})
}
