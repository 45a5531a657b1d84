package wrapper

import (
	"os"
	"path/filepath"
	"strings"
)

// Markers that are part of the protocol with the program (docs/wrapper.md).
const (
	markReady  = "ready"  // the program will honour markStop, and needs no signal
	markStop   = "stop"   // the lead asks for a checkpoint
	markSaving = "saving" // the program has begun to save
	markSaved  = "saved"  // its checkpoint is whole
	markDone   = "done"   // all its work is done
)

// Markers that pass between our own processes.
const (
	markWarned  = "gavel-warned"  // some trainer has been sent its signal
	markRequeue = "gavel-requeue" // the program has run "scontrol requeue"
	markCut     = "gavel-cut"     // a script was killed before its end
	markFailed  = "gavel-failed"  // some task has failed
	markTask    = "gavel-task-"   // plus a rank: that follower is running
)

// control is the directory through which the lead, its followers and the program
// talk, on any node. A marker is an empty file.
type control string

// marks is the set of markers present.
type marks map[string]bool

// read lists the directory. NFS revalidates on a listing, whereas it would
// answer a lookup of an absent name from its cache.
func (c control) read() marks {
	entries, _ := os.ReadDir(string(c)) // read again on the next tick
	found := make(marks, len(entries))
	for _, entry := range entries {
		found[entry.Name()] = true
	}
	return found
}

// mark sets a marker, and reports whether it could.
func (c control) mark(name string) bool {
	err := os.WriteFile(filepath.Join(string(c), name), nil, 0o666)
	warnOf(err)
	return err == nil
}

func (c control) unmark(names ...string) {
	for _, name := range names {
		_ = os.Remove(filepath.Join(string(c), name)) // most are absent
	}
}

func (c control) progressFile() string { return filepath.Join(string(c), "progress") }

// heard reports whether the program is stopping, so that its exit is no longer
// the end of its work.
func (m marks) heard() bool { return m[markWarned] || m[markSaving] || m.saved() }

func (m marks) saved() bool { return m[markSaved] || m[markRequeue] }

// followed reports whether any follower is still running.
func (m marks) followed() bool {
	for name := range m {
		if strings.HasPrefix(name, markTask) {
			return true
		}
	}
	return false
}
