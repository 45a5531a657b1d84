package wrapper

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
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

	// lastWrite is when checkpoints last changed before the program's launch.
	lastWrite time.Time
}

// openWorkspace finds the call's directories, and what its earlier runs have left.
func openWorkspace(h host, spec *jobspec.Spec, role jobspec.Role, run int) (*workspace, *jobdir.Call, error) {
	job, dir, err := openJobDir(h.env, jobdir.Run{Number: run, Started: int64(h.env.Int("SLURM_JOB_START_TIME"))})
	if err != nil {
		return nil, nil, err
	}
	identity := spec.Command
	if role == jobspec.BatchScript {
		// Each node has the script at a path of its own.
		identity = append([]string{string(role)}, identity[1:]...)
	}
	workDir, _ := os.Getwd() // one that is gone is simply no part of the identity
	call, err := job.Claim(workDir, identity)
	if err != nil {
		return nil, nil, err
	}
	w := &workspace{
		spec: spec, log: h.log, name: call.Name(), job: dir, run: call.RunDir(),
		control:     control.Dir(filepath.Join(call.RunDir(), "control")),
		checkpoints: call.CheckpointDir(), defaultCheckpoints: call.CheckpointDir(),
	}
	if spec.CheckpointDir != "" {
		if w.checkpoints, err = filepath.Abs(spec.CheckpointDir); err != nil {
			return nil, nil, err
		}
		if task := h.env.Get("SLURM_ARRAY_TASK_ID"); task != "" {
			w.checkpoints = filepath.Join(w.checkpoints, "task-"+task)
		}
	}
	return w, call, os.MkdirAll(w.checkpoints, 0o777)
}

// openJobDir opens the job's directory where an earlier run made it, or else in
// the first place that can be written.
func openJobDir(env jobenv.Env, run jobdir.Run) (job *jobdir.Job, dir string, err error) {
	dirs := jobDirs(env)
	if at := slices.IndexFunc(dirs, func(dir string) bool { return len(list(dir)) > 0 }); at >= 0 && run.Number > 0 {
		dirs = dirs[at : at+1]
	}
	var faults []error
	for _, dir := range dirs {
		if job, err = jobdir.Open(dir, run); err == nil {
			return job, dir, nil
		}
		faults = append(faults, err)
	}
	return nil, "", fmt.Errorf("cannot keep checkpoints (%s chooses their place): %w", jobenv.CheckpointRoot, errors.Join(faults...))
}

// jobDirs lists the places for the job's directory, best first. They follow
// from the environment alone, so they are the same in every run and every task.
func jobDirs(env jobenv.Env) []string {
	roots := []string{env.Get(jobenv.CheckpointRoot)}
	if roots[0] == "" {
		roots = []string{filepath.Join(env.Get("SLURM_SUBMIT_DIR"), "gavel-checkpoints")}
		if home := env.Get("HOME"); home != "" {
			roots = append(roots, filepath.Join(home, "gavel-checkpoints"))
		}
	}
	for i, root := range roots {
		dir := filepath.Join(root, env.JobID())
		absolute, _ := filepath.Abs(dir) // empty if the working directory is gone
		roots[i] = cmp.Or(absolute, dir)
	}
	return roots
}

// list returns the names in a directory, if it can be read. NFS revalidates on a
// listing, whereas it would answer a lookup of an absent name from its cache.
func list(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// prepare makes the directories ready for a launch of the program.
func (w *workspace) prepare(resumed bool) error {
	if err := w.control.Reset(); err != nil {
		return err
	}
	if resumed {
		warnIf(w.log, jobdir.ClearUnpublished(w.checkpoints))
	}
	w.lastWrite = jobdir.LastWrite(w.checkpoints)
	return nil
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

// prune removes all but the newest checkpoints.
func (w *workspace) prune(past jobdir.State) {
	if past.Stalls > 0 {
		return // the newest may be the broken ones
	}
	_, err := jobdir.Prune(jobdir.Checkpoints(w.checkpoints), w.spec.Keep)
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

// removeIfEmpty removes a default checkpoint directory that the program did not use.
func (w *workspace) removeIfEmpty() { _ = os.Remove(w.defaultCheckpoints) }
