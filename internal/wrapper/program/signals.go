package program

import (
	"slices"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// Terminated reports whether somebody has asked the job to end.
func (p *Process) Terminated() bool { return p.terminated }

// Warned reports whether the program has had a signal from outside, on which it may have saved and left.
func (p *Process) Warned() bool { return p.warned }

// GotSIGCONT reports whether a SIGCONT has come since ClearSIGCONT.
func (p *Process) GotSIGCONT() bool { return p.gotSIGCONT }

// ClearSIGCONT notes that the signals so far have been acted on.
func (p *Process) ClearSIGCONT() { p.gotSIGCONT = false }

// HearsSIGCONT reports whether a SIGCONT for the job is sure to reach the wrapper. Slurm sends it to the
// batch script's process group, and under proctrack/cgroup to no process of a step but its tasks.
func (p *Process) HearsSIGCONT() bool { return p.InBatchScript() || p.env.InStep() && p.isTask() }

// InBatchScript reports whether the wrapper is in the batch script's process group.
func (p *Process) InBatchScript() bool {
	return !p.env.InStep() && p.system.Group() == p.env.Int("SLURM_TASK_PID")
}

// isTask reports whether Slurm itself started this process, as the batch script or a task.
func (p *Process) isTask() bool { return p.system.Self() == p.env.Int("SLURM_TASK_PID") }

// handle acts on a signal that the wrapper has received.
func (p *Process) handle(s syscall.Signal) {
	switch {
	case s == syscall.SIGCHLD:
	case s == syscall.SIGCONT:
		p.gotSIGCONT, p.lastSIGCONT = true, time.Now()
	case isFinal(s) && s != syscall.SIGTERM && p.system.HasTerminal() && p.running():
		// A terminal signals the program itself, which may well carry on.
	case !p.running():
		p.terminated = p.terminated || isFinal(s)
	default:
		p.terminated, p.warned = p.terminated || isFinal(s), true
		if had := p.witness.saw(s); !p.relay.isEcho(s, direct) && !had && !p.relay.send(s) {
			p.owed = append(p.owed, s)
		}
	}
}

// passOnOwed comes after all waiting signals were handled: Go hands them
// over by number, so a CONT may follow the TERM that it preceded.
func (p *Process) passOnOwed() {
	for _, s := range p.owed {
		if p.running() {
			p.passOn(s)
		}
	}
	p.owed = nil
}

// isFinal tells a signal that asks for the end from one such as that of sbatch --signal.
func isFinal(s syscall.Signal) bool {
	return slices.Contains([]syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT}, s)
}

// passOn gives the program a signal that the wrapper alone has had.
// It goes to the trainers: a data loader would die of it, and a launcher repeat it.
func (p *Process) passOn(s syscall.Signal) {
	survey := p.system.Processes().Survey(s, p.pid)
	switch {
	case isFinal(s):
		p.passOnFinal(s, survey)
	case len(survey.Trainers) == 0 && len(survey.Shells) == 0:
		p.system.Kill(p.pid, s)
	default:
		for _, trainer := range survey.Trainers {
			p.system.Signal(trainer, s)
		}
	}
}

// passOnFinal signals the shells too, so that no script goes on to its next line.
func (p *Process) passOnFinal(s syscall.Signal, survey proctree.Survey) {
	// Slurm sends CONT and TERM to end a job. It signals every step itself then,
	// and srun would answer a TERM by killing its tasks at once.
	spareSrun := survey.Remote() && s == syscall.SIGTERM && time.Since(p.lastSIGCONT) < 2*witnessDelay
	if len(survey.Trainers) == 0 && !spareSrun {
		for _, shell := range survey.Shells {
			if shell.Init && !shell.Traps(s) { // the kernel would drop the signal
				p.system.Signal(shell, syscall.SIGKILL)
			}
		}
		p.signalGroup(s)
		if len(survey.Shells) > 0 {
			p.signalGroup(syscall.SIGCONT) // they may be frozen
		}
		return
	}
	for _, shell := range survey.Shells {
		if survey.Contained && !shell.Traps(s) {
			// Its end would be the container's, and so the trainer's in the middle of a save.
			p.system.Signal(shell, syscall.SIGSTOP)
			p.spared = append(p.spared, sparedShell{shell, s})
		} else if p.system.Signal(shell, s) && shell.Stopped {
			p.system.Signal(shell, syscall.SIGCONT)
		}
	}
	// A script that traps the signal, and has put its trainer in the background, passes it on.
	trapped := slices.ContainsFunc(survey.Shells, func(shell proctree.Process) bool { return shell.Traps(s) })
	for _, trainer := range survey.Trainers {
		if !trainer.IsShell() && (!trapped || !trainer.Ignores(syscall.SIGINT)) {
			p.system.Signal(trainer, s)
		}
	}
	p.windingUp = survey.Trainers
	if spareSrun {
		p.windingUp = survey.Workers
	}
}

// A sparedShell is frozen, and gets its final signal when the trainers have ended.
type sparedShell struct {
	shell  proctree.Process
	signal syscall.Signal
}

// endSpared ends the spared shells, if it is time to.
func (p *Process) endSpared() {
	if slices.ContainsFunc(p.windingUp, p.system.Alive) {
		for _, spared := range p.spared {
			if p.system.Running(spared.shell) { // a SIGCONT has come since
				p.system.Signal(spared.shell, syscall.SIGSTOP)
			}
		}
		return
	}
	for _, spared := range p.spared {
		// The first process of a namespace is immune, and bash outlives an INT that its command has handled.
		if spared.shell.Init || spared.signal != syscall.SIGTERM {
			spared.signal = syscall.SIGKILL
		}
		p.system.Signal(spared.shell, spared.signal)
		p.system.Signal(spared.shell, syscall.SIGCONT)
	}
	p.spared = nil
}

// signalGroup signals the program's process group, or the program alone where it
// is in the wrapper's group so as to read a terminal.
func (p *Process) signalGroup(s syscall.Signal) {
	if p.system.HasTerminal() {
		p.system.Kill(p.pid, s)
	} else {
		p.system.Kill(-p.pid, s)
	}
}
