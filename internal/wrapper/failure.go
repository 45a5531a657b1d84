package wrapper

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/progress"
)

const (
	// maxSharedFailures is how often a job may fail in a pair before it is never paired again.
	maxSharedFailures = 8
	// A program has failed at once if it did so within firstSteps, and within
	// firstTime on top of its usual start-up.
	firstSteps = 5
	firstTime  = 2 * time.Minute
)

// outOfMemory matches what PyTorch, JAX and TensorFlow print when a GPU is full.
var outOfMemory = regexp.MustCompile(`(?i)(cuda|hip)( error:)? out of memory|OutOfMemoryError|RESOURCE_EXHAUSTED|ResourceExhaustedError|CUBLAS_STATUS_ALLOC_FAILED`)

// errorLog is the file that has the job's standard error, from some point on.
type errorLog struct {
	path string
	from int64
}

func errorLogFromNow(path string) errorLog {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return errorLog{path: path, from: info.Size()}
	}
	return errorLog{}
}

// tail returns enough of the end for the tracebacks of several ranks.
func (e errorLog) tail() []byte {
	const length = 64 << 10
	file, err := os.Open(e.path)
	if err != nil {
		return nil
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd) // at worst, nothing is read
	text, _ := io.ReadAll(io.NewSectionReader(file, max(e.from, size-length), length))
	return text
}

// failedRun is a run whose program has failed by itself.
type failedRun struct {
	// stoppable is as in stopRules, and done is set if the program had made that marker.
	stoppable, done bool
	// outOfMemory is set if its last output says that the GPU's memory ran out.
	outOfMemory bool
	// unanswered is set if it says that an srun had no answer from slurmctld.
	unanswered bool
	// diskFull is set if nothing more can be written among its checkpoints.
	diskFull bool
	measured progress.Reading
	lasted   time.Duration
}

// failure is what is to blame for a failed run.
type failure int

const (
	ownFailure  failure = iota // the program, so the failure is passed through
	pairFailure                // perhaps the other job on its GPU
	diskFailure                // a full disk, on which its next run waits for room
	srunFailure                // slurmctld, which did not answer an srun
	typeFailure                // perhaps the GPU type to which it was moved
	sizeFailure                // perhaps the size that it was given
)

// diagnose tells whether a program that has failed deserves another run in another place.
func (h *history) diagnose(v view, run failedRun) failure {
	call, gpu := h.call, v.gpuType()
	done := run.done || h.spec.Steps > 0 && run.measured.Steps >= h.spec.Steps
	usualStart := time.Duration(call.StartSeconds * float64(time.Second))
	atOnce := !done && max(run.measured.Steps-call.Steps, run.measured.RunSteps) <= firstSteps && run.lasted < firstTime+2*usualStart
	// Only a job that was or is movable, or that lists sizes, has declared its script safe to rerun.
	safe := run.stoppable || len(call.Proven) > 0 || v.size() != askedSize(call.State, v)
	switch {
	case !safe || !v.requeueable() || call.HasConcurrentCall():
		return ownFailure
	case run.diskFull && call.Stalls < maxStalls:
		return diskFailure
	case run.unanswered && call.Stalls < maxStalls:
		return srunFailure
	case run.unanswered, !v.leased:
		return ownFailure
	case !done && h.blamesSize(v, atOnce, run.outOfMemory):
		return sizeFailure
	case (v.lease.Shared || v.job.GPUs.Sharded()) && h.spec.Share && !call.Alone:
		return pairFailure
	case gpu == "" || slices.Contains(call.Barred, gpu) || !slices.ContainsFunc(call.Proven, func(other string) bool { return other != gpu }):
		return ownFailure
	case run.outOfMemory, atOnce && !slices.Contains(call.Proven, gpu):
		return typeFailure
	case !done && gpu != call.FirstType && len(call.Barred) == 0:
		// Memory may peak only at a validation. One more run is a small price for a fault of its own.
		return typeFailure
	}
	return ownFailure
}

// recordFailure notes what must be different in the next run.
func (h *history) recordFailure(kind failure, v view, status int) {
	switch kind {
	case pairFailure:
		h.call.Alone = true
		h.call.SharedFailures++
		h.tell(fmt.Sprintf("failed with status %d on a shared GPU; its next run gets a whole one", status))
	case diskFailure:
		h.call.Stalls++
		h.tell(fmt.Sprintf("failed with status %d while %s; it resumes when there is room", status, noRoomNote))
	case srunFailure:
		h.call.Stalls++
		h.tell(fmt.Sprintf("failed with status %d after srun had no answer from slurmctld; it gets another run", status))
	case typeFailure:
		h.call.Barred = append(h.call.Barred, v.gpuType())
		h.tell(fmt.Sprintf("failed with status %d on %s, having run well elsewhere; that type is barred", status, v.gpuType()))
	case sizeFailure:
		h.call.BarredSizes = append(h.call.BarredSizes, v.size())
		h.call.SizeNote = fmt.Sprintf("it failed with status %d on %s", status, gpuCount(v.size()))
		h.tell(h.call.SizeNote + ", so that size is barred")
	}
	h.store()
}
