package program

import (
	"os"
	"syscall"
	"time"
)

// Terminated reports whether somebody has asked the job to end.
func (p *Process) Terminated() bool { return p.terminated }

// GotSIGCONT reports whether a SIGCONT has come since ClearSIGCONT.
func (p *Process) GotSIGCONT() bool { return p.gotSIGCONT }

// ClearSIGCONT notes that the signals so far have been acted on.
func (p *Process) ClearSIGCONT() { p.gotSIGCONT = false }

// handle acts on a signal that the wrapper has received.
func (p *Process) handle(s os.Signal) {
	switch s {
	case syscall.SIGCHLD:
	case syscall.SIGCONT:
		p.gotSIGCONT, p.lastSIGCONT = true, time.Now()
	case syscall.SIGUSR1, syscall.SIGUSR2:
		p.forwardUserSignal(s.(syscall.Signal))
	case syscall.SIGTERM:
		p.terminated = true
		if !p.running() {
			return
		}
		// Slurm's TERM follows a CONT, and reaches every process. Many programs take
		// a second TERM as "do not save".
		if fromSlurm := p.awaitSIGCONT() && p.env.InJob(); !fromSlurm {
			p.forward(syscall.SIGTERM)
		}
	default:
		// A terminal signals the program itself, which may well carry on.
		if !p.system.HasTerminal() || !p.running() {
			p.terminated = true
			p.forward(s.(syscall.Signal))
		}
	}
}

// awaitSIGCONT reports whether a SIGCONT has just come, or comes in a moment: Go
// hands over pending signals by number, so a CONT may follow the TERM that it preceded.
func (p *Process) awaitSIGCONT() bool {
	for timeout := time.After(20 * time.Millisecond); time.Since(p.lastSIGCONT) > 250*time.Millisecond; {
		select {
		case s := <-p.signals:
			if s == syscall.SIGCONT {
				return true
			}
		case <-timeout:
			return false
		}
	}
	return true
}

// forward signals the program's process group, or the program alone where it
// is in the wrapper's group so as to read a terminal.
func (p *Process) forward(s syscall.Signal) {
	switch {
	case !p.running():
	case p.system.HasTerminal():
		p.system.Kill(p.pid, s)
	default:
		p.system.Kill(-p.pid, s)
	}
}

// forwardUserSignal passes on a signal such as that of sbatch --signal, sparing the
// shells, which would die of it. Within a step, Slurm signals every process itself.
func (p *Process) forwardUserSignal(s syscall.Signal) {
	if !p.running() || p.env.InStep() {
		return
	}
	survey := p.system.Processes().Survey(s, p.pid)
	if len(survey.Trainers) == 0 && len(survey.Shells) == 0 {
		p.system.Kill(p.pid, s)
	}
	for _, trainer := range survey.Trainers {
		p.system.Signal(trainer, s)
	}
}
