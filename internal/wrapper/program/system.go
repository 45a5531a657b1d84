package program

import (
	"errors"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// System is what the wrapper asks of the kernel about processes.
type System interface {
	// Listen takes over this process's signals and orphans, and returns the signals.
	Listen() <-chan os.Signal
	// Self and Parent return the pids of this process and of its present parent.
	Self() int
	Parent() int
	// Group returns the id of this process's group.
	Group() int
	// HasTerminal reports whether the standard input is a terminal.
	HasTerminal() bool
	// InForeground reports whether a shell that started this process is sure to be waiting for it.
	InForeground() bool

	// Spawn starts a child, in a process group of its own unless there is a terminal.
	Spawn(command, env []string, stdout, stderr *os.File) (pid int, err error)
	// SpawnWitness starts an idle child in the same way, and returns the signals that
	// it gets. The pid is 0 if that fails.
	SpawnWitness() (pid int, signals <-chan os.Signal)
	// Reap collects one child that has exited, with its status as a shell gives it.
	// The pid is 0 if there is none.
	Reap() (pid, status int)
	// Kill signals a child or the parent, or by the negative of a pid its group.
	Kill(pid int, s syscall.Signal)

	// Attach stops a process as a debugger does, so that only SIGKILL has any effect until Detach. It reports
	// false if the kernel forbids that. One goroutine must make both calls.
	Attach(p proctree.Process) bool
	Detach(p proctree.Process)

	// ExitStatus returns that of a process that its parent has yet to collect, as a shell gives it.
	ExitStatus(p proctree.Process) (status int, known bool)

	// The rest are as in package proctree.
	OOMCounter(p proctree.Process) proctree.OOMCounter
	Processes() proctree.Tree
	Alive(p proctree.Process) bool
	Running(p proctree.Process) bool
	Signal(p proctree.Process, s syscall.Signal) bool
}

// Linux returns the real system.
func Linux() System { return linux{terminal: term.IsTerminal(0)} }

type linux struct{ terminal bool }

// passedOn lists the signals that are meant for the program.
func passedOn() []os.Signal {
	signals := []os.Signal{syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGXCPU}
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(s) { // as under nohup, which the program should inherit
			signals = append(signals, s)
		}
	}
	for realTime := syscall.Signal(35); realTime <= 64; realTime++ { // Go leaves the lower ones to the C library
		signals = append(signals, realTime)
	}
	return signals
}

func (linux) Listen() <-chan os.Signal {
	signals := make(chan os.Signal, 32)
	signal.Notify(signals, append(passedOn(), syscall.SIGCHLD, syscall.SIGCONT)...)
	// Orphans then become our children, and stay in sight. If this fails, only they are overlooked.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	return signals
}

func (linux) Self() int           { return os.Getpid() }
func (linux) Parent() int         { return os.Getppid() }
func (linux) Group() int          { return syscall.Getpgrp() }
func (l linux) HasTerminal() bool { return l.terminal }

// A shell starts a command with "&" in a process group of its own if it has job
// control, and else with SIGINT ignored.
func (linux) InForeground() bool {
	group, err := syscall.Getpgid(os.Getppid())
	return err == nil && group == syscall.Getpgrp() && !signal.Ignored(syscall.SIGINT)
}

func (l linux) Spawn(command, env []string, stdout, stderr *os.File) (pid int, err error) {
	attributes := &syscall.ProcAttr{
		Env:   env,
		Files: []uintptr{os.Stdin.Fd(), stdout.Fd(), stderr.Fd()},
		Sys:   l.childAttributes(),
	}
	err = execute(command, func(path string, args []string) (err error) {
		pid, err = syscall.ForkExec(path, args, attributes)
		return err
	})
	return pid, err
}

func (l linux) childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: !l.terminal, Pdeathsig: syscall.SIGKILL}
}

func (linux) Reap() (pid, status int) {
	for {
		var state syscall.WaitStatus
		if pid, _ = syscall.Wait4(-1, &state, syscall.WNOHANG, nil); pid <= 0 { // the one error is "no children"
			return 0, 0
		}
		if !state.Stopped() { // a tracer hears of stops too
			return pid, shellStatus(state)
		}
	}
}

func (linux) ExitStatus(p proctree.Process) (status int, known bool) {
	state, known := p.Exit()
	return shellStatus(state), known
}

func shellStatus(state syscall.WaitStatus) int {
	if state.Signaled() {
		return statusSignal + int(state.Signal())
	}
	return state.ExitStatus()
}

func (linux) Kill(pid int, s syscall.Signal) { _ = syscall.Kill(pid, s) } // it may have just gone

func (linux) OOMCounter(p proctree.Process) proctree.OOMCounter { return p.OOMCounter() }
func (linux) Processes() proctree.Tree                          { return proctree.Read() }
func (linux) Alive(p proctree.Process) bool                     { return p.Alive() }
func (linux) Running(p proctree.Process) bool                   { return p.Running() }
func (linux) Signal(p proctree.Process, s syscall.Signal) bool  { return p.Signal(s) }

// Replace turns this process into the command. It returns only if that fails,
// with the status to exit with.
func Replace(command []string, log *log.Logger) int {
	return launchFailure(log, command[0], execute(command, func(path string, args []string) error {
		return syscall.Exec(path, args, os.Environ())
	}))
}

// execute finds a command as a shell does, and hands it to run.
func execute(command []string, run func(path string, args []string) error) error {
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return errors.Unwrap(err)
	}
	if err = run(path, command); errors.Is(err, syscall.ENOEXEC) { // a script with no #! line
		return run("/bin/sh", append([]string{"sh", path}, command[1:]...))
	}
	return err
}

// launchFailure logs why a command could not be started, and returns the status that a shell would give.
func launchFailure(log *log.Logger, name string, err error) int {
	log.Printf("cannot run %s: %v", name, err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return statusNotFound
	}
	return statusCannotRun
}
