package program

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
)

const (
	// followTick is how often a follower lists the control directory. The program
	// works on meanwhile, so a late look costs nothing.
	followTick = 250 * time.Millisecond
	// stopTick takes its place while a stop is wanted.
	stopTick = 20 * time.Millisecond
)

// Follow stops the program when the lead's marker says so. It reports true once the
// program has been stopped for a checkpoint, and false if it should end by itself.
func (s *Stopper) Follow() bool {
	for {
		markers := s.Markers()
		s.process.takeRelayed(markers)
		if markers[control.Stop] {
			s.StepStop(markers)
		} else if !markers.Stopping() {
			s.Thaw()
		}
		stopped := s.Stopped(markers)
		if stopped {
			s.process.Reap()
		}
		switch {
		case stopped && s.Finished(s.Markers()):
			s.Thaw()
			return false
		case stopped, s.process.terminated && markers.Stopping():
			if len(s.frozen) > 0 {
				s.Mark(control.Cut)
			}
			if stopped {
				s.tellIfDied()
				s.KillRest(markers)
			}
			s.process.KillAll()
			return true
		case s.process.terminated, s.process.exited && !s.signalled:
			return false
		case markers[control.Stop]:
			s.process.Wait(stopTick)
		default:
			s.process.Wait(followTick)
		}
	}
}
