package wrapper

import (
	"cmp"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
)

// listen takes in the program's steps and notes, and reports whether there is news for its owner.
func (l *lead) listen(markers control.Markers) (news bool) {
	past, updates := l.history.state(), ""
	// An optimizer's steps may not be those of --steps, or of the counts that earlier runs gave.
	if markers[control.Updates] && !markers[control.Ready] && l.spec.Steps == 0 && (past.Steps == 0 || past.Inferred) {
		updates = l.dirs.control.Path(control.Updates)
	}
	l.source.FallBackOn(updates)
	l.source.Sample()
	if markers[control.Several] {
		l.history.recordSeveral()
	}
	noted := markers[control.Note] && l.history.recordNote(l.dirs.control.Text(control.Note))
	resized := l.listenForSizes(markers)
	return l.history.recordFirstCount(l.meter.Read()) || noted || resized
}

func (l *lead) listenForSizes(markers control.Markers) (news bool) {
	return markers[control.Sizes] && l.history.recordProgramsSizes(l.dirs.control.Text(control.Sizes))
}

// inspect looks for what would make a stop fail. That is too dear for every poll, so it goes with each read of the job.
func (l *lead) inspect(markers control.Markers) {
	last, launched := l.hindrance, l.meter.Launched()
	switch l.hindrance = ""; {
	case !l.rules.stoppable:
	case !l.dirs.hasRoom(l.history.state()):
		l.hindrance = noRoomNote
	case !markers[control.Ready] && !l.viaSrun && time.Since(launched) > max(l.spec.Grace, minStartUp) && l.stopper.LacksHandler():
		l.hindrance = noHandlerNote(l.spec)
	}
	if l.hindrance != "" && l.hindrance != last && l.hindrance != l.rules.ignored.reason {
		l.log.Printf("the job cannot be moved for now: %s", l.hindrance)
	}
	if changed := l.updateStoppable(markers); changed {
		l.link.hurryReport()
	}
}

// minStartUp is the least time that a program gets to set up its handler before the owner is told.
const minStartUp = 2 * time.Minute

// updateStoppable notes whether the program can be stopped, and reports a change.
func (l *lead) updateStoppable(markers control.Markers) (changed bool) {
	stoppable := markers[control.Ready] && !markers[control.Fixed] || l.spec.Movable() && markers.TakesSignal()
	veto := l.hindrance
	for _, marker := range []control.Marker{control.Unsafe, control.Fixed} {
		if markers[marker] && !stoppable {
			veto = cmp.Or(jobrecord.Note(l.dirs.control.Text(marker)), "the program has asked not to be moved")
		}
	}
	first := stoppable && !l.rules.stoppable
	changed = l.rules.setStoppable(stoppable, veto)
	l.link.polls = stoppable && !l.process.HearsSIGCONT()
	if past := l.history.state(); first && past.First == l.link.view.run && l.relaunches == 0 {
		if l.dirs.warnIfLocal(); past.Twin != "" {
			l.log.Printf("this job will not be moved for now: %s", twinNote(past.Twin))
		}
	}
	return changed
}
