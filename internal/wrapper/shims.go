package wrapper

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/container"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// shimEnv puts scripts in front of those of Slurm's commands that the program must not call
// directly, and returns the PATH that finds them. The program can run without any.
func shimEnv(env jobenv.Env, spec *jobspec.Spec, dirs *workspace, v view) []string {
	dir, written := shimDir(dirs), false
	write := func(name, lines string) {
		command, err := exec.LookPath(name)
		if err == nil && os.MkdirAll(dir, 0o777) == nil {
			script := fmt.Sprintf("#!/bin/sh\n%s\nexec %s \"$@\"\n", lines, jobspec.Quote(command))
			written = os.WriteFile(filepath.Join(dir, name), []byte(script), 0o777) == nil || written
		}
	}
	if spec.SaveSignal() != 0 || !spec.NoAdapter && v.requeueable() {
		write("scontrol", scontrolShim(dirs.control, env.JobID(), v.job.Label))
	}
	write("sbatch", container.DropMounts)
	if self, err := os.Executable(); err == nil && v.job.GPUs.Mixed() {
		write("srun", srunShim(self))
	}
	if !written {
		return nil
	}
	return []string{"PATH=" + dir + ":" + env.Get("PATH")}
}

func shimDir(dirs *workspace) string { return filepath.Join(dirs.run, "bin") }

// throughShim returns a command that begins with its shim, if it has one.
func throughShim(dirs *workspace, command []string) []string {
	if !slices.Contains(list(shimDir(dirs)), command[0]) {
		return command
	}
	return slices.Concat([]string{filepath.Join(shimDir(dirs), command[0])}, command[1:])
}

// scontrolShim turns the program's requeue of its own job, by id or by label, into a marker.
// Lightning and submitit requeue themselves after saving, which would end the run before
// its last report, and would revive a job that was cancelled meanwhile.
func scontrolShim(dir control.Dir, id, label string) string {
	return fmt.Sprintf(`case "$*" in %s | %s) : >%s; exit ;; esac`,
		jobspec.Quote("requeue "+id), jobspec.Quote("requeue "+label), jobspec.Quote(dir.Path(control.Requeue)))
}

// srunShim makes gavel-srun the task prolog of the program's own steps, to tell each task
// its GPU type. The owner's task prolog comes first, and one that a container lacks would
// fail the task: such tasks are told no type, which is better than a wrong one.
func srunShim(self string) string {
	return fmt.Sprintf(`export %s=
case "$*$SLURM_TASK_PROLOG$SLURM_CONTAINER" in *--container* | *--task-prolog*) ;; "$*") set -- %s "$@" ;; esac`,
		jobenv.GPUType, jobspec.Quote("--task-prolog="+self))
}
