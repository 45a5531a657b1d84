package wrapper

import (
	"cmp"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/progress"
)

const (
	// maxStalls is the number of runs in a row without progress after which a job is no longer moved.
	maxStalls   = 3
	stalledNote = "three restarts in a row got it no further, so it is no longer moved; check that it saves and resumes"
	// maxWrongTypeStarts is how often a job is requeued from a wrong type or size before it is held.
	maxWrongTypeStarts = 3
)

// history draws conclusions from a call's runs, and alone changes the call's stored
// state. Only its record methods do.
type history struct {
	spec *jobspec.Spec
	call *jobdir.Call
	log  *log.Logger
	// warning is this run's latest news that a good save does not outdate.
	warning string
	// compared is set once this run's first count has been held against the last run's.
	compared bool
}

func (h *history) state() jobdir.State { return h.call.State }

// resumed reports whether an earlier run began this call.
func (h *history) resumed(v view) bool { return h.call.First < v.run }

// recordArrival keeps what only the first run can know.
func (h *history) recordArrival(v view, env jobenv.Env) {
	if h.call.Work != "" && !h.resumed(v) {
		h.call.Began, h.call.Task = time.Now(), cmp.Or(env.Get("SLURM_ARRAY_TASK_ID"), noTask)
	}
	h.call.Unconfirmed = false
	if h.call.Submitted.IsZero() {
		h.call.Submitted = v.job.Submitted
	}
	if whyUnfit(h.spec, v) == "" {
		h.call.FirstType = cmp.Or(h.call.FirstType, v.gpuType())
	}
	h.recordAskedSize(v, env.InStep())
	h.store()
}

// objection returns the cause, if the program should not start in this run at all.
func (h *history) objection(v view) cause {
	switch {
	case !v.requeueable():
		return noCause
	case v.paused() && (h.spec.Movable() || len(h.call.Proven) > 0):
		return causePause
	case onWrongType(h.spec, h.call.State, v) || whyUnfit(h.spec, v) != "":
		return causeWrongType
	case whyWrongSize(h.spec, h.call.State, v) != "":
		return causeWrongSize
	}
	return noCause
}

// onWrongType reports whether the job is on another GPU type than --same-type allows.
// That happens only when no controller has placed it.
func onWrongType(spec *jobspec.Spec, past jobdir.State, v view) bool {
	return spec.SameType && past.FirstType != "" && v.gpuType() != "" && v.gpuType() != past.FirstType
}

// whyUnfit says why the program must never run on this run's GPU type; "" if it may.
func whyUnfit(spec *jobspec.Spec, v view) string {
	switch memory := v.lease.GPUMemory; {
	case spec.CannotRunOn(v.gpuType()):
		return "--throughputs says that it cannot run there"
	case memory > 0 && memory < spec.MinGPUMemory && v.lease.GPUType == v.gpuType():
		return "that has less memory than --min-gpu-memory"
	}
	return ""
}

// recordCheck counts the starts in a row on a wrong type or size, given this run's objection.
func (h *history) recordCheck(v view, objection cause) {
	switch {
	case objection == causeWrongType:
		h.call.WrongTypeStarts++
		h.tell(fmt.Sprintf("started on %s, but %s", v.gpuType(), cmp.Or(whyUnfit(h.spec, v), "--same-type binds it to "+h.call.FirstType)))
		h.store()
	case objection == causeWrongSize:
		h.call.WrongTypeStarts++
		if h.tell(whyWrongSize(h.spec, h.call.State, v)); !v.leased || h.strandedHere() {
			h.log.Printf("unless Gavel gives it that size, submit it again with %s and --checkpoint-dir %s",
				gpuCount(rightSize(h.spec, h.call.State, v)), cmp.Or(h.spec.CheckpointDir, h.call.CheckpointDir()))
		}
		h.store()
	case objection == noCause && v.requeueable():
		h.call.WrongTypeStarts = 0
	}
}

// strandedHere reports whether the job has been started so often where it cannot run that it is to be held.
func (h *history) strandedHere() bool { return h.call.WrongTypeStarts > maxWrongTypeStarts }

// recordSave notes a save that has ended in time. recordStop follows, and stores it.
func (h *history) recordSave(took time.Duration, bytes int64, external []string) {
	h.call.SaveSeconds, h.call.CheckpointBytes, h.call.ExternalCheckpoints = took.Seconds(), bytes, external
	h.call.Note = h.warning
}

// recordDeadSave notes a save that the program did not live to finish. recordStop follows, and stores it.
func (h *history) recordDeadSave(how string) {
	h.call.Fixed = jobrecord.Note("its save failed: " + how + "; the work since the checkpoint before is lost, and it is no longer moved")
	h.tell(h.call.Fixed)
}

// recordKilledSave notes a save that has not. recordStop follows, and stores it.
func (h *history) recordKilledSave() {
	h.tell(fmt.Sprintf("a checkpoint took more than the grace time of %s, and the program was killed", h.spec.Grace))
}

// stoppedRun is a run that the wrapper has stopped.
type stoppedRun struct {
	gpuType  string
	size     int
	measured progress.Reading
	// saved is set if its save ended in time, and unwritten if it left the
	// checkpoints of earlier runs as they were.
	saved, unwritten bool
}

// recordStop notes what a run that was stopped has achieved.
func (h *history) recordStop(run stoppedRun) {
	call, measured := h.call, run.measured
	countsSteps := measured.Steps > 0 && !measured.Inferred || h.spec.ProgressRegex != nil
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
	if run.saved {
		h.recordProvenSize(run.size)
	}
	if call.Steps, call.Inferred = measured.Steps, measured.Inferred; !measured.Inferred {
		call.Furthest = max(call.Furthest, measured.Steps)
	}
	call.StartSeconds = max(call.StartSeconds, measured.StartSeconds)
	h.store()
}

// recordFirstCount tells the owner if the program has resumed from before where it was stopped.
// One that saves by itself is expected to lose a little. It reports whether there is news.
func (h *history) recordFirstCount(measured progress.Reading) (news bool) {
	if h.compared || measured.First == 0 {
		return false
	}
	h.compared = true
	expected := h.call.Steps
	if h.spec.Restartable {
		expected /= 2
	}
	if h.call.Inferred || measured.First >= expected {
		return false
	}
	text := fmt.Sprintf("this run went back to step %.0f or before, from step %.0f; check that the program saves and resumes", measured.First, h.call.Steps)
	h.log.Print(text)
	return h.call.Stalls == 0 && h.recordNote(text) // after a stall, the note has the cause
}

// recordNote takes news that the program has put in the log itself. It reports whether that is new.
func (h *history) recordNote(text string) (news bool) {
	if text = jobrecord.Note(text); text == "" || text == h.warning {
		return false
	}
	h.warning, h.call.Note = text, text
	return true
}

// recordSeveral notes that the call's checkpoints may be those of any of its programs.
func (h *history) recordSeveral() {
	if !h.call.Several {
		h.call.Several = true
		h.store()
	}
}

// recordWritten notes the checkpoints that are the call's own, in a directory of the owner's.
func (h *history) recordWritten(names []string) {
	if !slices.Equal(names, h.call.Written) {
		h.call.Written = names
		h.store()
	}
}

// outcome is what a program's own end says of its work.
type outcome int

const (
	unfinished  outcome = iota
	unconfirmed         // it may have stopped early, for its script to requeue the job
	finished
)

// recordExit notes the program's own end. A call that has finished is skipped in later runs.
func (h *history) recordExit(end outcome, measured progress.Reading) {
	h.call.Finished, h.call.Unconfirmed = end == finished, end == unconfirmed
	h.call.Steps, h.call.Inferred = measured.Steps, measured.Inferred
	h.store()
}

// recordContinuation counts a requeue at the time limit.
func (h *history) recordContinuation() {
	h.call.Continued++
	h.tell(fmt.Sprintf("saved at the time limit, and queues again for continuation %d of %d", h.call.Continued, h.spec.Continue))
	h.store()
}

// recordExpiry sets the note of the job's last report. No later run reads it, so it is not stored.
func (h *history) recordExpiry() { h.call.Note = "saved ahead of the time limit" }

// tell gives the owner news in the job's log and in --status.
func (h *history) tell(news string) {
	h.log.Print(news)
	h.call.Note = jobrecord.Note(news)
}

func (h *history) store() { warnIf(h.log, h.call.Save()) }
