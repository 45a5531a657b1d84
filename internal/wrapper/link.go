package wrapper

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

const (
	// patience is how long the start and the end of a program wait for a Slurm that is away.
	patience = 20 * time.Second
	// quietRead is the longest time between two reads of a job that has no lease.
	quietRead = 3 * time.Minute
)

// link is the lead's view of Slurm.
type link struct {
	// job is the last record read; its ID is empty before the first. It is fresh
	// unless a later read has failed.
	job   scontrol.Job
	fresh bool
	// lease is the controller's record for this run; leased is set if there is one.
	lease  jobrecord.Lease
	leased bool
	// nextRead and nextReport keep the load on Slurm to two of each a round.
	nextRead, nextReport time.Time
	// trouble is the fault that the last request met, so that it is logged once.
	trouble error
}

// connect reads the job for the first time.
func (l *lead) connect() {
	l.run = envInt("SLURM_RESTART_COUNT")
	l.persist(patience, func() bool {
		job, err := scontrol.Own()
		if l.note(err) {
			l.run = job.Run // the variable may be inherited from the job that submitted this one
			l.take(job)
		}
		return err == nil
	})
}

// persist repeats try until it succeeds, the limit has passed or the job is ended.
func (l *lead) persist(limit time.Duration, try func() bool) {
	for start := time.Now(); !try() && time.Since(start) < limit && !l.terminated && !l.hopeless(); {
		l.sleep(5 * pace(start))
	}
}

func (l *lead) hopeless() bool {
	return errors.Is(l.trouble, scontrol.ErrNoSlurm) || errors.Is(l.trouble, scontrol.ErrNoJob)
}

// note logs the first of a series of faults, and reports whether there was none.
func (l *lead) note(err error) bool {
	if err != nil && (l.trouble == nil || err.Error() != l.trouble.Error()) {
		warnOf(err)
	}
	l.trouble = err
	return err == nil
}

// refresh reads the job, and reports whether that worked.
func (l *lead) refresh() bool {
	l.rung = false
	job, err := scontrol.Own()
	if err == nil {
		l.take(job)
	} else {
		l.fresh = false
		l.note(err)
	}
	l.nextRead = time.Now().Add(l.interval())
	return err == nil
}

func (l *lead) take(job scontrol.Job) {
	l.job, l.fresh = job, true
	// A lease that already speaks of the next run leaves this one's placement as it was.
	record, found := job.Lease()
	if l.lease.StopUntil = 0; found && record.Run == l.run {
		if record.RoundSeconds != l.lease.RoundSeconds {
			l.nextReport = time.Time{}
		}
		l.lease, l.leased = record, true
	}
}

// interval returns the time between two reads. Without a lease it grows, since a
// controller that wants something rings.
func (l *lead) interval() time.Duration {
	if l.lease.RoundSeconds > 0 {
		return max(time.Duration(l.lease.RoundSeconds/2*float64(time.Second)), 500*time.Millisecond)
	}
	return min(max(time.Since(l.meter.launched), 2*time.Second), quietRead)
}

func (l *lead) due() bool { return l.rung || !time.Now().Before(l.nextRead) }

// sync reads the lease, and writes a report if one is due or there is news.
func (l *lead) sync(news bool) {
	if news {
		l.nextReport = time.Time{}
	}
	if l.refresh() && !time.Now().Before(l.nextReport) && l.wanted() == noCause {
		l.publish(jobrecord.Running)
		l.prune()
	}
}

// publish writes a report beside the text that was last read.
func (l *lead) publish(phase jobrecord.Phase) {
	if !l.fresh || l.job.Run != l.run {
		return
	}
	l.nextRead = time.Now().Add(l.interval())
	if l.note(scontrol.Publish(l.job, l.report(phase))) {
		l.nextReport = l.nextRead
	}
}

func (l *lead) report(phase jobrecord.Phase) jobrecord.Report {
	report := l.spec.Report(l.call.Submitted)
	last, _ := l.job.Report()
	report.Job, report.Run, report.Phase, report.Paused = l.job.Label, l.run, phase, last.Paused

	obstacle := l.obstacle()
	report.Movable = phase == jobrecord.Saving || phase == jobrecord.Saved || phase == jobrecord.Running && obstacle == ""
	report.Note = l.call.Note
	if phase == jobrecord.Running {
		report.Note = cmp.Or(obstacle, l.call.Note)
	}
	report.Share = report.Share && !l.call.Alone
	report.Barred = l.call.Barred

	measured := l.meter.read()
	report.GPUType, report.Steps = l.gpuType(), measured.steps
	report.StartSeconds, report.SaveSeconds = milliseconds(measured.startSeconds), milliseconds(l.call.SaveSeconds)
	if l.strayed() {
		report.GPUType = l.call.FirstType
	}
	// A count that leaps would have the controller ignore the whole report.
	believed := report
	if believed.RunSteps, believed.RunSeconds = measured.runSteps, milliseconds(measured.runSeconds); believed.Validate() == nil {
		return believed
	}
	return report
}

func milliseconds(seconds float64) float64 { return math.Round(seconds*1000) / 1000 }

// gpuType returns the type that Slurm allocated, or failing that the one planned.
func (l *lead) gpuType() string { return cmp.Or(l.job.GPUType, l.lease.GPUType) }

func (l *lead) paused() bool {
	last, _ := l.job.Report()
	return last.Paused
}

// obstacle returns why the job cannot be moved now, or "" if it can.
func (l *lead) obstacle() string {
	switch {
	case !l.job.Batch:
		return "only batch jobs can be requeued"
	case !l.armed:
		return "no --signal, --framework or --restartable was given, and no GavelIterator is ready"
	case !l.job.Requeue:
		return "the job may not be requeued (--no-requeue)"
	case l.call.Stalls >= maxStalls:
		return stalledNote
	case time.Now().Before(l.deafUntil):
		return l.deaf
	case l.call.Crowded():
		return "several calls of gavel-srun are running at once"
	}
	return ""
}

// leave gives up the GPUs of a program that is no longer running. It reports
// false if Slurm refuses, and otherwise returns only when the run is over.
func (l *lead) leave(why cause) (status int, left bool) {
	if why == causeTimeLimit {
		return l.expire(), true
	}
	for start := time.Now(); !l.terminated; l.sleep(5 * pace(start)) {
		switch read := l.refresh(); {
		case !read && errors.Is(l.trouble, scontrol.ErrNoJob):
			return statusTerminated, true
		case !read && l.hopeless(), read && (!l.job.Requeue || !l.job.Batch):
			return 0, false
		case !read:
			continue
		case l.job.Run != l.run:
			return l.linger(), true
		}
		// The requeue ends this process, so the last report goes first.
		l.publish(jobrecord.Saved)
		requeue := scontrol.Requeue
		if l.paused() || why == causeStrayed && l.call.Strays > maxStrays {
			requeue = scontrol.RequeueHeld
		}
		// Slurm's TERM can reach scontrol before it has printed its answer.
		err := requeue(l.job)
		if l.wait(0); !l.terminated && l.note(err) {
			l.sleep(patience) // success only means that Slurm had nothing against it
		}
	}
	return l.linger(), true
}

// expire ends a job that has saved ahead of its time limit. It is not requeued,
// since the limit bounds the sum of all runs.
func (l *lead) expire() int {
	say("the time limit is near; to go on in a new job, give it --checkpoint-dir %s", l.checkpointDir)
	l.call.Note = "saved ahead of the time limit"
	l.persist(patience, l.refresh)
	l.publish(jobrecord.Exited)
	if !l.job.Batch {
		return statusTimeLimit // someone at a terminal may want the last minutes
	}
	l.note(scontrol.Expire(l.job))
	// A site's OverTimeLimit may let the job stay for ever.
	if l.sleep(time.Until(l.job.End) + 2*time.Minute); l.terminated {
		return l.linger()
	}
	return statusTimeLimit
}
