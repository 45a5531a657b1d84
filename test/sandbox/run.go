package sandbox

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// patience is how long Await waits. It is only ever used up by a failure.
	patience = 3 * time.Minute
	poll     = 250 * time.Millisecond
)

// Command returns a command that runs inside as a user, in that user's home.
func (s *Sandbox) Command(user string, args ...string) *exec.Cmd {
	home := "/home/" + user
	if user == "root" {
		home = "/root"
	}
	return asRoot(append([]string{
		"nsenter", "--target", s.pid, "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--root", "--wd",
		"/usr/bin/setpriv", "--reuid", user, "--regid", user, "--init-groups",
		"/usr/bin/env", "-i", "-C", home, "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "LANG=C.UTF-8", "HOME=" + home, "USER=" + user,
	}, args...)...)
}

// Try runs a script under "bash -e" as a user, with args as $1 and on. It returns
// standard output and error, trimmed; err is an *exec.ExitError if the script failed.
func (s *Sandbox) Try(user, script string, args ...string) (output string, err error) {
	out, err := s.bash(user, script, args).CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// Run is Try for a script that must succeed. It returns standard output alone.
func (s *Sandbox) Run(user, script string, args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.output(s.bash(user, script, args), script))
}

func (s *Sandbox) bash(user, script string, args []string) *exec.Cmd {
	return s.Command(user, append([]string{"bash", "-ec", script, "bash"}, args...)...)
}

func (s *Sandbox) output(cmd *exec.Cmd, what string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", what, err, out, &stderr)
	}
	return string(out)
}

// ReadFile returns the text of a file inside, or "" if there is no such file.
func (s *Sandbox) ReadFile(path string) string {
	s.t.Helper()
	if os.Geteuid() != 0 {
		return s.output(s.Command("root", "sh", "-c", `[ ! -e "$0" ] || exec cat "$0"`, path), "reading "+path)
	}
	// Tests poll files, and root can spare the five processes that each reading would take.
	root, err := os.OpenRoot("/proc/" + s.pid + "/root")
	s.must(err)
	defer root.Close()
	text, err := root.ReadFile(strings.TrimPrefix(path, "/"))
	if !errors.Is(err, fs.ErrNotExist) {
		s.must(err)
	}
	return string(text)
}

// WriteFile replaces a file inside, at one stroke, as a user. A relative path
// starts at the user's home. A text that begins with "#!" can be run.
func (s *Sandbox) WriteFile(user, path, text string) {
	s.t.Helper()
	cmd := s.bash(user, `install -D -m "$2" /dev/null "$1.new"; cat >"$1.new"; mv "$1.new" "$1"`,
		[]string{path, fmt.Sprintf("%o", modeOf(text))})
	cmd.Stdin = strings.NewReader(text)
	s.output(cmd, "writing "+path)
}

// Await polls until done reports true, and fails the test after three minutes.
func (s *Sandbox) Await(what string, done func() bool) {
	s.t.Helper()
	s.AwaitFor(patience, what, done)
}

// AwaitFor is Await with a limit of the caller's.
func (s *Sandbox) AwaitFor(limit time.Duration, what string, done func() bool) {
	s.t.Helper()
	// Most conditions start a few processes, which among many sandboxes takes a core.
	if !within(limit, time.Second, done) {
		s.t.Fatalf("gave up after %v waiting for: %s", limit, what)
	}
}

// within pauses longer as the wait goes on, up to slowest.
func within(limit, slowest time.Duration, done func() bool) bool {
	for began := time.Now(); !done(); time.Sleep(min(max(time.Since(began)/8, poll), slowest)) {
		if time.Since(began) > limit {
			return false
		}
	}
	return true
}

// StopDaemon ends slurmctld, slurmrestd, slurmdbd or, given a node's name, its slurmd.
func (s *Sandbox) StopDaemon(name string) {
	s.t.Helper()
	s.Run("root", "daemon stop "+name)
}

// StartDaemon starts a stopped daemon, and returns once it answers.
func (s *Sandbox) StartDaemon(name string) {
	s.t.Helper()
	s.Run("root", "daemon start "+name)
}

// RestartDaemon stops a daemon and starts it again.
func (s *Sandbox) RestartDaemon(name string) {
	s.t.Helper()
	s.StopDaemon(name)
	s.StartDaemon(name)
}

// Process is a program that runs inside, in the background.
type Process struct {
	// PID is its process id inside.
	PID    string
	s      *Sandbox
	log    string
	done   chan struct{}
	status int
}

// Spawn starts a program as a user. It is killed when the test ends.
func (s *Sandbox) Spawn(user string, args ...string) *Process {
	s.t.Helper()
	s.mu.Lock()
	s.processes++
	p := &Process{s: s, log: fmt.Sprintf("/var/log/gavel/%03d.log", s.processes), done: make(chan struct{})}
	s.mu.Unlock()

	// The outer shell shields nsenter, which would stop itself on a SIGSTOP.
	cmd := s.Command(user, append([]string{
		"sh", "-c", `"$@"; exit`, "sh", "sh", "-c", `echo $$; exec "$@" >"$0" 2>&1`, p.log,
	}, args...)...)
	out, err := cmd.StdoutPipe()
	s.must(err)
	s.must(cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	s.must(err)
	p.PID = strings.TrimSpace(line)
	go func() {
		defer close(p.done)
		_, _ = io.Copy(io.Discard, out)
		if exit, ok := errors.AsType[*exec.ExitError](cmd.Wait()); ok {
			p.status = exit.ExitCode()
		}
	}()
	s.t.Cleanup(p.Kill)
	return p
}

// Output returns all that the process has printed.
func (p *Process) Output() string { return p.s.ReadFile(p.log) }

// Running reports whether the process is still there.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends a signal, if the process is still there.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_, _ = p.s.Try("root", `kill -"$1" "$2"`, strconv.Itoa(int(signal)), p.PID)
	}
}

// Wait returns the exit status, which is 128+n after signal n.
func (p *Process) Wait() int {
	p.s.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.s.t.Fatalf("gave up after %v waiting for process %s to exit", patience, p.PID)
	}
	return p.status
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.s.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}
