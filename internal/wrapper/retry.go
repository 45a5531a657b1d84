package wrapper

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// maxSrunRetries is how often a run repeats an srun that slurmctld has not answered.
const maxSrunRetries = 4

// retrySrun reports whether the program is to be launched again, because the lead's srun has ended
// without an answer from slurmctld and without a task. It first waits for slurmctld to be back.
func (l *lead) retrySrun() bool {
	if !l.viaSrun || l.process.Status() == 0 || l.process.Terminated() || l.srunRetries == maxSrunRetries ||
		l.stopper.Markers()[control.Begun] || !scontrol.SrunUnanswered(l.errors.tail()) {
		return false
	}
	l.log.Print("srun had no answer from slurmctld, and the program has not begun; waiting for slurmctld")
	l.process.Sleep(time.Second << l.srunRetries)
	hasSteps, err := l.link.awaitSteps()
	switch {
	case err != nil || l.link.slurmEndsRun():
		return false
	case hasSteps:
		// If only the answer was lost, the step keeps the job's CPUs and GPUs. Not even scancel removes one that no node has.
		l.log.Print("the job has a step that srun may have left behind, and a new one could wait for it for ever")
		return false
	}
	l.srunRetries++
	l.log.Print("running srun again")
	return true
}

// awaitSteps renews the view and reports whether the job has steps, however long slurmctld is away.
func (k *link) awaitSteps() (hasSteps bool, err error) {
	for start := time.Now(); ; k.process.Sleep(retryInterval(start)) {
		if err = k.read(); err == nil {
			hasSteps, err = k.slurm.HasSteps(k.view.job)
			k.logOnce(err)
		}
		if err == nil || !scontrol.Unreachable(err) || k.process.Terminated() {
			return hasSteps, err
		}
	}
}
