package jobdir

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Summary returns the Work of each finished call, and the number of all. The directory is bare if
// it holds nothing else of use: no call has saved, and the named one is the last and runs alone.
func (j *Job) Summary(running string) (finished []string, count int, bare bool) {
	calls, err := j.calls()
	bare = err == nil && len(calls) > 0 && calls[len(calls)-1].Name() == running && !calls[len(calls)-1].HasConcurrentCall()
	for _, call := range calls {
		if call.Finished {
			finished = append(finished, call.Work)
		}
		bare = bare && call.Work != "" && !call.hasCheckpoints()
	}
	return finished, len(calls), bare
}

// Remove removes the wrapper's own files, and then the directories that are empty. The
// owner may keep results in a directory of the same name, as /scratch/me/$SLURM_JOB_ID.
func (j *Job) Remove() error {
	calls, err := j.calls()
	faults := []error{err, os.Remove(filepath.Join(j.dir, "job.json"))}
	empty := []string{j.dir}
	for _, call := range calls {
		faults = append(faults, os.RemoveAll(call.RunDir()), os.RemoveAll(call.stateFile()), os.RemoveAll(call.settingsFile()))
		empty = slices.Insert(empty, 0, call.CheckpointDir(), call.dir)
	}
	if root := filepath.Dir(j.dir); filepath.Base(root) == "gavel-checkpoints" {
		empty = append(empty, root)
	}
	for _, dir := range empty {
		_ = syscall.Rmdir(dir) // one that is in use stays
	}
	return errors.Join(faults...)
}

// Recall brings back the finished calls of a directory that was removed. made says that they were this run's.
func (j *Job) Recall(finished []string, made bool) error {
	if len(finished) == 0 {
		return nil
	}
	if calls, err := j.calls(); err != nil || slices.ContainsFunc(calls, func(c *Call) bool { return c.Work != "" || c.Command != "" }) {
		return err
	}
	for i, work := range finished {
		call, err := j.add(i+1, State{Work: work, Finished: true}, nil)
		if err != nil {
			return err
		}
		if call.Close(); !made {
			call.First = 0
			if err := cmp.Or(os.RemoveAll(call.RunDir()), call.Save()); err != nil {
				return err
			}
		}
	}
	return nil
}

// Borrow returns the state of the call whose default checkpoint directory dir is, if it is one. It leaves
// word there that another job uses it, which keeps it from being cleaned up meanwhile.
func Borrow(dir, byJob string) (state State, isCalls bool) {
	call := filepath.Dir(dir)
	if filepath.Base(dir) != "checkpoint" || readJSON(filepath.Join(call, "state.json"), &state) != nil {
		return State{}, false
	}
	_ = os.WriteFile(filepath.Join(filepath.Dir(call), "used-by-"+byJob), nil, 0o666) // it may be another user's
	return state, true
}
