package wrapper

import (
	"math"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/adapter"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// gavelEnv returns the variables that every program gets on top of env.
func gavelEnv(env jobenv.Env, dirs *workspace, v view, relaunches int) []string {
	gpuType, mixed := v.gpuType(), jobenv.GPUs("")
	if v.job.GPUs.Mixed() {
		gpuType, mixed = v.job.GPUs.TypeFor(env), v.job.GPUs
	}
	return []string{
		jobenv.GPUType + "=" + gpuType,
		jobenv.MixedGPUs + "=" + string(mixed),
		jobenv.CheckpointDir + "=" + dirs.checkpoints,
		jobenv.RestartCount + "=" + strconv.Itoa(v.run+relaunches),
		jobenv.ProgressFile + "=" + dirs.control.ProgressFile(),
		jobenv.ControlDir + "=" + string(dirs.control),
		jobenv.RunID + "=" + env.JobID() + "-" + dirs.name,
		jobenv.WrappedRun + "=" + env.RunName(),
	}
}

// adapterEnv installs the Python adapter in dir if the call is to have one, and returns its variables.
func adapterEnv(env jobenv.Env, spec *jobspec.Spec, past jobdir.State, dir string) ([]string, error) {
	// PYTHONPATH has no way to quote a colon.
	if spec.NoAdapter || presetOfRelease010(spec, past) || strings.Contains(dir, ":") {
		return adapter.Off(env), nil
	}
	ownWay := spec.Signal != 0 || spec.Restartable
	return adapter.Env(env, dir, !ownWay), adapter.Install(dir)
}

// presetOfRelease010 reports whether a call was begun with no adapter, under a preset that now
// has one. It goes on as it began, since only the framework can find its checkpoints.
func presetOfRelease010(spec *jobspec.Spec, past jobdir.State) bool {
	return past.Work == "" && spec.Framework != ""
}

// frameworkEnv returns the variables that make frameworks stop and print as the
// wrapper needs. It leaves alone those that the owner has set.
func frameworkEnv(env jobenv.Env, spec *jobspec.Spec, past jobdir.State, viaSrun bool) (extra []string) {
	unlessSet := func(name, value string) {
		if env.Get(name) == "" {
			extra = append(extra, name+"="+value)
		}
	}
	if spec.ProgressRegex != nil {
		unlessSet("PYTHONUNBUFFERED", "1")
	}
	if spec.Framework == "lightning" && !viaSrun && presetOfRelease010(spec, past) {
		unlessSet("SLURM_NTASKS", "1") // how Lightning detects Slurm
	}
	if spec.SaveSignal() != 0 {
		unlessSet("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", strconv.Itoa(int(math.Ceil(spec.Grace.Seconds()))))
	}
	return extra
}

// taskGPUEnv returns the variable that a task sets for itself, if the job's GPUs are of several types.
func taskGPUEnv(env jobenv.Env) []string {
	if mixed := jobenv.GPUs(env.Get(jobenv.MixedGPUs)); mixed != "" {
		return []string{jobenv.GPUType + "=" + mixed.TypeFor(env)}
	}
	return nil
}
