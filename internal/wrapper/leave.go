package wrapper

import (
	"cmp"
	"errors"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/program"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// awaitExit waits for the program's own end.
func (l *lead) awaitExit() {
	l.process.AwaitExit()
	l.source.CloseOutput()
	l.listen(l.stopper.Markers())
}

// deservesRerun reports whether the program has failed in a way that deserves another run.
func (l *lead) deservesRerun() bool {
	if l.process.Status() == 0 || l.process.Terminated() {
		return false
	}
	v, output := l.link.view, l.errors.tail()
	kind := l.history.diagnose(v, failedRun{
		stoppable: l.rules.stoppable, done: l.stopper.Markers()[control.Done],
		outOfMemory: outOfMemory.Match(output), unanswered: scontrol.SrunUnanswered(output), diskFull: l.dirs.fullDisk() != nil,
		measured: l.meter.Read(), lasted: time.Since(l.meter.Launched()),
	})
	if kind == ownFailure {
		return false
	}
	// Slurm's TERM can kill the program before it reaches the wrapper, and then the place is not to blame.
	// At the start of a grace time it goes to the job's steps alone.
	if l.link.retry(l.link.read); l.link.slurmEndsRun() {
		return false
	}
	l.history.recordFailure(kind, v, l.process.Status())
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
	end := l.outcome(markers)
	l.history.recordExit(end, l.meter.Read())
	l.prune()
	l.dirs.clear(end != unfinished && markers[control.Adapter])
	l.dirs.tidy(l.link, l.report(jobrecord.Exited), true)
	return status
}

// outcome judges the work of a program that has exited by itself.
func (l *lead) outcome(markers control.Markers) outcome {
	switch {
	case l.process.Status() != 0 || markers[control.Failed]:
		return unfinished
	case l.spec.Steps > 0 && l.meter.Read().Steps >= l.spec.Steps:
		return finished
	case l.process.Warned() && !markers[control.Complete]:
		return unfinished
	case markers[control.Done] || markers[control.Complete]:
		return finished
	case l.rules.stoppable || markers[control.Adapter] || !jobdir.LastWrite(l.dirs.checkpoints).IsZero():
		return unconfirmed
	}
	return finished
}

// requeue gives up the GPUs of a program that is no longer running. It reports false
// if the job cannot be requeued, and otherwise returns only when the run is over.
func (l *lead) requeue(why cause) (status int, left bool) {
	afresh := why == causeContinue || why == causeProgram && l.stopper.Markers()[control.Requeue]
	hold := (why == causeWrongType || why == causeWrongSize) && l.history.strandedHere()
	return l.link.leave(hold, func() jobrecord.Report {
		report := l.report(jobrecord.Saved)
		report.Afresh = afresh
		return report
	})
}

// leave has Slurm requeue the job, after a last report. It is as lead.requeue.
func (k *link) leave(hold bool, lastReport func() jobrecord.Report) (status int, left bool) {
	for start := time.Now(); !k.process.Terminated(); k.process.Sleep(retryInterval(start)) {
		switch err := k.read(); {
		case errors.Is(err, scontrol.ErrNoJob):
			return program.StatusTerminated, true
		case errors.Is(err, scontrol.ErrNoSlurm), err == nil && !k.view.requeueable():
			return 0, false
		case err != nil:
			continue
		case k.view.requeued():
			return k.process.AwaitJobEnd(), true
		}
		// The requeue ends this process, so the last report goes first.
		k.publish(lastReport())
		k.endExemption(true)
		if accepted := k.requeue(hold || k.view.paused()); accepted {
			// That only means that Slurm had nothing against it. Its TERM may not reach a wrapper below a script.
			if k.process.BelowScript() && k.read() == nil && k.view.requeued() {
				break
			}
			k.process.Sleep(retryLimit)
		}
	}
	return k.process.AwaitJobEnd(), true
}

// expire ends a job that has saved ahead of its time limit. It is not requeued,
// since the limit bounds the sum of all runs.
func (l *lead) expire() int {
	l.log.Printf("%s; %s", causeTimeLimit, l.dirs.howToContinue())
	l.history.recordExpiry()
	l.link.retry(l.link.read)
	l.publish(jobrecord.Exited)
	job := l.link.view.job
	if !job.Batch {
		return statusTimeLimit // someone at a terminal may want the last minutes
	}
	l.link.expire()
	// A site's OverTimeLimit may let the job stay for ever.
	if l.process.Sleep(job.End.Sub(l.link.now()) + 2*time.Minute); l.process.Terminated() {
		return l.process.AwaitJobEnd()
	}
	return statusTimeLimit
}
