package wrapper

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

const underSrunNote = "the srun in front of gavel-srun would not follow the size; leave it out, since gavel-srun starts the tasks itself"

// askedSize returns the GPU count that the owner asked for. The lease of an earlier run
// will do: a job that Slurm restarts by itself keeps the size that it was given.
func askedSize(past jobdir.State, v view) int {
	lease, _ := v.job.Lease()
	return cmp.Or(v.lease.AskedGPUs, lease.AskedGPUs, past.AskedSize, v.size())
}

// usableSizes returns the sizes at which the call can go on; nil if there is only the job's own.
func usableSizes(spec *jobspec.Spec, past jobdir.State, v view) []int {
	asked := askedSize(past, v)
	switch {
	case len(spec.Sizes) == 0 && (asked == v.size() || v.size() == 0):
		return nil
	case len(spec.Sizes) == 0: // the job was resized for another call
		return []int{asked}
	case len(past.BarredSizes) > 0 && len(past.ProvenSizes) == 0: // it may fail at any size
		return []int{asked}
	}
	return slices.DeleteFunc(slices.Clone(offeredSizes(spec, past)), func(size int) bool { return slices.Contains(past.BarredSizes, size) })
}

// offeredSizes is --sizes, less what the program or the form of the call rules out.
func offeredSizes(spec *jobspec.Spec, past jobdir.State) []int {
	if len(past.OnlySizes) > 0 {
		return past.OnlySizes
	}
	return spec.Sizes
}

// rightSize returns this run's size if the call can go on at it, and otherwise the size to go back to.
func rightSize(spec *jobspec.Spec, past jobdir.State, v view) int {
	usable := usableSizes(spec, past, v)
	if len(usable) == 0 || v.size() == 0 {
		return v.size()
	}
	for _, size := range slices.Concat([]int{v.size()}, past.ProvenSizes, []int{askedSize(past, v)}) {
		if slices.Contains(usable, size) {
			return size
		}
	}
	return usable[0]
}

// whyWrongSize says why the program must not run at this run's size; "" if it may.
func whyWrongSize(spec *jobspec.Spec, past jobdir.State, v view) string {
	right := rightSize(spec, past, v)
	if right == v.size() {
		return ""
	}
	why := cmp.Or(past.SizeNote, "--sizes does not list that")
	if len(spec.Sizes) == 0 {
		why = "this call has no --sizes"
	}
	return fmt.Sprintf("started on %s, and needs %d: %s", gpuCount(v.size()), right, why)
}

func gpuCount(size int) string {
	if size == 1 {
		return "1 GPU"
	}
	return strconv.Itoa(size) + " GPUs"
}

// withSizes adds the sizes to a report. That of a run at a wrong size names the one to go back to, and has no speed.
func withSizes(report jobrecord.Report, spec *jobspec.Spec, past jobdir.State, v view) jobrecord.Report {
	report.Sizes, report.GPUs = usableSizes(spec, past, v), rightSize(spec, past, v)
	report.Model = cmp.Or(past.Model, report.Model)
	if report.GPUs != v.size() {
		report.RunSteps, report.RunSeconds = 0, 0
	}
	if report.Note == "" && past.SizeNote != "" {
		report.Note = jobrecord.Note(sizeNote(report.Sizes, past.SizeNote))
	}
	return report
}

func sizeNote(usable []int, why string) string {
	return fmt.Sprintf("its sizes are cut to %s: %s", jobspec.FormatSizes(usable), why)
}

// sizeEnv returns the variables that tell the program its size.
func sizeEnv(env jobenv.Env, spec *jobspec.Spec, past jobdir.State, v view) []string {
	entries := []string{
		jobenv.Size + "=" + strconv.Itoa(v.size()),
		jobenv.AskedSize + "=" + strconv.Itoa(askedSize(past, v)),
		jobenv.Sizes + "=" + jobspec.FormatSizes(offeredSizes(spec, past)),
	}
	if askedSize(past, v) == v.size() || env.InStep() {
		return entries
	}
	return append(entries, env.Resized(v.size(), v.job.Tasks)...)
}

// recordAskedSize keeps the size that was asked for, and binds the call to it if --sizes cannot work.
func (h *history) recordAskedSize(v view, underSrun bool) {
	if len(h.spec.Sizes) == 0 || v.size() == 0 {
		return
	}
	asked := askedSize(h.call.State, v)
	h.call.AskedSize, h.call.FirstSize = asked, cmp.Or(h.call.FirstSize, v.size())
	h.call.Model = cmp.Or(h.call.Model, h.spec.Report(v.job.Submitted).Model)
	if err := h.spec.CheckAsked(asked); err != nil {
		h.recordSizes([]int{asked}, err.Error())
	} else if underSrun {
		h.recordSizes([]int{asked}, underSrunNote)
	}
}

// recordProgramsSizes takes the text of the program's marker: a list as for --sizes, and on
// a second line why it has no others. It reports whether that is news.
func (h *history) recordProgramsSizes(text string) (news bool) {
	list, why, _ := strings.Cut(text, "\n")
	sizes, err := jobspec.ParseSizes(list)
	return err == nil && len(h.spec.Sizes) > 0 && h.recordSizes(sizes, cmp.Or(why, "the program says so"))
}

func (h *history) recordSizes(sizes []int, why string) (news bool) {
	if slices.Equal(sizes, offeredSizes(h.spec, h.call.State)) {
		return false
	}
	h.call.OnlySizes, h.call.SizeNote = sizes, jobrecord.Note(why)
	if !slices.ContainsFunc(sizes, func(size int) bool { return !slices.Contains(h.call.BarredSizes, size) }) {
		h.call.BarredSizes = nil // one more try is all that is left
	}
	h.log.Print(sizeNote(sizes, why))
	h.store()
	return true
}

// recordProvenSize notes that the program has run and saved at a size. recordStop stores it.
func (h *history) recordProvenSize(size int) {
	if len(h.spec.Sizes) > 0 && size > 0 {
		others := slices.DeleteFunc(h.call.ProvenSizes, func(other int) bool { return other == size })
		h.call.ProvenSizes = slices.Insert(others, 0, size)
	}
}

// blamesSize reports whether a failure may be that of a resize, and there is a size to go back to.
func (h *history) blamesSize(v view, atOnce, outOfMemory bool) bool {
	past := h.state()
	asked, untried := askedSize(past, v), !slices.Contains(past.ProvenSizes, v.size())
	usable := usableSizes(h.spec, past, v)
	canGoBack := slices.ContainsFunc(append([]int{asked}, past.ProvenSizes...), func(size int) bool {
		return size != v.size() && slices.Contains(usable, size)
	})
	// A late failure gets one more run too: an epoch's last batch is the smallest, and may be too small.
	return canGoBack && (untried && atOnce || v.size() != asked && (outOfMemory || len(past.BarredSizes) == 0))
}

// goBackInDoubt requeues the job for the size at which a doubted call began, since its command may follow from
// the size. It reports false if that cannot be the cause.
func goBackInDoubt(link *link, spec *jobspec.Spec, doubt *jobdir.Doubt) (status int, left bool) {
	call, v := doubt.Call, link.view
	if len(spec.Sizes) == 0 || call.FirstSize == 0 || call.FirstSize == v.size() || !v.requeueable() {
		return 0, false
	}
	h := &history{spec: spec, call: call, log: link.log}
	h.recordSizes([]int{call.FirstSize}, doubt.Why+"; --name would let it change with the size")
	h.recordCheck(v, causeWrongSize)
	return link.leave(h.strandedHere(), func() jobrecord.Report {
		return withSizes(idleReport(link.view, spec, jobrecord.Saved, call.Note), spec, call.State, link.view)
	})
}
