package program

import (
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// trace makes a frozen shell deaf to SIGCONT, where the kernel allows it. An order's SIGCONT may reach
// a step just as its trainer exits, and the shell would run its next line before it was frozen again.
func (p *Process) trace(shell proctree.Process) {
	if !p.terminated && p.system.Attach(shell) {
		p.traced = append(p.traced, shell)
	}
}

// untrace undoes trace. The shell stays frozen, unless it has had a SIGCONT.
func (p *Process) untrace(shell proctree.Process) {
	if includes(p.traced, shell) {
		p.system.Detach(shell)
		p.traced = slices.DeleteFunc(p.traced, func(other proctree.Process) bool { return other.PID == shell.PID })
	}
}

// untraceAll lets the shells act on the signals that they have had.
func (p *Process) untraceAll() {
	for len(p.traced) > 0 {
		p.untrace(p.traced[0])
	}
}

func (linux) Attach(p proctree.Process) bool {
	runtime.LockOSThread() // a tracer is a thread, and no other may detach
	if !p.Alive() || unix.PtraceSeize(p.PID) != nil {
		runtime.UnlockOSThread()
		return false
	}
	_ = unix.PtraceInterrupt(p.PID) // in case it has been thawed already; it may have just gone
	return true
}

func (linux) Detach(p proctree.Process) {
	defer runtime.UnlockOSThread()
	// The kernel refuses until the process has come to its stop.
	for end := time.Now().Add(settleTime); p.Alive() && errors.Is(unix.PtraceDetach(p.PID), unix.ESRCH) && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
}
