package wrapper

import (
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

const (
	// maxStalls is the number of fruitless runs in a row after which a job is no longer moved.
	maxStalls   = 3
	stalledNote = "three restarts in a row got it no further, so it is no longer moved; check that it saves and resumes"
	// maxStrays is how often a --same-type job is requeued from a wrong type before it is held.
	maxStrays = 3
	// maxSharedFailures is how often a job may fail on a shared GPU before it never shares again.
	maxSharedFailures = 8
	// A program has failed at once if it did so within firstSteps, and within
	// firstTime on top of its usual start-up. Memory peaks in the first few steps.
	firstSteps = 5
	firstTime  = 2 * time.Minute
)

// recordStop notes what a run that was stopped has achieved.
func (l *lead) recordStop(end saveEnd) {
	l.sample()
	measured, call := l.meter.read(), l.call
	if end == saveDone && l.advanced(measured) {
		// The fault may have been its partner's, whom the controller will not choose again.
		call.Stalls, call.Alone = 0, call.SharedFailures >= maxSharedFailures
	} else if call.Stalls++; call.Stalls == maxStalls {
		l.tell(stalledNote)
	}
	if ran := measured.startSeconds > 0 || !l.counts(measured); ran && !slices.Contains(call.Proven, l.gpuType()) {
		call.Proven = append(call.Proven, l.gpuType())
	}
	call.Steps, call.Furthest = measured.steps, max(call.Furthest, measured.steps)
	call.StartSeconds = max(call.StartSeconds, measured.startSeconds)
	l.remember()
	l.prune()
}

// counts reports whether the program is known to count its steps.
func (l *lead) counts(measured reading) bool {
	return measured.steps > 0 || l.spec.ProgressRegex != nil
}

// advanced reports whether this run got the job further, or else that we cannot tell.
func (l *lead) advanced(measured reading) bool {
	if l.counts(measured) {
		// A program that always starts from 0 beats its record now and then by a little.
		return measured.steps-l.call.Furthest > measured.runSteps/4
	}
	written := jobdir.LastWrite(l.checkpointDir)
	return written.IsZero() || written.After(l.lastWrite)
}

// diagnose returns causeFailure if a program that has failed deserves another
// run, and notes what must be different in that one.
func (l *lead) diagnose() cause {
	// Only a job that was or is movable has declared its script safe to rerun.
	safe := l.armed || len(l.call.Proven) > 0
	if l.status == 0 || l.terminated || !safe || !l.leased || !l.job.Batch || !l.job.Requeue || l.call.Crowded() {
		return noCause
	}
	switch gpu := l.gpuType(); {
	case (l.lease.Shared || l.job.Sharded) && l.spec.Share && !l.call.Alone:
		l.call.Alone = true
		l.call.SharedFailures++
		l.tell(fmt.Sprintf("failed with status %d on a shared GPU; its next run gets a whole one", l.status))
	case l.failedAtOnce() && gpu != "" && len(l.call.Proven) > 0 && !slices.Contains(slices.Concat(l.call.Proven, l.call.Barred), gpu):
		l.call.Barred = append(l.call.Barred, gpu)
		l.tell(fmt.Sprintf("failed at once with status %d on %s, having run well elsewhere; that type is barred", l.status, gpu))
	default:
		return noCause
	}
	l.remember()
	return causeFailure
}

func (l *lead) failedAtOnce() bool {
	measured := l.meter.read()
	usual := time.Duration(l.call.StartSeconds * float64(time.Second))
	finished := l.spec.Steps > 0 && measured.steps >= l.spec.Steps || l.marks()[markDone]
	return !finished && max(measured.steps-l.call.Steps, measured.runSteps) <= firstSteps && time.Since(l.meter.launched) < firstTime+2*usual
}

// objection returns the cause, if the program should not start in this run at all.
func (l *lead) objection() cause {
	switch {
	case !l.job.Batch || !l.job.Requeue:
		return noCause
	case l.paused() && (l.spec.Movable() || len(l.call.Proven) > 0):
		say("the job is paused; gavel-srun --resume %s lets it run", l.job.Label)
		return causePause
	case l.strayed():
		l.call.Strays++
		l.tell(fmt.Sprintf("started on %s, but --same-type binds it to %s", l.gpuType(), l.call.FirstType))
		l.remember()
		return causeStrayed
	}
	l.call.Strays = 0
	return noCause
}

// strayed reports whether the job is on another GPU type than --same-type allows.
// That happens only when no controller has placed it.
func (l *lead) strayed() bool {
	return l.spec.SameType && l.call.FirstType != "" && l.gpuType() != "" && l.gpuType() != l.call.FirstType
}
