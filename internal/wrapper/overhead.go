package wrapper

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// overhead is the time for which the job held its GPUs around its batch script. Slurm's
// times are rounded down to seconds, so each part is counted from the second after.
type overhead struct {
	// prolog is this run's, and epilog that of the latest run that a wrapper requeued.
	prolog, epilog time.Duration
}

// measureOverhead takes the job as it was before this call's first report, and the time
// at which its batch script began, which is zero if that is not known.
func measureOverhead(env jobenv.Env, v view, scriptBegan time.Time) (o overhead) {
	if started := startOfRun(env); scriptBegan.After(started) && env.Int("SLURM_JOB_START_TIME") > 0 {
		o.prolog = scriptBegan.Sub(started)
	}
	last := v.lastReport()
	o.epilog = time.Duration(last.EpilogSeconds * float64(time.Second))
	if last.Ended != 0 && last.Run == v.run-1 {
		// A requeue resets the submit time, once the epilog is over on every node.
		o.epilog = max(v.job.Submitted.Sub(time.Unix(last.Ended+1, 0)), 0)
	}
	return o
}

// startUpBegan returns the time from which the start-up of a call that began at called
// is counted. A restart also costs the prolog and the script's lines before the call.
// In the call's first run those may have done work that is not done again.
func (o overhead) startUpBegan(env jobenv.Env, called time.Time, resumed bool) time.Time {
	if started := startOfRun(env); resumed && started.Before(called) && called.Sub(started) < time.Hour {
		return started
	}
	return called.Add(-o.prolog)
}

func startOfRun(env jobenv.Env) time.Time {
	return time.Unix(int64(env.Int("SLURM_JOB_START_TIME"))+1, 0)
}
