package wrapper

import (
	"cmp"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/progress"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// cause is why a run ends before the program's work does, in words for the log.
type cause string

const (
	noCause        cause = ""
	causeOrder     cause = "the scheduler wants the GPUs"
	causePause     cause = "the job is paused"
	causeTimeLimit cause = "the time limit is near"
	causeReserved  cause = "its nodes are about to be reserved"
	causeShrunk    cause = "this run's part of the job's time is nearly over"
	causeProgram   cause = "the program has begun to stop"
	causeFailure   cause = "the program has failed"
	causeWrongType cause = "the GPU type has changed"
	causeWrongSize cause = "it cannot go on at this size"
	causeContinue  cause = "the job continues past its time limit"
)

// stopRules decides whether the program can be stopped now, and whether it should be.
type stopRules struct {
	spec *jobspec.Spec
	// call is only read here; history changes it.
	call *jobdir.Call
	// now is slurmctld's time, by which orders lapse and time limits end.
	now func() time.Time

	// stoppable is set while the wrapper knows how to stop the program.
	stoppable bool
	// veto is why the program must not be stopped just now, though it might be stoppable.
	veto string
	// taken is set while a program that has been asked to stop is on its way to a step's end.
	taken   bool
	ignored ignoredStop
	// triedLimit is the end of the time limit for which a stop was last given up.
	triedLimit time.Time
}

// ignoredStop is the latest request to stop that the program did not take.
type ignoredStop struct {
	reason string
	// until is when the program may be asked again. It lengthens with count.
	until time.Time
	count int
}

// wanted returns the cause to stop the program, if there is one.
func (r *stopRules) wanted(v view) cause {
	now := r.now()
	ordered := now.Unix() < v.lease.StopUntil || r.taken && v.lease.StopUntil != 0
	switch {
	case v.ending():
		return noCause // Slurm also sends CONT when it ends a job
	case v.cut && !ordered && v.job.End.Sub(now) <= r.spec.Grace && r.obstacle(v) == "":
		if v.lease.Shrunk() {
			return causeShrunk
		}
		return causeReserved // the controller would have ordered it by now
	case !v.cut && r.nearLimit(v.job, now):
		return causeTimeLimit
	case !ordered && !v.paused() || r.obstacle(v) != "":
		return noCause
	case v.paused():
		return causePause
	}
	return causeOrder
}

// nearLimit reports whether it is time to save ahead of the time limit. That is
// the grace time before it, but a short run keeps most of its time.
func (r *stopRules) nearLimit(job scontrol.Job, now time.Time) bool {
	// submitit has Slurm warn it of the limit, and requeues its job itself.
	runsOut := (r.spec.Restartable || r.spec.Framework == "submitit") && !r.mayContinue()
	if job.End.IsZero() || job.End.Equal(r.triedLimit) || !r.stoppable || runsOut {
		return false
	}
	lastSave := time.Duration(r.call.SaveSeconds * float64(time.Second))
	return job.End.Sub(now) <= min(r.spec.Grace, max(job.End.Sub(job.Started)/4, 2*lastSave))
}

// mayContinue reports whether the owner wants another time limit after this one.
func (r *stopRules) mayContinue() bool {
	return r.call.Continued < r.spec.Continue && r.call.Stalls < maxStalls && r.call.Twin == ""
}

// obstacle returns why the job cannot be moved now, or "" if it can.
func (r *stopRules) obstacle(v view) string {
	switch {
	case !v.job.Batch:
		return "only batch jobs can be requeued"
	case r.call.Fixed != "" || r.veto != "":
		return cmp.Or(r.call.Fixed, r.veto)
	case !r.stoppable:
		return "no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given"
	case r.call.Twin != "":
		return twinNote(r.call.Twin)
	case !v.job.Requeue:
		return "the job may not be requeued (--no-requeue)"
	case r.call.Stalls >= maxStalls:
		return stalledNote
	case time.Now().Before(r.ignored.until):
		return r.ignored.reason
	case r.call.HasConcurrentCall():
		return "several calls of gavel-srun are running at once"
	}
	return ""
}

func twinNote(twin string) string {
	return "a later run could not tell this call from " + twin + "; give each a --name of its own"
}

func (r *stopRules) setStoppable(stoppable bool, veto string) (changed bool) {
	changed = stoppable != r.stoppable || veto != r.veto
	r.stoppable, r.veto = stoppable, veto
	return changed
}

// recordIgnored keeps the program from being asked again for a while: the grace time
// at first, and then twice as long each time. It reports whether the reason is a new one.
func (r *stopRules) recordIgnored(v view, why cause, reason string) (isNew bool) {
	if why == causeTimeLimit {
		r.triedLimit = v.job.End
	}
	last := r.ignored
	r.ignored = ignoredStop{reason: reason, until: time.Now().Add(r.spec.Grace << min(last.count, 10)), count: last.count + 1}
	return reason != last.reason
}

// whyIgnored explains a program that has let the grace time pass without beginning to stop.
func whyIgnored(spec *jobspec.Spec, markers control.Markers) string {
	if markers[control.Ready] || spec.SaveSignal() == 0 {
		return fmt.Sprintf("the program came to no step's end within the grace time of %s", spec.Grace)
	}
	return noHandlerNote(spec)
}

func noHandlerNote(spec *jobspec.Spec) string {
	return "the program has no handler for " + unix.SignalName(spec.SaveSignal())
}

// workDone reports whether the program has nothing left to do. One that uses the
// markers says so itself.
func workDone(spec *jobspec.Spec, markers control.Markers, measured progress.Reading) bool {
	return markers[control.Done] || !markers[control.Ready] && spec.Steps > 0 && measured.Steps >= spec.Steps
}
