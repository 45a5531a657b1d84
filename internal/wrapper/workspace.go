package wrapper

import (
	"cmp"
	"log"
	"path/filepath"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// workspace looks after the directories of one call, and the checkpoints in them.
type workspace struct {
	spec *jobspec.Spec
	log  *log.Logger

	// name tells the call from the job's others.
	name string
	// job is the job's directory, and run one that lasts for this run only.
	job, run string
	control  control.Dir
	// checkpoints is defaultCheckpoints, unless the owner chose another place.
	checkpoints, defaultCheckpoints string

	// calls has the job's other calls; sole is set if the script can make no call after this.
	calls *jobdir.Job
	sole  bool
	// tasks is set if other tasks read the job's directory.
	tasks bool

	// lastWrite is when checkpoints last changed before the program's launch, and found what was published there.
	lastWrite time.Time
	found     []string
}

func (w *workspace) howToContinue() string {
	return "to go on in a new job, give it --checkpoint-dir " + w.checkpoints
}

// adapter is the directory for the Python adapter.
func (w *workspace) adapter() string { return filepath.Join(w.run, "python") }

func (w *workspace) isOwners() bool { return w.checkpoints != w.defaultCheckpoints }

// prepare makes the directories ready for a launch of the program.
func (w *workspace) prepare(past jobdir.State, resumed bool) error {
	if err := w.control.Reset(); err != nil {
		return err
	}
	if past.Several {
		warnIf(w.log, w.control.Set(control.Several))
	}
	var since time.Time
	if w.isOwners() {
		since = past.Began
	}
	if resumed {
		warnIf(w.log, jobdir.ClearUnpublished(w.checkpoints, since))
	}
	w.lastWrite, w.found = jobdir.LastWrite(w.checkpoints), jobdir.Checkpoints(w.checkpoints)
	return w.fullDisk()
}

// fullDisk returns an error if a checkpoint could not be written for lack of space.
func (w *workspace) fullDisk() error {
	if err := jobdir.Probe(w.checkpoints); jobdir.DiskFull(err) {
		return err
	}
	return nil
}

// hasRoom reports whether another checkpoint would fit, if it is like the last.
func (w *workspace) hasRoom(past jobdir.State) bool {
	return jobdir.HasRoom(w.checkpoints, past.CheckpointBytes)
}

// warnIfLocal tells the owner if other nodes are unlikely to see the checkpoints.
func (w *workspace) warnIfLocal() {
	if kind := cmp.Or(jobdir.LocalFileSystem(w.checkpoints), jobdir.LocalFileSystem(w.job)); kind != "" {
		w.log.Printf("warning: checkpoints go to %s, on a local file system (%s); if other nodes do not see it, set %s to a shared directory",
			w.checkpoints, kind, jobenv.CheckpointRoot)
	}
}

// unwritten reports whether there are checkpoints, and none has changed since the
// launch. An empty directory tells nothing: the program may save elsewhere.
func (w *workspace) unwritten() bool {
	written := jobdir.LastWrite(w.checkpoints)
	return !written.IsZero() && !written.After(w.lastWrite)
}

// written names the checkpoints in a directory of the owner's that the call has made itself.
func (w *workspace) written(past jobdir.State) (names []string) {
	if !w.isOwners() {
		return nil
	}
	for _, path := range jobdir.Checkpoints(w.checkpoints) {
		if name := filepath.Base(path); slices.Contains(past.Written, name) || !slices.Contains(w.found, path) {
			names = append(names, name)
		}
	}
	return names
}

// prune removes all but the newest of the call's own checkpoints.
func (w *workspace) prune(past jobdir.State) {
	if past.Stalls > 0 {
		return // the newest may be the broken ones
	}
	own := slices.DeleteFunc(jobdir.Checkpoints(w.checkpoints), func(path string) bool {
		return w.isOwners() && !slices.Contains(past.Written, filepath.Base(path))
	})
	_, err := jobdir.Prune(own, w.spec.Keep)
	warnIf(w.log, err)
}

// external lists the checkpoints in the working directory, if the program is one that writes them there.
func (w *workspace) external() []string {
	if w.spec.Framework != "lightning" {
		return nil
	}
	return jobdir.Checkpoints(".")
}

// pruneExternal prunes the external checkpoints that are known to be this call's, and
// returns those that remain. before lists what was there before the save, which may be another job's.
func (w *workspace) pruneExternal(past jobdir.State, before []string) []string {
	fresh := slices.DeleteFunc(w.external(), func(path string) bool { return slices.Contains(before, path) })
	if len(fresh) != 1 {
		return past.ExternalCheckpoints
	}
	kept, err := jobdir.Prune(slices.Concat(past.ExternalCheckpoints, fresh), w.spec.Keep)
	warnIf(w.log, err)
	return kept
}
