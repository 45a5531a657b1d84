package wrapper

import (
	"cmp"
	"errors"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

const noRoomNote = "the checkpoint disk is full"

// refuse ends a call whose program cannot be started, and returns the status to exit with.
func refuse(link *link, spec *jobspec.Spec, err error) int {
	if doubt, ok := errors.AsType[*jobdir.Doubt](err); ok {
		if status, left := goBackInDoubt(link, spec, doubt); left {
			return status
		}
		return endInDoubt(link, spec, doubt)
	}
	if jobdir.DiskFull(err) && link.view.requeueable() {
		link.log.Printf("%s, so the job goes back to the queue until there is room: %v", noRoomNote, err)
		// Two rounds leave the GPUs to others in between.
		wait := time.Duration(2 * cmp.Or(link.view.lease.RoundSeconds, 60) * float64(time.Second))
		if status, left := link.leave(false, func() jobrecord.Report {
			report := idleReport(link.view, spec, jobrecord.Saved, noRoomNote+"; it starts when there is room")
			report.NotBefore = link.now().Add(wait).Unix()
			return report
		}); left {
			return status
		}
	}
	return fail(link.log, err)
}

// endInDoubt ends the whole job. A script that went on would take the call for done, or
// bring the next one to the same doubt.
func endInDoubt(link *link, spec *jobspec.Spec, doubt *jobdir.Doubt) int {
	link.log.Printf("%s. It may be the same work or not, so the job ends here and nothing is lost.", doubt.Why)
	link.log.Print("Give each call a --name that is the same in every run, and submit the job again.")
	link.log.Printf("To go on from the unfinished call's checkpoint, give that call --checkpoint-dir %s", doubt.Call.CheckpointDir())
	link.publish(idleReport(link.view, spec, jobrecord.Exited, "stopped in doubt, which --name settles: "+doubt.Why))
	if link.view.job.Batch && link.slurm.Cancel(link.view.job) == nil {
		link.process.AwaitJobEnd()
	}
	return statusFault
}

// idleReport is for a run in which the program has not started. It keeps what the last run reported of the job.
func idleReport(v view, spec *jobspec.Spec, phase jobrecord.Phase, note string) jobrecord.Report {
	report, last := spec.Report(v.job.Submitted), v.lastReport()
	report.Job, report.Run, report.Phase, report.Note = v.job.Label, v.run, phase, jobrecord.Note(note)
	report.Movable = phase == jobrecord.Saved && (report.Movable || last.Movable)
	report.Paused, report.Barred, report.Finished, report.Steps = last.Paused, last.Barred, last.Finished, last.Steps
	report.Deadline, report.GPUType, report.GPUs = cmp.Or(last.Deadline, report.Deadline), last.GPUType, last.GPUs
	if last.Job != "" {
		report.Sizes = last.Sizes
	}
	return report
}
