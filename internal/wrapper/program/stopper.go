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
	// inner are the frozen shells that an awaited process has started.
	inner   []innerScript
	autopsy autopsy
	// signalled is set once this process has sent the signal to save, and
	// delegated once it has started messengers to do so.
	signalled, delegated bool
}

// An innerScript is a shell below a worker of a program that uses the markers. Nothing tells whether the
// worker is a launcher and the script runs the trainer, or the worker trains and may wait for the script.
type innerScript struct {
	shell    proctree.Process
	commands []proctree.Process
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
	case s.spec.Movable() && markers.TakesSignal() && !markers.SaveComplete():
		s.signalSave()
	}
}

// holdShells keeps the shells frozen while a program that uses the markers comes to its stop.
func (s *Stopper) holdShells() {
	if len(s.awaited) > 0 {
		idle := slices.DeleteFunc(slices.Clone(s.inner), func(script innerScript) bool { return !slices.ContainsFunc(script.commands, s.gone) })
		if len(idle) == 0 && !slices.ContainsFunc(s.awaited, s.gone) {
			s.keepFrozen()
			return
		}
		// The markers are read last, so that they are no older than an exit.
		if markers := s.Markers(); markers.Stopping() {
			if !markers.SaveComplete() {
				s.settle(idle)
			}
			return
		}
	}
	s.Thaw() // a program has ended in the ordinary way
	tree := s.system.Processes()
	if survey := tree.Survey(0, s.roots(tree)...); len(survey.Workers) > 0 {
		shells := tree.Above(survey.Workers, survey.Shells)
		for _, worker := range survey.Workers {
			for _, shell := range tree.ShellsBelow(worker) {
				if commands := tree.Survey(0, shell.PID).Workers; len(commands) > 0 {
					shells, s.inner = append(shells, shell), append(s.inner, innerScript{shell, commands})
				}
			}
		}
		s.freeze(shells)
		s.watch(tree, survey.Workers)
		s.awaited = survey.Workers
	}
}

// settle deals with inner scripts of which a command has ended in the middle of a save. A trainer
// does not, unless it crashes. So any other was a helper, and the save may be waiting for its script.
func (s *Stopper) settle(scripts []innerScript) {
	for _, script := range scripts {
		crashed := func(p proctree.Process) bool { return s.crashOf(p) != "" }
		if slices.ContainsFunc(script.commands, crashed) && s.system.Alive(script.shell) {
			s.awaited, s.autopsy.watched = script.commands, script.commands
			continue
		}
		s.thaw(script.shell)
		s.frozen = slices.DeleteFunc(s.frozen, func(p proctree.Process) bool { return p.PID == script.shell.PID })
		s.inner = slices.DeleteFunc(s.inner, func(other innerScript) bool { return other.shell.PID == script.shell.PID })
	}
}

func (s *Stopper) gone(p proctree.Process) bool { return !s.system.Alive(p) }

func includes(processes []proctree.Process, p proctree.Process) bool {
	return slices.ContainsFunc(processes, func(other proctree.Process) bool { return other.PID == p.PID })
}

// signalSave signals the trainers, if they are ready for it.
func (s *Stopper) signalSave() {
	tree := s.system.Processes()
	signal := cmp.Or(s.spec.SaveSignal(), syscall.SIGTERM)
	survey := tree.Survey(signal, s.roots(tree)...)
	if s.spec.Restartable && len(survey.Trainers) == 0 && !survey.Remote() {
		survey.Trainers = survey.Workers
	}
	if survey.Remote() && !s.process.env.InStep() {
		s.delegate(tree, survey)
		return
	}
	switch {
	case len(survey.Trainers) > 0:
		s.freeze(tree.Above(survey.Trainers, survey.Shells))
	case s.spec.Restartable:
		s.freeze(survey.Shells) // a script between two commands
	}
	s.watch(tree, survey.Trainers)
	s.awaited = slices.DeleteFunc(survey.Trainers, func(p proctree.Process) bool { return !s.system.Signal(p, signal) })
	if s.signalled = len(s.awaited) > 0 || s.spec.Restartable && len(s.frozen) > 0; s.signalled {
		s.Mark(control.Signalled)
	} else {
		s.Thaw()
	}
}

// delegate reaches the trainers that the program started through its own srun.
// srun itself would pass a signal to their data loaders as well.
func (s *Stopper) delegate(tree proctree.Tree, survey proctree.Survey) {
	if s.delegated { // the last messengers found no tasks: the step had ended, or not begun
		s.Thaw()
		s.process.Sleep(time.Second)
		return
	}
	s.freeze(tree.Above(slices.Concat(survey.Workers, survey.Sruns), survey.Shells))
	s.watch(tree, survey.Sruns)
	if err := startMessengers(s.process, s.spec, s.control); err != nil {
		s.process.log.Printf("cannot reach the program's tasks: %v", err)
	}
	s.delegated = true
}

// Stopped reports whether this node's part of a checkpoint is over.
func (s *Stopper) Stopped(markers control.Markers) bool {
	if markers.Stopping() {
		s.keepFrozen()
		s.examine()
	}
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
	// A shell stops only when it next gets a CPU. Until then it may yet collect a child, and so hide how that ended.
	for end := time.Now().Add(settleTime); slices.ContainsFunc(shells, s.system.Running) && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
	for _, shell := range shells {
		s.process.trace(shell)
	}
	s.frozen = shells
}

func (s *Stopper) thaw(shell proctree.Process) {
	s.process.untrace(shell)
	s.system.Signal(shell, syscall.SIGCONT)
}

// keepFrozen undoes a SIGCONT to a shell that could not be traced. The one that announces
// an order may reach a step after its shells were frozen, and a container's runtime passes it on.
func (s *Stopper) keepFrozen() {
	for _, shell := range s.frozen {
		if !s.process.terminated && s.system.Running(shell) {
			s.system.Signal(shell, syscall.SIGSTOP)
		}
	}
}

// Thaw lets the program carry on as if it had never been asked to stop.
func (s *Stopper) Thaw() {
	for _, shell := range s.frozen {
		s.thaw(shell)
	}
	s.frozen, s.awaited, s.signalled, s.delegated = nil, nil, false, false
	s.inner, s.autopsy = nil, autopsy{}
}

// KillRest ends what is left of a program that has saved, once that has had time to wind up.
func (s *Stopper) KillRest(markers control.Markers) {
	busy := func(p proctree.Process) bool {
		return p.PID != s.process.witness.pid && !includes(s.frozen, p)
	}
	// A program that asked for its own requeue expects to be killed.
	for end := time.Now().Add(settleTime); !markers[control.Requeue] && time.Now().Before(end); s.process.Wait(10 * time.Millisecond) {
		tree := s.system.Processes()
		left := tree.Descendants(s.system.Self())
		// What is above a frozen shell cannot end, nor can what serves its container.
		stuck := tree.Above(s.frozen, left)
		for _, p := range stuck {
			stuck = append(stuck, tree.Services(p)...)
		}
		if !slices.ContainsFunc(left, func(p proctree.Process) bool { return busy(p) && !includes(stuck, p) }) {
			break
		}
	}
	s.process.KillAll()
}
