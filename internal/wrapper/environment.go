package wrapper

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// gavelEnv returns the variables that every program gets on top of env.
func gavelEnv(env jobenv.Env, dirs *workspace, gpuType string, restarts int) []string {
	return []string{
		jobenv.GPUType + "=" + gpuType,
		jobenv.CheckpointDir + "=" + dirs.checkpoints,
		jobenv.RestartCount + "=" + strconv.Itoa(restarts),
		jobenv.ProgressFile + "=" + dirs.control.ProgressFile(),
		jobenv.ControlDir + "=" + string(dirs.control),
		jobenv.RunID + "=" + env.JobID() + "-" + dirs.name,
		jobenv.WrappedRun + "=" + env.RunName(),
	}
}

// frameworkEnv returns the variables that make frameworks stop and print as the
// wrapper needs. It leaves alone those that the owner has set.
func frameworkEnv(env jobenv.Env, spec *jobspec.Spec, viaSrun bool) (extra []string) {
	unlessSet := func(name, value string) {
		if env.Get(name) == "" {
			extra = append(extra, name+"="+value)
		}
	}
	if spec.ProgressRegex != nil {
		unlessSet("PYTHONUNBUFFERED", "1")
	}
	if spec.Framework == "lightning" && !viaSrun {
		unlessSet("SLURM_NTASKS", "1") // how Lightning detects Slurm
	}
	if spec.SaveSignal() != 0 {
		unlessSet("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", strconv.Itoa(int(math.Ceil(spec.Grace.Seconds()))))
	}
	return extra
}

// writeScontrolShim returns a directory with an scontrol that turns the program's
// requeue of its own job, by id or by label, into a marker. Lightning and submitit
// requeue themselves after saving, which would end the run before its last report,
// and would revive a job that was cancelled meanwhile.
func writeScontrolShim(dirs *workspace, id, label string) (string, error) {
	scontrol, err := exec.LookPath("scontrol")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(dirs.run, "bin")
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	script := fmt.Sprintf("#!/bin/sh\ncase \"$*\" in %s | %s) : >%s; exit ;; esac\nexec %s \"$@\"\n",
		jobspec.Quote("requeue "+id), jobspec.Quote("requeue "+label),
		jobspec.Quote(dirs.control.Path(control.Requeue)), jobspec.Quote(scontrol))
	return dir, os.WriteFile(filepath.Join(dir, "scontrol"), []byte(script), 0o777)
}
