// Package jobenv reads the environment that Slurm gives a job, and names the
// variables that the wrapper adds to it.
package jobenv

import (
	"slices"
	"strconv"
	"strings"
)

// The variables that the program gets (docs/wrapper.md).
const (
	GPUType       = "GAVEL_GPU_TYPE"
	Size          = "GAVEL_GPUS"
	AskedSize     = "GAVEL_ASKED_GPUS"
	Sizes         = "GAVEL_SIZES"
	CheckpointDir = "GAVEL_CHECKPOINT_DIR"
	RestartCount  = "GAVEL_RESTART_COUNT"
	ProgressFile  = "GAVEL_PROGRESS_FILE"
	ControlDir    = "GAVEL_CONTROL_DIR"
	RunID         = "GAVEL_RUN_ID"
	// WrappedRun holds the RunName of the call that set the others, since a job
	// that the program submits inherits them all.
	WrappedRun = "_GAVEL_JOB"
	// MixedGPUs holds the job's GPUs if they are of several types, and is empty otherwise.
	MixedGPUs = "_GAVEL_GPUS"
	// Adapter is the directory of the Python adapter. AdapterSaves is 1 if that is to save, and not only to count steps.
	Adapter      = "_GAVEL_ADAPTER"
	AdapterSaves = "_GAVEL_ADAPTER_SAVES"
)

// CheckpointRoot is the owner's choice of a parent for all job directories.
const CheckpointRoot = "GAVEL_CHECKPOINT_ROOT"

// Token is Slurm's variable for a JSON web token. Its commands prefer one to the site's own
// authentication, even after it has expired. hiddenToken carries it past the wrapper's srun.
const (
	Token       = "SLURM_JWT"
	hiddenToken = "_GAVEL_SLURM_JWT"
)

// Env is a list of NAME=VALUE, as os.Environ returns it.
type Env []string

// Get returns a variable, or "" if it is unset.
func (e Env) Get(name string) string {
	for _, entry := range e {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

// Int returns a variable as a number, or 0 if it is none.
func (e Env) Int(name string) int {
	value, _ := strconv.Atoi(e.Get(name))
	return value
}

// With returns a copy in which the entries are set.
func (e Env) With(entries ...string) Env {
	kept := slices.DeleteFunc(slices.Clone(e), func(old string) bool {
		name, _, _ := strings.Cut(old, "=")
		return slices.ContainsFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	})
	return append(kept, entries...)
}

// Without returns a copy that lacks the variables whose entries begin with any of the prefixes.
func (e Env) Without(prefixes ...string) Env {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

// HideToken returns a copy in which Slurm's commands find no token.
func (e Env) HideToken() Env { return e.rename(Token, hiddenToken) }

// RestoreToken undoes HideToken.
func (e Env) RestoreToken() Env { return e.rename(hiddenToken, Token) }

func (e Env) rename(from, to string) Env {
	if value := e.Get(from); value != "" {
		return e.Without(from + "=").With(to + "=" + value)
	}
	return e
}

// JobID returns the number of the job, or "" outside one.
func (e Env) JobID() string { return e.Get("SLURM_JOB_ID") }

// InJob reports whether the process runs inside a Slurm allocation.
func (e Env) InJob() bool { return e.JobID() != "" }

// RunName tells this run of this job from every other.
func (e Env) RunName() string { return e.JobID() + "." + e.Get("SLURM_JOB_START_TIME") }

// InStep reports whether srun started the process. The shell of salloc, which
// has one of the highest step numbers, does not count.
func (e Env) InStep() bool {
	step, err := strconv.ParseUint(e.Get("SLURM_STEP_ID"), 10, 32)
	return err == nil && step < 0xfffffff0 && e.Get("SLURM_STEP_NUM_TASKS") != ""
}

// HasOtherTasks reports whether the process is one of several tasks of a step.
func (e Env) HasOtherTasks() bool { return e.InStep() && e.Int("SLURM_STEP_NUM_TASKS") > 1 }
