package wrapper

import (
	"cmp"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/progress"
)

const (
	// maxStalls is the number of runs in a row without progress after which a job is no longer moved.
	maxStalls   = 3
	stalledNote = "three restarts in a row got it no further, so it is no longer moved; check that it saves and resumes"
	// maxWrongTypeStarts is how often a --same-type job is requeued from a wrong type before it is held.
	maxWrongTypeStarts = 3
	// maxSharedFailures is how often a job may fail in a pair before it is never paired again.
	maxSharedFailures = 8
	// A program has failed at once if it did so within firstSteps, and within
	// firstTime on top of its usual start-up. Memory peaks in the first few steps.
	firstSteps = 5
	firstTime  = 2 * time.Minute
)

// history draws conclusions from a call's runs, and alone changes the call's stored
// state. Only its record methods do.
type history struct {
	spec *jobspec.Spec
	call *jobdir.Call
	log  *log.Logger
}

func (h *history) state() jobdir.State { return h.call.State }

// resumed reports whether an earlier run began this call.
func (h *history) resumed(v view) bool { return h.call.First < v.run }

// recordArrival keeps what only the first run can know.
func (h *history) recordArrival(v view) {
	if h.call.Submitted.IsZero() {
		h.call.Submitted = v.job.Submitted
	}
	h.call.FirstType = cmp.Or(h.call.FirstType, v.gpuType())
	h.store()
}

// objection returns the cause, if the program should not start in this run at all.
func (h *history) objection(v view) cause {
	switch {
	case !v.requeueable():
		return noCause
	case v.paused() && (h.spec.Movable() || len(h.call.Proven) > 0):
		return causePause
	case onWrongType(h.spec, h.call.State, v):
		return causeWrongType
	}
	return noCause
}

// onWrongType reports whether the job is on another GPU type than --same-type allows.
// That happens only when no controller has placed it.
func onWrongType(spec *jobspec.Spec, past jobdir.State, v view) bool {
	return spec.SameType && past.FirstType != "" && v.gpuType() != "" && v.gpuType() != past.FirstType
}

// recordCheck counts the starts in a row on a wrong type, given this run's objection.
func (h *history) recordCheck(v view, objection cause) {
	switch {
	case objection == causeWrongType:
		h.call.WrongTypeStarts++
		h.tell(fmt.Sprintf("started on %s, but --same-type binds it to %s", v.gpuType(), h.call.FirstType))
		h.store()
	case objection == noCause && v.requeueable():
		h.call.WrongTypeStarts = 0
	}
}

// recordSave notes a save that has ended in time. recordStop follows, and stores it.
func (h *history) recordSave(took time.Duration, external []string) {
	h.call.SaveSeconds, h.call.Note, h.call.ExternalCheckpoints = took.Seconds(), "", external
}

// recordKilledSave notes a save that has not. recordStop follows, and stores it.
func (h *history) recordKilledSave() {
	h.tell(fmt.Sprintf("a checkpoint took more than the grace time of %s, and the program was killed", h.spec.Grace))
}

// stoppedRun is a run that the wrapper has stopped.
type stoppedRun struct {
	gpuType  string
	measured progress.Reading
	// saved is set if its save ended in time, and unwritten if it left the
	// checkpoints of earlier runs as they were.
	saved, unwritten bool
}

// recordStop notes what a run that was stopped has achieved.
func (h *history) recordStop(run stoppedRun) {
	call, measured := h.call, run.measured
	countsSteps := measured.Steps > 0 || h.spec.ProgressRegex != nil
	advanced := !run.unwritten
	if countsSteps {
		// A program that always starts from 0 beats its record now and then by a little.
		advanced = measured.Steps-call.Furthest > measured.RunSteps/4
	}
	if run.saved && advanced {
		// A failure in a pair may have been the other job's, which the controller will not choose again.
		call.Stalls, call.Alone = 0, call.SharedFailures >= maxSharedFailures
	} else if call.Stalls++; call.Stalls == maxStalls {
		h.tell(stalledNote)
	}
	if ran := measured.StartSeconds > 0 || !countsSteps; ran && !slices.Contains(call.Proven, run.gpuType) {
		call.Proven = append(call.Proven, run.gpuType)
	}
	call.Steps, call.Furthest = measured.Steps, max(call.Furthest, measured.Steps)
	call.StartSeconds = max(call.StartSeconds, measured.StartSeconds)
	h.store()
}

// failedRun is a run whose program has failed by itself.
type failedRun struct {
	// stoppable is as in stopRules, and done is set if the program had made that marker.
	stoppable, done bool
	measured        progress.Reading
	lasted          time.Duration
}

// failure is what is to blame for a failed run.
type failure int

const (
	ownFailure  failure = iota // the program, so the failure is passed through
	pairFailure                // perhaps the other job on its GPU
	typeFailure                // a GPU type that it had not run on before
)

// diagnose tells whether a program that has failed deserves another run in another place.
func (h *history) diagnose(v view, run failedRun) failure {
	call, gpu := h.call, v.gpuType()
	finished := run.done || h.spec.Steps > 0 && run.measured.Steps >= h.spec.Steps
	usualStart := time.Duration(call.StartSeconds * float64(time.Second))
	atOnce := !finished && max(run.measured.Steps-call.Steps, run.measured.RunSteps) <= firstSteps && run.lasted < firstTime+2*usualStart
	// Only a job that was or is movable has declared its script safe to rerun.
	safe := run.stoppable || len(call.Proven) > 0
	switch {
	case !safe || !v.leased || !v.requeueable() || call.HasConcurrentCall():
		return ownFailure
	case (v.lease.Shared || v.job.GPUs.Sharded()) && h.spec.Share && !call.Alone:
		return pairFailure
	case atOnce && gpu != "" && len(call.Proven) > 0 && !slices.Contains(slices.Concat(call.Proven, call.Barred), gpu):
		return typeFailure
	}
	return ownFailure
}

// recordFailure notes what must be different in the next run.
func (h *history) recordFailure(kind failure, gpuType string, status int) {
	switch kind {
	case pairFailure:
		h.call.Alone = true
		h.call.SharedFailures++
		h.tell(fmt.Sprintf("failed with status %d on a shared GPU; its next run gets a whole one", status))
	case typeFailure:
		h.call.Barred = append(h.call.Barred, gpuType)
		h.tell(fmt.Sprintf("failed at once with status %d on %s, having run well elsewhere; that type is barred", status, gpuType))
	}
	h.store()
}

// recordExit notes the program's own end. A call that has finished is skipped in later runs.
func (h *history) recordExit(finished bool, measured progress.Reading) {
	h.call.Finished, h.call.Steps = finished, measured.Steps
	h.store()
}

// recordExpiry sets the note of the job's last report. No later run reads it, so it is not stored.
func (h *history) recordExpiry() { h.call.Note = "saved ahead of the time limit" }

// tell gives the owner news in the job's log and in --status.
func (h *history) tell(news string) {
	h.log.Print(news)
	h.call.Note = news
}

func (h *history) store() { warnIf(h.log, h.call.Save()) }
