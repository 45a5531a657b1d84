package wrapper

import (
	"cmp"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

const (
	// saveTick is the longest time between two looks at a program that is saving.
	saveTick = 100 * time.Millisecond
	// longStep is how long a program may take to come to a step's end before the controller is told to wait.
	longStep = 5 * time.Second
)

// stopRequest is one attempt to have the program save and exit.
type stopRequest struct {
	why  cause
	made time.Time
	// external lists the checkpoints that were in the working directory then.
	external []string
}

// requestStop sets the marker that asks the program to stop, unless it is better left alone.
func (l *lead) requestStop(why cause) (request stopRequest, made bool) {
	if why == causeTimeLimit && l.link.read() == nil && l.rules.wanted(l.link.view) != why {
		return stopRequest{}, false // the limit has been raised
	}
	if why != causeProgram && workDone(l.spec, l.stopper.Markers(), l.meter.Read()) {
		l.giveUp(why, "the program has done its steps, and is about to end")
		return stopRequest{}, false
	}
	// A Lightning script may have Slurm warn it of the limit, and then requeues its job itself.
	if why == causeTimeLimit && l.stopper.Markers()[control.Adapter] && !l.rules.mayContinue() && l.spec.Framework == "" {
		l.stopper.Mark(control.Save)
		l.rules.triedLimit = l.link.view.job.End
		l.log.Printf("%s, so the program saves and runs on; %s", why, l.dirs.howToContinue())
		return stopRequest{}, false
	}
	if (why == causeOrder || why == causePause || why == causeReserved || why == causeShrunk) && jobdir.Probe(l.dirs.checkpoints) != nil {
		l.giveUp(why, "its directory cannot be written, so a checkpoint might not be either")
		return stopRequest{}, false
	}
	// A program that watches for the marker may be gone a moment after it, so its shells are frozen first.
	if markers := l.stopper.Markers(); markers[control.Ready] && !l.viaSrun {
		l.stopper.StepStop(markers)
	}
	if marked := l.stopper.Mark(control.Stop); !marked && why != causeProgram {
		l.stopper.Thaw()
		l.giveUp(why, "its directory cannot be written, so a checkpoint might not be either")
		return stopRequest{}, false
	}
	return stopRequest{why: why, external: l.dirs.external(), made: time.Now()}, true
}

// ask waits until the program has taken the request, and reports whether it has.
// If not, the request is withdrawn: such a program is never killed.
func (l *lead) ask(request stopRequest) (taken bool) {
	defer func() { l.rules.taken = false }()
	for ; !l.process.Terminated(); l.process.Wait(pollInterval(request.made)) {
		if !l.viaSrun {
			l.stopper.StepStop(l.stopper.Markers())
		}
		markers := l.stopper.Markers()
		l.source.Sample()
		if markers.Stopping() {
			return true
		}
		// This is judged before the read, which may take longer than the grace time.
		overdue := time.Since(request.made) > l.spec.Grace
		l.updateStoppable(markers)
		if l.link.readDue() {
			_ = l.link.read() // the last view will do
		}
		if markers[control.Ready] && !l.rules.taken && time.Since(request.made) > longStep && l.rules.wanted(l.link.view) == causeOrder {
			l.rules.taken = true
			l.publish(jobrecord.Saving)
		}
		if overdue {
			l.giveUp(request.why, whyIgnored(l.spec, markers))
		} else if !l.programOver(markers) && l.rules.wanted(l.link.view) != noCause {
			continue
		}
		// The marker goes first: a follower that saw it may be signalling just now.
		if l.dirs.control.Remove(control.Stop); l.stopper.Markers().Stopping() {
			l.stopper.Mark(control.Stop)
			return true
		}
		l.stopper.Thaw()
		l.link.hurry()
		return false
	}
	return false
}

// giveUp leaves a program alone that cannot be stopped now, and lets the controller know.
func (l *lead) giveUp(why cause, reason string) {
	if isNew := l.rules.recordIgnored(l.link.view, why, reason); isNew {
		l.log.Printf("%s, but %s; it runs on", why, reason)
	}
	l.link.hurry()
}

// saveEnd is how a save has ended.
type saveEnd int

const (
	saveDone      saveEnd = iota
	saveTimedOut          // the grace time has passed, and the program was killed
	saveDied              // the program did not live to finish it
	saveCalledOff         // the program has gone back to work
	saveNeedless          // the program had done all its work
	saveCancelled         // the job is being ended
)

// save sees a save to its end. After saveDone, saveTimedOut and saveDied nothing is left of
// the program, and the run is on record.
func (l *lead) save(request stopRequest) saveEnd {
	l.meter.Pause()
	l.log.Printf("%s; waiting up to %s for a checkpoint", request.why, l.spec.Grace)
	end, markers, took := l.awaitSave()
	switch end {
	case saveCancelled:
		return end
	case saveCalledOff:
		l.meter.Resume()
		return end
	case saveTimedOut:
		l.process.KillAll()
		l.history.recordKilledSave()
	case saveDone:
		if l.process.Reap(); l.process.Exited() {
			l.source.CloseOutput()
		}
		l.source.Sample()
		markers[control.Done] = workDone(l.spec, markers, l.meter.Read())
		if l.stopper.Finished(markers) {
			l.stopper.Mark(control.Done)
			l.dirs.control.Remove(control.Stop, control.Signalled, control.Saving)
			l.stopper.Thaw()
			return saveNeedless
		}
		died := l.howSaveDied(markers)
		if died == "" {
			l.log.Printf("stopped in %.1f s", took.Seconds())
		}
		if l.stopper.KillRest(markers); died == "" {
			l.history.recordSave(took, jobdir.NewestSize(l.dirs.checkpoints), l.dirs.pruneExternal(l.history.state(), request.external))
		} else {
			l.history.recordDeadSave(died)
			end = saveDied
		}
	}
	l.source.CloseOutput()
	l.source.Sample()
	l.listenForSizes(markers) // only a save shows whether the ranks' states are alike
	l.history.recordStop(stoppedRun{
		gpuType: l.link.view.gpuType(), size: l.link.view.size(), measured: l.meter.Read(),
		saved: end == saveDone, unwritten: l.dirs.unwritten(),
	})
	l.prune()
	return end
}

// howSaveDied says why a save that has ended cannot be trusted; "" if it can.
func (l *lead) howSaveDied(markers control.Markers) string {
	switch died := l.stopper.Died(); {
	case died != "":
		return died
	case markers.SaveComplete() || l.spec.Restartable && !markers[control.Saving]:
		return ""
	case markers[control.Saving]:
		return "the program ended before it had said that its checkpoint was whole"
	case jobdir.DiskFull(jobdir.Probe(l.dirs.checkpoints)):
		return "the checkpoint disk is full"
	}
	return ""
}

// awaitSave waits for a program that has begun to stop. It returns the markers as they
// were at the end, and how long a save took that is done.
func (l *lead) awaitSave() (end saveEnd, markers control.Markers, took time.Duration) {
	var ended time.Time
	for began, reported := time.Now(), false; ; l.process.Wait(min(pollInterval(began), saveTick)) {
		markers = l.stopper.Markers()
		if !l.viaSrun {
			l.stopper.StepStop(markers)
		}
		switch {
		case l.process.Terminated():
			return saveCancelled, markers, 0
		case !markers.Stopping():
			return saveCalledOff, markers, 0
		case l.stopper.Stopped(markers) && (markers.SaveComplete() || l.viaSrun || !markers.HasFollowers()):
			return saveDone, l.stopper.Markers(), cmp.Or(ended, time.Now()).Sub(began)
		case time.Since(began) > l.spec.Grace:
			return saveTimedOut, markers, 0
		case !reported && time.Since(began) > time.Second:
			// A quicker save is over before anybody could use the news.
			reported, ended = true, l.reportSaving()
		}
	}
}

// reportSaving reports that a save is under way. A slow Slurm may answer long after
// its end, so the program is watched meanwhile. It returns that end, if there was one.
func (l *lead) reportSaving() (ended time.Time) {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		if l.link.read() == nil {
			l.publish(jobrecord.Saving)
		}
	}()
	for {
		select {
		case <-answered:
			return ended
		case <-time.After(saveTick): // not Wait, which would reap scontrol
		}
		markers := l.stopper.Markers()
		over := markers.SaveComplete() || !markers.HasFollowers() && (l.viaSrun || l.stopper.Stopped(markers))
		if over && ended.IsZero() {
			ended = time.Now()
		}
	}
}
