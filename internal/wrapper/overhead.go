package wrapper

import "time"

// skewSlack is the error of two readings of slurmctld's clock.
const skewSlack = 3 * time.Second

// overhead is the time for which the job held its GPUs around its batch script. Slurm's
// times are rounded down to seconds, so each part is counted from the second after.
type overhead struct {
	// prolog is this run's, and epilog that of the latest run that a wrapper requeued.
	prolog, epilog time.Duration
}

// measureOverhead takes the job as it was before this call's first report, and the times
// at which its run and its batch script began. Each is zero if it is not known.
func measureOverhead(v view, started, scriptBegan time.Time, skew time.Duration) (o overhead) {
	if scriptBegan.After(started) && !started.IsZero() {
		o.prolog = scriptBegan.Sub(started)
	}
	last := v.lastReport()
	o.epilog = time.Duration(last.EpilogSeconds * float64(time.Second))
	stepped := (skew - time.Duration(last.Skew)*time.Second).Abs() > skewSlack // perhaps in the epilog
	if last.Ended != 0 && last.Run == v.run-1 && !stepped {
		// A requeue resets the submit time, once the epilog is over on every node.
		o.epilog = max(v.job.Submitted.Sub(time.Unix(last.Ended+1, 0)), 0)
	}
	return o
}

// startUpBegan returns the time from which the start-up of a call that began at called
// is counted. A restart also costs the prolog and the script's lines before the call.
// In the call's first run those may have done work that is not done again.
func (o overhead) startUpBegan(started, called time.Time, resumed bool) time.Time {
	if resumed && started.Before(called) && called.Sub(started) < time.Hour {
		return started
	}
	return called.Add(-o.prolog)
}

// startOfRun goes by this node's clock.
func startOfRun(h host) time.Time {
	started := int64(h.env.Int("SLURM_JOB_START_TIME"))
	if started <= 0 {
		return time.Time{}
	}
	return h.slurm.Clock.OnHost(time.Unix(started+1, 0))
}
