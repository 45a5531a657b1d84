package program

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/progress"
)

// settleTime is how long launchers, loaders and loggers get to wind up after a save.
const settleTime = 2 * time.Second

// Stopper has the part of a program that runs on this node save and exit.
type Stopper struct {
	process *Process
	system  System
	spec    *jobspec.Spec
	control control.Dir
	// roots returns the pids of the program's first processes.
	roots func(proctree.Tree) []int

	// frozen are the shells that were stopped so as not to run their next line.
	frozen []proctree.Process
	// awaited are the processes whose exit ends the save.
	awaited []proctree.Process
	// signalled is set once this process has sent the signal to save, and
	// delegated once it has started messengers to do so.
	signalled, delegated bool
}

// NewStopper returns a Stopper for whatever process starts.
func NewStopper(process *Process, spec *jobspec.Spec, dir control.Dir) *Stopper {
	return &Stopper{
		process: process, system: process.system, spec: spec, control: dir,
		roots: func(proctree.Tree) []int { return []int{process.pid} },
	}
}

// Markers reads the control directory. A signal that this process sent counts
// even if its marker could not be written.
func (s *Stopper) Markers() control.Markers {
	markers := s.control.Read()
	if s.signalled {
		markers[control.Signalled] = true
	}
	return markers
}

// Mark sets a marker, and reports whether it could. A failure is logged.
func (s *Stopper) Mark(marker control.Marker) bool {
	err := s.control.Set(marker)
	if err != nil {
		s.process.log.Printf("warning: %v", err)
	}
	return err == nil
}

// StepStop takes the next step towards a checkpoint. It is called for as long as one is wanted.
func (s *Stopper) StepStop(markers control.Markers) {
	switch {
	case s.signalled || s.process.exited || s.process.messengers != 0 || s.delegated && markers[control.Signalled]:
	case markers[control.Ready] || markers[control.Saving]:
		s.holdShells()
	case s.spec.Movable() && !markers.SaveComplete():
		s.signalSave()
	}
}

// holdShells keeps the shells frozen while a program that uses the markers comes to its stop.
func (s *Stopper) holdShells() {
	gone := func(p proctree.Process) bool { return !s.system.Alive(p) }
	// The markers are read last, so that they are no older than an exit.
	if len(s.awaited) > 0 && (!slices.ContainsFunc(s.awaited, gone) || s.Markers().Stopping()) {
		return
	}
	s.Thaw() // a program has ended in the ordinary way
	tree := s.system.Processes()
	if survey := tree.Survey(0, s.roots(tree)...); len(survey.Workers) > 0 {
		s.freeze(tree.Above(survey.Workers, survey.Shells))
		s.awaited = survey.Workers
	}
}

// signalSave signals the trainers, if they are ready for it.
func (s *Stopper) signalSave() {
	tree := s.system.Processes()
	signal := cmp.Or(s.spec.SaveSignal(), syscall.SIGTERM)
	survey := tree.Survey(signal, s.roots(tree)...)
	if s.spec.Restartable && len(survey.Trainers) == 0 && !survey.Remote {
		survey.Trainers = survey.Workers
	}
	if survey.Remote && !s.process.env.InStep() {
		s.delegate(tree.Above(survey.Workers, survey.Shells))
		return
	}
	switch {
	case len(survey.Trainers) > 0:
		s.freeze(tree.Above(survey.Trainers, survey.Shells))
	case s.spec.Restartable:
		s.freeze(survey.Shells) // a script between two commands
	}
	s.awaited = slices.DeleteFunc(survey.Trainers, func(p proctree.Process) bool { return !s.system.Signal(p, signal) })
	if s.signalled = len(s.awaited) > 0 || s.spec.Restartable && len(s.frozen) > 0; s.signalled {
		s.Mark(control.Signalled)
	} else {
		s.Thaw()
	}
}

// delegate reaches the trainers that the program started through its own srun.
// srun itself would pass a signal to their data loaders as well.
func (s *Stopper) delegate(shells []proctree.Process) {
	if s.delegated { // the last messengers found no tasks: the step had ended, or not begun
		s.Thaw()
		s.process.Sleep(time.Second)
		return
	}
	s.freeze(shells)
	if err := startMessengers(s.process, s.spec, s.control); err != nil {
		s.process.log.Printf("cannot reach the program's tasks: %v", err)
	}
	s.delegated = true
}

// Stopped reports whether this node's part of a checkpoint is over.
func (s *Stopper) Stopped(markers control.Markers) bool {
	switch {
	case markers.SaveComplete():
		return true
	case s.process.messengers != 0:
		return false
	case s.delegated:
		return markers[control.Signalled]
	case s.signalled, markers[control.Saving] && len(s.awaited) > 0:
		return !slices.ContainsFunc(s.awaited, s.system.Alive)
	}
	return s.process.exited && markers.Stopping()
}

// Finished reports whether a program that has stopped had done all its work anyway,
// as far as the control directory tells. Reap first, so that a failure is known.
func (s *Stopper) Finished(markers control.Markers) bool {
	if markers.SaveComplete() || markers[control.Cut] || s.process.exited && s.process.status != 0 {
		return false
	}
	steps, _, _ := progress.ReadFile(s.control.ProgressFile())
	return markers[control.Done] || s.spec.Steps > 0 && steps >= s.spec.Steps
}

func (s *Stopper) freeze(shells []proctree.Process) {
	for _, shell := range shells {
		s.system.Signal(shell, syscall.SIGSTOP)
	}
	s.frozen = shells
}

// Thaw lets the program carry on as if it had never been asked to stop.
func (s *Stopper) Thaw() {
	for _, shell := range s.frozen {
		s.system.Signal(shell, syscall.SIGCONT)
	}
	s.frozen, s.awaited, s.signalled, s.delegated = nil, nil, false, false
}

// KillRest ends what is left of a program that has saved, once that has had time to wind up.
func (s *Stopper) KillRest(markers control.Markers) {
	busy := func(p proctree.Process) bool {
		return p.PID != s.process.witness.pid && !slices.ContainsFunc(s.frozen, func(shell proctree.Process) bool { return shell.PID == p.PID })
	}
	// A program that asked for its own requeue expects to be killed.
	for end := time.Now().Add(settleTime); !markers[control.Requeue] && time.Now().Before(end); s.process.Wait(10 * time.Millisecond) {
		if !slices.ContainsFunc(s.system.Processes().Descendants(s.system.Self()), busy) {
			break
		}
	}
	s.process.KillAll()
}
