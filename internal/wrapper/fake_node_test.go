package wrapper

import (
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// The pids are above Linux's highest, so they name no real process.
const (
	parentPID  = 1<<22 + 1
	wrapperPID = parentPID + 1
	witnessPID = wrapperPID + 1000
)

// fakeNode is the program.System of one wrapper. Its processes are goroutines.
type fakeNode struct {
	timeline *timeline
	program  fakeProgram
	// suffix tells its processes from those of other nodes on the timeline.
	suffix string
	// background is set if the batch script started the wrapper with "&".
	background bool
	// ownGroup is set if the wrapper has left the script's process group, as under setsid.
	ownGroup bool
	// cgroups is set under proctrack/cgroup, where Slurm signals only the process that it started.
	cgroups bool
	// scan is how long it takes to list the processes.
	scan               time.Duration
	booted             time.Time
	signals, witnessed chan os.Signal

	mutex     sync.Mutex
	orphaned  bool
	processes map[int]*fakeProcess
	lastPID   int
	exits     [][2]int
}

// fakeProgram is what a process runs.
type fakeProgram interface {
	name() string
	run(*fakeProcess) (status int)
}

type fakeProcess struct {
	node *fakeNode
	name string
	env  jobenv.Env
	dead chan struct{}

	// The node's mutex guards the rest.
	entry     proctree.Process
	signalled bool
}

func newFakeNode(timeline *timeline, program fakeProgram, suffix string) *fakeNode {
	return &fakeNode{
		timeline: timeline, program: program, suffix: suffix, booted: time.Now(),
		signals: make(chan os.Signal, 32), witnessed: make(chan os.Signal, 32),
		processes: map[int]*fakeProcess{}, lastPID: wrapperPID,
	}
}

func (n *fakeNode) Listen() <-chan os.Signal { return n.signals }
func (n *fakeNode) Self() int                { return wrapperPID }
func (n *fakeNode) HasTerminal() bool        { return false }

func (n *fakeNode) Group() int {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.processes[parentPID] != nil && !n.ownGroup {
		return parentPID
	}
	return wrapperPID
}

func (n *fakeNode) SpawnWitness() (int, <-chan os.Signal) { return witnessPID, n.witnessed }

func (n *fakeNode) InForeground() bool { return !n.background }

func (n *fakeNode) Parent() int {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.orphaned {
		return 1
	}
	return parentPID
}

func (n *fakeNode) Spawn(_, env []string, _, _ *os.File) (int, error) {
	pid, _ := n.start(n.program, wrapperPID, env)
	return pid, nil
}

func (n *fakeNode) Reap() (pid, status int) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if len(n.exits) > 0 {
		pid, status, n.exits = n.exits[0][0], n.exits[0][1], n.exits[1:]
	}
	return pid, status
}

// Attach is forbidden here. Package program tries it on real processes.
func (n *fakeNode) Attach(proctree.Process) bool { return false }
func (n *fakeNode) Detach(proctree.Process)      {}

// No process is left uncollected here, and none is in a cgroup.
func (n *fakeNode) ExitStatus(proctree.Process) (int, bool)         { return 0, false }
func (n *fakeNode) OOMCounter(proctree.Process) proctree.OOMCounter { return "" }

func (n *fakeNode) Kill(pid int, signal syscall.Signal) {
	for _, p := range n.Processes().Descendants(wrapperPID) {
		if pid < 0 || pid == p.PID { // the program is one process group
			n.Signal(p, signal)
		}
	}
}

func (n *fakeNode) Processes() proctree.Tree {
	time.Sleep(n.scan)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	var entries []proctree.Process
	for _, pid := range slices.Sorted(maps.Keys(n.processes)) {
		entries = append(entries, n.processes[pid].entry)
	}
	return proctree.NewTree(entries, time.Since(n.booted))
}

func (n *fakeNode) Alive(p proctree.Process) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.processes[p.PID] != nil
}

func (n *fakeNode) Running(p proctree.Process) bool {
	now, found := n.Processes().Find(p.PID)
	return found && !now.Stopped
}

// Signal is the wrapper's way to signal a process, so it goes on the timeline.
func (n *fakeNode) Signal(target proctree.Process, signal syscall.Signal) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	p := n.processes[target.PID]
	if p != nil {
		n.timeline.add("%s to %s", unix.SignalName(signal), p.name)
		n.deliver(p, signal)
	}
	return p != nil
}

// signalAll is Slurm's way.
func (n *fakeNode) signalAll(signal syscall.Signal) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	switch shell := n.processes[parentPID]; {
	case n.cgroups && shell != nil:
		n.deliver(shell, signal)
	case n.cgroups:
		n.notify(signal)
	default:
		if n.notify(signal); signal != syscall.SIGCONT {
			n.witnessed <- signal
		}
		for _, p := range n.processes {
			n.deliver(p, signal)
		}
	}
}

// addBatchShell puts a batch script above the wrapper, with a trap on SIGTERM.
func (n *fakeNode) addBatchShell() {
	n.processes[parentPID] = &fakeProcess{
		node: n, name: "the batch shell", dead: make(chan struct{}),
		entry: proctree.Process{PID: parentPID, Args: []string{"/bin/bash"}, Caught: 1 << (syscall.SIGTERM - 1)},
	}
}

// orphan ends the batch script above the wrapper.
func (n *fakeNode) orphan() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.orphaned = true
}

func (n *fakeNode) start(program fakeProgram, parent int, env jobenv.Env) (pid int, dead <-chan struct{}) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.lastPID++
	p := &fakeProcess{
		node: n, name: program.name() + n.suffix, env: env, dead: make(chan struct{}),
		entry: proctree.Process{PID: n.lastPID, Parent: parent, Args: []string{program.name()}, Born: time.Since(n.booted)},
	}
	n.processes[n.lastPID] = p
	go func() {
		status := program.run(p)
		n.mutex.Lock()
		defer n.mutex.Unlock()
		n.exit(p, status)
	}()
	return n.lastPID, p.dead
}

// notify signals the wrapper. Like os/signal, it drops what does not fit.
func (n *fakeNode) notify(signal syscall.Signal) {
	select {
	case n.signals <- signal:
	default:
	}
}

func (n *fakeNode) deliver(p *fakeProcess, signal syscall.Signal) {
	switch {
	case signal == syscall.SIGSTOP, signal == syscall.SIGCONT:
		p.entry.Stopped = signal == syscall.SIGSTOP
	case p.entry.Caught&(1<<(signal-1)) != 0:
		p.signalled = true
	default:
		n.exit(p, 128+int(signal))
	}
}

func (n *fakeNode) exit(p *fakeProcess, status int) {
	if n.processes[p.entry.PID] == nil {
		return
	}
	delete(n.processes, p.entry.PID)
	n.orphaned = n.orphaned || p.entry.PID == parentPID
	close(p.dead)
	for _, child := range n.processes {
		if child.entry.Parent == p.entry.PID {
			child.entry.Parent = wrapperPID
		}
	}
	if p.entry.Parent == wrapperPID {
		n.exits = append(n.exits, [2]int{p.entry.PID, status})
		n.notify(syscall.SIGCHLD)
	}
}

// work takes a span of time, and longer if the process is frozen. It does not return if it is killed.
func (p *fakeProcess) work(span time.Duration) {
	for frozen := true; frozen; span = 7 * time.Millisecond {
		select {
		case <-time.After(span):
		case <-p.dead:
			runtime.Goexit()
		}
		p.node.mutex.Lock()
		frozen = p.entry.Stopped
		p.node.mutex.Unlock()
	}
}

func (p *fakeProcess) catch(signal syscall.Signal) {
	p.node.mutex.Lock()
	defer p.node.mutex.Unlock()
	p.entry.Caught |= 1 << (signal - 1)
}

func (p *fakeProcess) wasSignalled() bool {
	p.node.mutex.Lock()
	defer p.node.mutex.Unlock()
	return p.signalled
}

// runChild runs a program below this one, to its end.
func (p *fakeProcess) runChild(program fakeProgram) {
	_, dead := p.node.start(program, p.entry.PID, p.env)
	<-dead
	p.work(3 * time.Millisecond)
}

func (p *fakeProcess) say(format string, args ...any) {
	p.node.timeline.add(p.name+" "+format, args...)
}
