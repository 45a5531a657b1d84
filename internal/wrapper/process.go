package wrapper

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// process is the program's first process, and this one's signals.
type process struct {
	pid    int
	exited bool
	status int
	// helper is the pid of the srun that carries a warning; 0 if none runs.
	helper int

	signals chan os.Signal
	parent  int
	// terminal is set if the program shares our process group, to read a terminal.
	terminal bool
	// rung is set by the doorbell, and lastRing is its time.
	rung     bool
	lastRing time.Time
	// terminated is set once somebody has asked the job to end.
	terminated bool
}

func newProcess() *process {
	p := &process{signals: make(chan os.Signal, 32), parent: os.Getppid(), terminal: term.IsTerminal(0)}
	signal.Notify(p.signals, syscall.SIGCHLD, syscall.SIGCONT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGQUIT)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(s) { // as under nohup, which the program should inherit
			signal.Notify(p.signals, s)
		}
	}
	// Orphans then become our children, and stay in sight. Without it only they are missed.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	return p
}

// start launches the program with env added to our environment. One that cannot
// be launched counts as having exited, with the status that a shell would give.
func (p *process) start(command, env []string, stdout, stderr *os.File) {
	pid, err := p.spawn(command, mergeEnv(os.Environ(), env), os.Stdin, stdout, stderr)
	p.pid, p.exited, p.status = pid, false, 0
	if err != nil {
		p.exited, p.status = true, launchFailure(command[0], err)
	}
}

func (p *process) spawn(command, env []string, files ...*os.File) (pid int, err error) {
	attributes := &syscall.ProcAttr{Env: env, Sys: &syscall.SysProcAttr{Setpgid: !p.terminal, Pdeathsig: syscall.SIGKILL}}
	for _, file := range files {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	err = execute(command, func(path string, args []string) (err error) {
		pid, err = syscall.ForkExec(path, args, attributes)
		return err
	})
	return pid, err
}

// Replace turns this process into the command. It returns only if that fails.
func Replace(command []string) int {
	return launchFailure(command[0], execute(command, func(path string, args []string) error {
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

func launchFailure(name string, err error) int {
	say("cannot run %s: %v", name, err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return statusNotFound
	}
	return statusCannotRun
}

// mergeEnv returns base with the variables of extra set.
func mergeEnv(base, extra []string) []string {
	kept := slices.DeleteFunc(slices.Clone(base), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(extra, func(other string) bool { return strings.HasPrefix(other, name+"=") })
	})
	return append(kept, extra...)
}

// wait returns after limit, or sooner on a signal or a child's exit.
func (p *process) wait(limit time.Duration) {
	select {
	case s := <-p.signals:
		p.handle(s)
	case <-time.After(limit):
	}
	for len(p.signals) > 0 {
		p.handle(<-p.signals)
	}
	p.reap()
}

// sleep waits for the whole span, unless the job is ended meanwhile.
func (p *process) sleep(span time.Duration) {
	for end := time.Now().Add(span); time.Now().Before(end) && !p.terminated; {
		p.wait(time.Until(end))
	}
}

func (p *process) handle(s os.Signal) {
	switch s {
	case syscall.SIGCHLD:
	case syscall.SIGCONT:
		p.rung, p.lastRing = true, time.Now()
	case syscall.SIGUSR1, syscall.SIGUSR2:
		p.nudge(s.(syscall.Signal))
	case syscall.SIGTERM:
		p.terminated = true
		if p.running() && !p.fromSlurm() {
			p.forward(syscall.SIGTERM)
		}
	default:
		// A terminal signals the program itself, which may well carry on.
		if !p.terminal || !p.running() {
			p.terminated = true
			p.forward(s.(syscall.Signal))
		}
	}
}

// fromSlurm reports whether the TERM just received is Slurm's, which follows a
// CONT and reaches every process. Many programs take a second TERM as "do not save".
func (p *process) fromSlurm() bool {
	// Go hands over pending signals by number, so the CONT may come second.
	for patience := time.After(20 * time.Millisecond); time.Since(p.lastRing) > 250*time.Millisecond; {
		select {
		case s := <-p.signals:
			if s == syscall.SIGCONT {
				return InJob()
			}
		case <-patience:
			return false
		}
	}
	return InJob()
}

func (p *process) running() bool { return p.pid != 0 && !p.exited }

func (p *process) forward(s syscall.Signal) {
	target := -p.pid
	if p.terminal {
		target = p.pid
	}
	if p.running() {
		_ = syscall.Kill(target, s) // it may have just gone
	}
}

// nudge passes on a signal such as that of sbatch --signal, sparing the shells,
// which would die of it. Within a step, Slurm signals every process itself.
func (p *process) nudge(s syscall.Signal) {
	if !p.running() || inStep() {
		return
	}
	survey := proctree.Read().Survey(s, p.pid)
	if len(survey.Trainers) == 0 && len(survey.Shells) == 0 {
		_ = syscall.Kill(p.pid, s) // it may have just gone
	}
	for _, trainer := range survey.Trainers {
		trainer.Signal(s)
	}
}

// reap collects every child that has exited. Other code may wait for children
// of its own only between two calls of this.
func (p *process) reap() {
	for {
		var status syscall.WaitStatus
		switch pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil); { // the one error is "no children"
		case pid <= 0:
			return
		case pid == p.helper:
			p.helper = 0
		case pid != p.pid || p.exited:
		case status.Signaled():
			p.exited, p.status = true, statusSignal+int(status.Signal())
		default:
			p.exited, p.status = true, status.ExitStatus()
		}
	}
}

// await waits for the program to exit. If the job is ended and the script above
// us is gone, Slurm may have lost sight of the program, so it is killed here.
func (p *process) await() {
	for p.running() {
		if p.wait(100 * time.Millisecond); p.terminated && p.orphaned() {
			p.killAll()
		}
	}
}

func (p *process) orphaned() bool { return os.Getppid() != p.parent }

// killAll kills everything below this process. One that is stuck in a driver
// is left to Slurm after a few seconds.
func (p *process) killAll() {
	for end := time.Now().Add(5 * time.Second); time.Now().Before(end); p.wait(5 * time.Millisecond) {
		left := proctree.Read().Descendants(os.Getpid())
		if len(left) == 0 {
			break
		}
		for _, process := range left {
			process.Signal(syscall.SIGKILL)
		}
	}
	p.reap()
}

// linger waits for Slurm to end the run, and returns only once the batch script
// cannot go on to its next line.
func (p *process) linger() int {
	alone := os.Getpid() == envInt("SLURM_TASK_PID") || inStep()
	for !p.orphaned() && (!alone || !p.terminated) {
		p.wait(20 * time.Millisecond)
	}
	return statusTerminated
}
