package proctree

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Namespace tells whether two processes are in one container. It is read from files that
// anyone may read, since /proc/PID/ns is closed where the runtime is set-uid.
type Namespace struct {
	// Mount is the id of the first mount that a process sees. No two mount namespaces share one.
	Mount int
	// Depth counts the PID namespaces between the wrapper's and this one.
	Depth int
}

// readNamespace also reports whether the process is number 1 of a nested PID namespace.
func readNamespace(pid int) (namespace Namespace, first bool) {
	dir := "/proc/" + strconv.Itoa(pid)
	if file, err := os.Open(dir + "/mountinfo"); err == nil {
		head := make([]byte, 16)
		_, _ = file.Read(head) // empty once the process is gone
		_ = file.Close()
		id, _, _ := strings.Cut(string(head), " ")
		namespace.Mount, _ = strconv.Atoi(id)
	}
	status, _ := os.ReadFile(dir + "/status")
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	if pids := strings.Fields(line); len(pids) > 1 {
		namespace.Depth, first = len(pids)-1, pids[len(pids)-1] == "1"
	}
	return namespace, first
}

// apartFrom reports whether two processes are known to be in different namespaces.
func (p Process) apartFrom(q Process) bool {
	return p.Namespace.Mount != 0 && q.Namespace.Mount != 0 && p.Namespace != q.Namespace
}

// catchesAll tells a process that passes on every signal. Nothing else has a use for this one.
func (p Process) catchesAll() bool { return p.catches(syscall.SIGVTALRM) }

// choosesSignals reports whether the process has handlers for some requests, but not for all.
// That tells a trainer from a runtime, even one that starts containers or is first in its own.
func (p Process) choosesSignals() bool {
	requests := []syscall.Signal{
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTERM, syscall.SIGINT,
		syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGALRM, syscall.SIGXCPU,
	}
	return !p.catchesAll() && slices.ContainsFunc(requests, p.catches)
}

// contents returns the children that p runs in a container, if p is a container's runtime.
// Its other children serve the container, as squashfuse does, and must outlive the program.
func (t Tree) contents(p Process) []Process {
	if p.choosesSignals() || p.IsShell() {
		return nil
	}
	return slices.DeleteFunc(t.childrenOf(p), func(child Process) bool {
		// A runtime may take a namespace for itself, which makes no runtime of its parent.
		return !child.apartFrom(p) || !p.catchesAll() && len(t.contents(child)) > 0
	})
}

// Services returns the processes that a container's runtime keeps beside it; none if p is no runtime.
func (t Tree) Services(p Process) []Process {
	if len(t.contents(p)) == 0 {
		return nil
	}
	return slices.DeleteFunc(t.childrenOf(p), p.apartFrom)
}

// passesOn reports whether p is a container's runtime or its init, and returns what it runs.
func (t Tree) passesOn(p Process) (program []Process, passes bool) {
	if inside := t.contents(p); len(inside) > 0 {
		return inside, true
	}
	if p.choosesSignals() || p.IsShell() {
		return nil, false
	}
	children, parent := t.childrenOf(p), t.processes[p.Parent]
	if p.apartFrom(parent) && slices.Equal(p.Args, parent.Args) {
		// The runtime's own fork, which may still be setting the container up.
		return slices.DeleteFunc(children, func(child Process) bool { return child.isHelperOf(p) }), true
	}
	return children, p.Init && slices.ContainsFunc(children, func(child Process) bool { return !child.isHelperOf(p) })
}
