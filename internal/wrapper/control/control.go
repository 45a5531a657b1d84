// Package control is the directory through which the wrapper's processes and the
// program talk during one run, on any node. A marker is an empty file in it.
package control

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Marker is the name of a marker's file.
type Marker string

// The markers that a program may use (docs/wrapper.md).
const (
	Ready  Marker = "ready"  // the program will honour Stop, and needs no signal
	Stop   Marker = "stop"   // the lead asks for a checkpoint
	Saving Marker = "saving" // the program has begun to save
	Saved  Marker = "saved"  // its checkpoint is whole
	Done   Marker = "done"   // all its work is done
)

// The markers that hold a line of text from the program.
const (
	Note  Marker = "note"  // news for the owner
	Fixed Marker = "fixed" // why the program must not be stopped
	Total Marker = "total" // the step count at which it will be done
	Sizes Marker = "sizes" // the GPU counts at which it can go on, and on a second line why at no others
)

// The markers that pass between the wrapper and its own Python code.
const (
	Adapter  Marker = "gavel-adapter"  // the adapter does the saving, so no signal may be sent
	Save     Marker = "gavel-save"     // the lead asks for a checkpoint, and no stop
	Complete Marker = "gavel-complete" // the program's last loop ran to its end
	Several  Marker = "gavel-several"  // more than one training program has run in the call
	Unsafe   Marker = "gavel-unsafe"   // holds why the signal would lose the program's work
	Updates  Marker = "gavel-updates"  // holds the count of an optimizer's steps in this run
)

// The markers that pass between the wrapper's own processes. The nodes of one job
// may run different releases, so these names must not change either.
const (
	Signalled Marker = "gavel-warned"  // some trainer has been sent its signal
	Requeue   Marker = "gavel-requeue" // the program has run "scontrol requeue"
	Cut       Marker = "gavel-cut"     // a script was killed before its end
	Begun     Marker = "gavel-begun"   // some task has launched the program
	Failed    Marker = "gavel-failed"  // some task has failed
	Died      Marker = "gavel-died"    // some task's save has died; the file says of what

	followerPrefix = "gavel-task-"
	relayedPrefix  = "gavel-signal-"
)

// Follower returns the marker that exists while the follower of a rank is running.
func Follower(rank string) Marker { return Marker(followerPrefix + rank) }

// Relayed returns the marker by which a lead passes on its nth signal, counted from 0.
func Relayed(n int, s syscall.Signal) Marker {
	return Marker(fmt.Sprintf("%s%d-%d", relayedPrefix, n, s))
}

// Dir is the path of a control directory.
type Dir string

// Reset makes the directory anew, empty.
func (d Dir) Reset() error { return cmp.Or(os.RemoveAll(string(d)), os.Mkdir(string(d), 0o777)) }

// Read lists the directory. NFS revalidates on a listing, whereas it would
// answer a lookup of an absent name from its cache.
func (d Dir) Read() Markers {
	entries, _ := os.ReadDir(string(d)) // read again at the next poll
	found := make(Markers, len(entries))
	for _, entry := range entries {
		found[Marker(entry.Name())] = true
	}
	return found
}

// Set makes a marker.
func (d Dir) Set(marker Marker) error { return os.WriteFile(d.Path(marker), nil, 0o666) }

// Text returns the beginning of what a marker holds.
func (d Dir) Text(marker Marker) string {
	file, err := os.Open(d.Path(marker))
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, 1024)) // a part will do
	return strings.TrimSpace(string(text))
}

// Remove removes those of the markers that exist.
func (d Dir) Remove(markers ...Marker) {
	for _, marker := range markers {
		_ = os.Remove(d.Path(marker)) // most are absent
	}
}

// Path returns a marker's file.
func (d Dir) Path(marker Marker) string { return filepath.Join(string(d), string(marker)) }

// ProgressFile returns the file to which the program writes its step count.
func (d Dir) ProgressFile() string { return filepath.Join(string(d), "progress") }

// Markers is the set of markers present.
type Markers map[Marker]bool

// Stopping reports whether the program has taken a request to stop, so that its
// exit is no longer the end of its work.
func (m Markers) Stopping() bool { return m[Signalled] || m[Saving] || m.SaveComplete() }

// TakesSignal reports whether the signal that the owner has named is still the way to stop the program.
func (m Markers) TakesSignal() bool { return !m[Adapter] && !m[Fixed] && !m[Unsafe] }

// SaveComplete reports whether the program has said that its checkpoint is whole.
func (m Markers) SaveComplete() bool { return m[Saved] || m[Requeue] }

// HasFollowers reports whether any follower is still running.
func (m Markers) HasFollowers() bool {
	for marker := range m {
		if strings.HasPrefix(string(marker), followerPrefix) {
			return true
		}
	}
	return false
}

// Relayed returns the nth signal that the lead has passed on, or 0 if it has not yet.
func (m Markers) Relayed(n int) syscall.Signal {
	for marker := range m {
		if number, found := strings.CutPrefix(string(marker), fmt.Sprintf("%s%d-", relayedPrefix, n)); found {
			s, _ := strconv.Atoi(number)
			return syscall.Signal(s)
		}
	}
	return 0
}
