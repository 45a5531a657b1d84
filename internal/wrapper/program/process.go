// Package program runs the part of the owner's program that is on this node. A
// Process starts it and waits for it, and a Stopper has it save and exit. Neither
// knows why a stop is wanted, or talks to slurmctld.
package program

import (
	"log"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/container"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// Exit statuses, as a shell gives them.
const (
	statusCannotRun = 126
	statusNotFound  = 127
	statusSignal    = 128 // plus the signal's number

	// StatusTerminated is that of a process that SIGTERM has ended.
	StatusTerminated = statusSignal + int(syscall.SIGTERM)
)

// Process is the program's first process. It takes over the wrapper's signals and
// children, so a wrapper has only one. Its state changes only while it is called,
// which lets each role be one loop on one goroutine.
type Process struct {
	system System
	env    jobenv.Env
	log    *log.Logger
	// parent is the wrapper's parent at its start.
	parent int

	pid    int
	exited bool
	status int
	// messengers is the pid of the srun that runs them; 0 if there is none.
	messengers int

	signals     <-chan os.Signal
	gotSIGCONT  bool
	lastSIGCONT time.Time
	terminated  bool
	warned      bool

	witness witness
	relay   relay
	// owed are the signals that the program is yet to be given.
	owed []syscall.Signal
	// windingUp are the processes that may outlive the program's first one after a final signal.
	windingUp []proctree.Process
	spared    []sparedShell
	// traced are the frozen shells that no SIGCONT can thaw.
	traced []proctree.Process
}

// NewProcess returns a Process that has not been started. env is the wrapper's own.
func NewProcess(system System, env jobenv.Env, log *log.Logger) *Process {
	return &Process{system: system, env: env, log: log, parent: system.Parent(), signals: system.Listen()}
}

// Start launches the program. One that cannot be launched,
// or whose job is being ended, counts as having exited.
func (p *Process) Start(command []string, env jobenv.Env, stdout, stderr *os.File) {
	if p.terminated {
		p.exited, p.status = true, StatusTerminated
		return
	}
	if p.witness.pid == 0 && p.env.InJob() {
		p.witness = witness{unclaimed: map[os.Signal]int{}}
		p.witness.pid, p.witness.signals = p.system.SpawnWitness()
	}
	pid, err := p.system.Spawn(command, container.TaskEnv(env), stdout, stderr)
	p.pid, p.exited, p.status = pid, false, 0
	if err != nil {
		p.exited, p.status = true, launchFailure(p.log, command[0], err)
	}
}

// Exited reports whether the program has been seen to exit.
func (p *Process) Exited() bool { return p.exited }

// Status returns the program's exit status, or 0 while it runs.
func (p *Process) Status() int { return p.status }

func (p *Process) running() bool { return p.pid != 0 && !p.exited }

// Wait returns after limit, or sooner on a signal or a child's exit.
func (p *Process) Wait(limit time.Duration) {
	select {
	case s := <-p.signals:
		p.handle(s.(syscall.Signal))
	case <-time.After(limit):
	}
	for len(p.signals) > 0 {
		p.handle((<-p.signals).(syscall.Signal))
	}
	p.Reap()
	p.passOnOwed()
	if p.terminated {
		p.untraceAll()
	}
	p.endSpared()
}

// Sleep waits for the whole span, unless the job is ended meanwhile.
func (p *Process) Sleep(span time.Duration) {
	for end := time.Now().Add(span); time.Now().Before(end) && !p.terminated; {
		p.Wait(time.Until(end))
	}
}

// Reap collects every child that has exited. Other code may wait for children
// of its own only between two calls of this.
func (p *Process) Reap() {
	for {
		switch pid, status := p.system.Reap(); {
		case pid == 0:
			return
		case pid == p.messengers:
			p.messengers = 0
		case pid == p.witness.pid:
			p.witness.pid = 0
		case pid == p.pid && !p.exited:
			p.exited, p.status = true, status
		}
	}
}

// AwaitExit waits for the program to exit. If the job is ended and the script
// above us is gone, Slurm may have lost sight of the program, so it is killed here.
func (p *Process) AwaitExit() {
	for p.running() || slices.ContainsFunc(p.windingUp, p.system.Alive) {
		if p.Wait(100 * time.Millisecond); p.terminated && p.orphaned() {
			p.KillAll()
			return
		}
	}
}

// JobEnded reports whether Slurm has signalled the wrapper to end, or has ended the script above it.
func (p *Process) JobEnded() bool { return p.terminated || p.orphaned() }

func (p *Process) orphaned() bool { return p.system.Parent() != p.parent }

// KillAll kills everything below the wrapper. A process that is stuck in a driver
// is given up after a few seconds; Slurm deals with it.
func (p *Process) KillAll() {
	for end := time.Now().Add(5 * time.Second); time.Now().Before(end); p.Wait(5 * time.Millisecond) {
		left := p.system.Processes().Descendants(p.system.Self())
		if len(left) == 0 {
			break
		}
		for _, process := range left {
			p.system.Signal(process, syscall.SIGKILL)
		}
	}
	p.Reap()
}
