package wrapper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// openWorkspace finds the call's directories, and what its earlier runs have left.
func openWorkspace(h host, spec *jobspec.Spec, role jobspec.Role, link *link) (*workspace, *jobdir.Call, error) {
	run := jobdir.Run{Number: link.view.run, Started: int64(h.env.Int("SLURM_JOB_START_TIME")), Cluster: h.env.Get("SLURM_CLUSTER_NAME")}
	job, dir, err := openJobDir(h.env, run)
	if err != nil {
		return nil, nil, err
	}
	if last := link.view.lastReport(); last.Job != "" {
		if err := job.Recall(last.Finished, last.Run == run.Number && last.Phase == jobrecord.Exited); err != nil {
			return nil, nil, err
		}
	}
	work := jobdir.Work{Name: spec.Name, Command: spec.Command, Env: h.env, Resizable: len(spec.Sizes) > 0, Script: link.script}
	if role == jobspec.BatchScript {
		// Each node has the script at a path of its own, and no line of it has run yet.
		work.Command, work.Env = append([]string{string(role)}, spec.Command[1:]...), nil
	}
	work.Dir, _ = os.Getwd() // one that is gone is simply no part of the identity
	call, err := job.Claim(work)
	if err != nil {
		return nil, nil, err
	}
	w := &workspace{
		spec: spec, log: h.log, name: call.Name(), job: dir, run: call.RunDir(),
		control:     control.Dir(filepath.Join(call.RunDir(), "control")),
		checkpoints: call.CheckpointDir(), defaultCheckpoints: call.CheckpointDir(),
		calls: job, sole: role == jobspec.BatchScript, tasks: h.env.HasOtherTasks(),
	}
	if spec.CheckpointDir != "" {
		if w.checkpoints, err = ownersDir(spec.CheckpointDir, h.env); err != nil {
			return nil, nil, err
		}
	}
	return w, call, os.MkdirAll(w.checkpoints, 0o777)
}

// noTask is the State.Task of a job that is in no array.
const noTask = "none"

// ownersDir returns the directory that --checkpoint-dir stands for. Each task of an array
// has its own below that, unless it is the one that the same task had in an earlier job.
func ownersDir(given string, env jobenv.Env) (string, error) {
	dir, err := filepath.Abs(given)
	if err != nil {
		return "", err
	}
	task := env.Get("SLURM_ARRAY_TASK_ID")
	earlier, isCalls := jobdir.Borrow(dir, env.JobID())
	switch own := filepath.Join(dir, "task-"+task); {
	case task == "":
		return dir, nil
	case len(list(own)) > 0 || earlier.Task == noTask && env.Int("SLURM_ARRAY_TASK_COUNT") > 1:
		return own, nil
	case filepath.Base(dir) == "task-"+task, isCalls && (earlier.Task == task || env.Int("SLURM_ARRAY_TASK_COUNT") == 1):
		return dir, nil
	case isCalls:
		return "", fmt.Errorf("%s has the checkpoints of one array task, so give it to that task alone, as with sbatch --array=%s", dir, cmp.Or(earlier.Task, "N"))
	default:
		return own, nil
	}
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
