package wrapper

import (
	"cmp"
	"errors"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/program"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// end waits for the program's own end, and reports whether it failed in a way that
// deserves another run.
func (l *lead) end() (rerun bool) {
	l.process.AwaitExit()
	l.source.CloseOutput()
	l.source.Sample()
	if l.process.Status() == 0 || l.process.Terminated() {
		return false
	}
	v := l.link.view
	kind := l.history.diagnose(v, failedRun{
		stoppable: l.rules.stoppable, done: l.stopper.Markers()[control.Done],
		measured: l.meter.Read(), lasted: time.Since(l.meter.Launched()),
	})
	if kind == ownFailure {
		return false
	}
	l.history.recordFailure(kind, v.gpuType(), l.process.Status())
	l.process.KillAll()
	return true
}

// finish records the end of a program that will not be run again, and returns its status.
func (l *lead) finish() int {
	markers, status := l.stopper.Markers(), l.process.Status()
	if l.process.Terminated() {
		if markers.Stopping() {
			return cmp.Or(status, program.StatusTerminated)
		}
		return status
	}
	// A program that has requeued its job may exit before Slurm's TERM arrives.
	if l.link.retry(l.link.read); l.link.view.requeued() {
		return l.process.AwaitJobEnd()
	}
	l.history.recordExit(status == 0 && !markers[control.Failed], l.meter.Read())
	l.dirs.prune(l.history.state())
	l.dirs.removeIfEmpty()
	l.publish(jobrecord.Exited)
	return status
}

// requeue gives up the GPUs of a program that is no longer running. It reports false
// if the job cannot be requeued, and otherwise returns only when the run is over.
func (l *lead) requeue(why cause) (status int, left bool) {
	for start := time.Now(); !l.process.Terminated(); l.process.Sleep(retryInterval(start)) {
		err := l.link.read()
		v := l.link.view
		switch {
		case errors.Is(err, scontrol.ErrNoJob):
			return program.StatusTerminated, true
		case errors.Is(err, scontrol.ErrNoSlurm), err == nil && !v.requeueable():
			return 0, false
		case err != nil:
			continue
		case v.requeued():
			return l.process.AwaitJobEnd(), true
		}
		// The requeue ends this process, so the last report goes first.
		l.publish(jobrecord.Saved)
		hold := v.paused() || why == causeWrongType && l.history.state().WrongTypeStarts > maxWrongTypeStarts
		if accepted := l.link.requeue(hold); accepted {
			// That only means that Slurm had nothing against it. Its TERM may not reach a wrapper below a script.
			if l.process.BelowScript() && l.link.read() == nil && l.link.view.requeued() {
				break
			}
			l.process.Sleep(retryLimit)
		}
	}
	return l.process.AwaitJobEnd(), true
}

// expire ends a job that has saved ahead of its time limit. It is not requeued,
// since the limit bounds the sum of all runs.
func (l *lead) expire() int {
	l.log.Printf("the time limit is near; to go on in a new job, give it --checkpoint-dir %s", l.dirs.checkpoints)
	l.history.recordExpiry()
	l.link.retry(l.link.read)
	l.publish(jobrecord.Exited)
	job := l.link.view.job
	if !job.Batch {
		return statusTimeLimit // someone at a terminal may want the last minutes
	}
	l.link.expire()
	// A site's OverTimeLimit may let the job stay for ever.
	if l.process.Sleep(time.Until(job.End) + 2*time.Minute); l.process.Terminated() {
		return l.process.AwaitJobEnd()
	}
	return statusTimeLimit
}
