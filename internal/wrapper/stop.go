package wrapper

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

// stopTick is the shortest time between two looks at a program that is stopping.
const stopTick = 20 * time.Millisecond

// cause is why a run ends before the program's work does, in words for the log.
type cause string

const (
	noCause        cause = ""
	causeOrder     cause = "the scheduler wants the GPUs"
	causePause     cause = "the job is paused"
	causeTimeLimit cause = "the time limit is near"
	causeProgram   cause = "the program has begun to stop"
	causeFailure   cause = "the program has failed"
	causeStrayed   cause = "the GPU type has changed"
)

// wanted returns the cause to stop the program, as the job was last read.
func (l *lead) wanted() cause {
	now := time.Now()
	ordered := now.Unix() < l.lease.StopUntil
	switch {
	case l.job.State != "RUNNING" || l.job.Run != l.run:
		return noCause // Slurm also sends CONT when it ends a job
	case l.nearLimit(now):
		return causeTimeLimit
	case !ordered && !l.paused() || l.obstacle() != "":
		return noCause
	case l.paused():
		return causePause
	}
	return causeOrder
}

// nearLimit reports whether it is time to save ahead of the time limit. That is
// the grace time before it, but a short run keeps most of its time.
func (l *lead) nearLimit(now time.Time) bool {
	if l.job.End.IsZero() || l.job.End.Equal(l.limitMet) || !l.armed || l.spec.Restartable {
		return false
	}
	lastSave := time.Duration(l.call.SaveSeconds * float64(time.Second))
	return l.job.End.Sub(now) <= min(l.spec.Grace, max(l.job.End.Sub(l.job.Started)/4, 2*lastSave))
}

// checkpoint asks the program to save and exit, and reports whether it is gone.
// If not, it never took the order or it had finished, and nothing was done to it.
func (l *lead) checkpoint(why cause) bool {
	if why == causeTimeLimit && l.refresh() && l.wanted() != why {
		return false // the limit has been raised
	}
	if l.workDone(l.marks()) && why != causeProgram {
		l.giveUp(why, "the program has done its steps, and is about to end")
		return false
	}
	if !l.control.mark(markStop) && why != causeProgram {
		l.giveUp(why, "its directory cannot be written, so a checkpoint might not be either")
		return false
	}
	before := jobdir.Checkpoints(".")
	for asked := time.Now(); l.deliver(why, asked); {
		heard := time.Now()
		l.meter.pause(true)
		end, m := l.awaitSave(why, heard)
		switch {
		case end == saveDropped:
			l.meter.pause(false)
			continue
		case end == saveCancelled:
			return false
		case end == saveHung:
			l.killAll()
			l.tell(fmt.Sprintf("a checkpoint took more than the grace time of %s, and the program was killed", l.spec.Grace))
		case l.finishedAnyway(m):
			l.withdraw()
			return false
		default:
			l.call.SaveSeconds, l.call.Note = time.Since(heard).Seconds(), ""
			say("stopped in %.1f s", l.call.SaveSeconds)
			l.clear(m)
			l.pruneStrewn(before)
		}
		l.closeTaps()
		l.recordStop(end)
		return true
	}
	return false
}

// deliver waits until the program has taken the order to stop, and reports
// whether it has. A program that has not is never killed.
func (l *lead) deliver(why cause, asked time.Time) bool {
	for ; !l.terminated; l.wait(pace(asked)) {
		if !l.relay {
			l.heed(l.marks())
		}
		m := l.marks()
		l.sample()
		if m.heard() {
			return true
		}
		if l.arm(m); l.due() {
			l.refresh()
		}
		switch {
		case time.Since(asked) > l.spec.Grace:
			l.giveUp(why, l.unheard(m))
		case !l.over(m) && l.wanted() != noCause:
			continue
		}
		// The marker goes first: a follower that saw it may be delivering just now.
		if l.control.unmark(markStop); l.marks().heard() {
			l.control.mark(markStop)
			return true
		}
		l.thaw()
		l.nextRead, l.nextReport = time.Time{}, time.Time{}
		break
	}
	return false
}

func (l *lead) unheard(m marks) string {
	if m[markReady] || l.spec.Warning() == 0 {
		return fmt.Sprintf("the program came to no step's end within the grace time of %s", l.spec.Grace)
	}
	return "the program has no handler for " + unix.SignalName(l.spec.Warning())
}

// giveUp leaves a program alone that cannot be stopped now, for longer each time.
func (l *lead) giveUp(why cause, reason string) {
	if reason != l.deaf {
		say("%s, but %s; it runs on", why, reason)
	}
	if why == causeTimeLimit {
		l.limitMet = l.job.End
	}
	l.deaf, l.deafUntil = reason, time.Now().Add(l.spec.Grace<<min(l.deafCount, 10))
	l.deafCount++
	l.nextRead, l.nextReport = time.Time{}, time.Time{}
}

// saveEnd is how a save has ended.
type saveEnd int

const (
	saveDone      saveEnd = iota
	saveHung              // the grace time has passed
	saveDropped           // the iterator has gone back to work
	saveCancelled         // the job is being ended
)

// awaitSave waits for a program that has taken the order to stop.
func (l *lead) awaitSave(why cause, heard time.Time) (saveEnd, marks) {
	say("%s; waiting up to %s for a checkpoint", why, l.spec.Grace)
	for reported := false; ; l.wait(min(pace(heard), 5*stopTick)) {
		m := l.marks()
		if !l.relay {
			l.heed(m)
		}
		switch {
		case l.terminated:
			return saveCancelled, m
		case !m.heard():
			return saveDropped, m
		case l.stopped(m) && (m.saved() || l.relay || !m.followed()):
			return saveDone, l.marks()
		case time.Since(heard) > l.spec.Grace:
			return saveHung, m
		case !reported && time.Since(heard) > time.Second:
			// A quicker save is over before anybody could use the news.
			reported = true
			l.refresh()
			l.publish(jobrecord.Saving)
		}
	}
}

func (l *lead) workDone(m marks) bool {
	return m[markDone] || !m[markReady] && l.spec.Steps > 0 && l.meter.read().steps >= l.spec.Steps
}

// finishedAnyway reports whether the program has done all its work as it was told to stop.
func (l *lead) finishedAnyway(m marks) bool {
	if l.reap(); l.exited {
		l.closeTaps()
	}
	if l.sample(); l.workDone(m) {
		m[markDone] = true
	}
	return l.complete(m)
}

// withdraw takes back an order that turned out to be needless.
func (l *lead) withdraw() {
	l.control.unmark(markStop, markWarned, markSaving)
	l.control.mark(markDone)
	l.thaw()
}

// pruneStrewn prunes the checkpoints that Lightning wrote to the working
// directory for this call. Others there may be another job's.
func (l *lead) pruneStrewn(before []string) {
	if l.spec.Framework != "lightning" {
		return
	}
	fresh := slices.DeleteFunc(jobdir.Checkpoints("."), func(path string) bool { return slices.Contains(before, path) })
	if len(fresh) == 1 {
		var err error
		l.call.Strewn, err = jobdir.Prune(append(l.call.Strewn, fresh[0]), l.spec.Keep)
		warnOf(err)
	}
}

// tell gives the owner news in the job's log and in --status.
func (l *lead) tell(news string) {
	say("%s", news)
	l.call.Note = news
}
