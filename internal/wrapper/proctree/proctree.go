// Package proctree finds, among a program's processes, the ones that train: not
// the shells and launchers above them, nor the data loaders below.
package proctree

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of times in /proc, on every architecture that Go supports.
const tick = 10 * time.Millisecond

// Process is one process, as it was when read.
type Process struct {
	PID    int
	Parent int
	Args   []string
	// Born counts from boot. It tells the process from a later one with its pid.
	Born time.Duration
	// Caught has bit n-1 set if the process handles signal n, and Ignored if it ignores it.
	Caught, Ignored uint64
	// Stopped is set from a SIGSTOP until the next SIGCONT, and while a tracer holds the process.
	Stopped bool
	// Namespace is where it runs, and Init is set if it is number 1 of a nested PID namespace.
	// The kernel then drops the signals that it does not catch, and ends the namespace with it.
	Namespace Namespace
	Init      bool

	dead bool
	exit syscall.WaitStatus
}

// Alive reports whether the process is still there.
func (p Process) Alive() bool {
	now, err := read(p.PID)
	return err == nil && now.Born == p.Born && !now.dead
}

// Running reports whether the process is still there, and not stopped.
func (p Process) Running() bool {
	now, err := read(p.PID)
	return err == nil && now.Born == p.Born && !now.dead && !now.Stopped
}

// Exit returns how the process ended, for as long as its parent has not collected it.
func (p Process) Exit() (status syscall.WaitStatus, known bool) {
	if now, err := read(p.PID); err == nil && now.Born == p.Born && now.dead {
		return now.exit, true
	}
	return 0, false
}

// Signal signals the process alone, and reports whether it was there.
func (p Process) Signal(signal syscall.Signal) bool {
	return p.Alive() && syscall.Kill(p.PID, signal) == nil
}

// Getenv returns a variable of the environment that the process started with.
func (p Process) Getenv(name string) string {
	for _, entry := range readList(p.PID, "environ") {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (p Process) catches(signal syscall.Signal) bool { return p.Caught&(1<<(signal-1)) != 0 }

// Ignores reports whether the process ignores a signal. A script's background commands ignore SIGINT.
func (p Process) Ignores(signal syscall.Signal) bool { return p.Ignored&(1<<(signal-1)) != 0 }

// Tree is this user's processes at one moment.
type Tree struct {
	processes map[int]Process
	children  map[int][]int
	uptime    time.Duration
}

// Read lists the live processes that this user may signal.
func Read() Tree {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // cannot fail for this clock
	entries, _ := os.ReadDir("/proc")                // what was listed is all there is to know
	var processes []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// Signal 0 only asks whether the process is ours to signal.
		if process, err := read(pid); err == nil && !process.dead && syscall.Kill(pid, 0) == nil {
			process.Args = readList(pid, "cmdline")
			process.Namespace, process.Init = readNamespace(pid)
			processes = append(processes, process)
		}
	}
	return NewTree(processes, time.Duration(now.Nano()))
}

// NewTree returns the tree of processes that were read at a time since boot.
func NewTree(processes []Process, uptime time.Duration) Tree {
	tree := Tree{processes: map[int]Process{}, children: map[int][]int{}, uptime: uptime}
	for _, process := range processes {
		tree.processes[process.PID] = process
		tree.children[process.Parent] = append(tree.children[process.Parent], process.PID)
	}
	return tree
}

// Find returns the process with a pid.
func (t Tree) Find(pid int) (process Process, found bool) {
	process, found = t.processes[pid]
	return process, found
}

// Age returns how long a process had run when the tree was read.
func (t Tree) Age(p Process) time.Duration { return t.uptime - p.Born }

// Descendants returns everything below a process, parents first.
func (t Tree) Descendants(pid int) []Process {
	var found []Process
	for _, child := range t.children[pid] {
		found = append(append(found, t.processes[child]), t.Descendants(child)...)
	}
	return found
}

func (t Tree) childrenOf(p Process) (children []Process) {
	for _, pid := range t.children[p.PID] {
		children = append(children, t.processes[pid])
	}
	return children
}

// Ancestors returns the processes above one, its parent first.
func (t Tree) Ancestors(p Process) (above []Process) {
	// The bound is for a pid that was used again while the tree was read.
	for p, found := t.processes[p.Parent]; found && len(above) < len(t.processes); p, found = t.processes[p.Parent] {
		above = append(above, p)
	}
	return above
}

// Above returns the candidates that are ancestors of any of the processes.
func (t Tree) Above(processes, candidates []Process) []Process {
	above := map[int]bool{}
	for _, process := range processes {
		for pid := process.Parent; pid != 0 && !above[pid]; pid = t.processes[pid].Parent {
			above[pid] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(p Process) bool { return !above[p.PID] })
}

// Roots returns the pids of the processes that match, and are below no other that does.
func (t Tree) Roots(match func(Process) bool) []int {
	var roots []int
	for pid, process := range t.processes {
		if match(process) && !slices.ContainsFunc(t.Ancestors(process), match) {
			roots = append(roots, pid)
		}
	}
	slices.Sort(roots)
	return roots
}

func read(pid int) (Process, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return Process{}, err
	}
	process, err := parseStat(stat)
	process.PID = pid
	return process, err
}

// parseStat reads /proc/PID/stat. prometheus/procfs leaves out the caught signals.
func parseStat(stat []byte) (Process, error) {
	// The name, field 2, may hold spaces and brackets.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const state, parent, threads, born, ignored, caught, exit = 3, 4, 20, 22, 33, 34, 52 // as numbered in proc(5)
	if len(fields) < caught-2 {
		return Process{}, errors.New("short process record")
	}
	number := func(field int) int64 {
		if field-3 >= len(fields) {
			return 0
		}
		value, _ := strconv.ParseInt(fields[field-3], 10, 64) // the kernel writes only numbers here
		return value
	}
	return Process{
		Parent:  int(number(parent)),
		Born:    time.Duration(number(born)) * tick,
		Caught:  uint64(number(caught)),
		Ignored: uint64(number(ignored)),
		Stopped: strings.ContainsAny(fields[state-3], "Tt"),
		// A process whose main thread has left reads as a zombie while others run.
		dead: strings.ContainsAny(fields[state-3], "ZX") && number(threads) <= 1,
		exit: syscall.WaitStatus(number(exit)),
	}, nil
}

func readList(pid int, file string) []string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file) // empty once the process is gone
	return strings.Split(strings.TrimRight(string(data), "\x00"), "\x00")
}
