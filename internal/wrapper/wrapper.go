// Package wrapper runs a program inside a Slurm job, measures it, and moves
// it: on an order from the controller it has the program save, and requeues the job.
//
// One process of a call is the lead, and alone talks to Slurm. In a job of
// several tasks the others are followers, which hear from the lead through the
// control directory.
//
// Each role is one loop on one goroutine. A supervisor takes over the process's
// signals and children, so there is one per process.
package wrapper

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
)

// Role is the part that a call of gavel-srun was given on its command line.
type Role string

// The roles. Each but the first is also the name of a hidden option.
const (
	// Ordinary calls find their part from where they run.
	Ordinary Role = ""
	// BatchScript is the lead around a whole batch script, put there by the SPANK plugin.
	BatchScript Role = "batch-script"
	// Task is a follower that a lead has started through srun.
	Task Role = "task"
	// Messenger warns the trainers on one node that the program started through srun.
	Messenger Role = "messenger"
)

// Roles lists the roles that have an option.
func Roles() []Role { return []Role{BatchScript, Task, Messenger} }

// Exit statuses of our own, as env and timeout use them.
const (
	statusTimeLimit = 124
	statusFault     = 125
	statusCannotRun = 126
	statusNotFound  = 127
	statusSignal    = 128 // plus the signal's number

	statusTerminated = statusSignal + int(syscall.SIGTERM)
)

// InJob reports whether this process runs inside a Slurm allocation.
func InJob() bool { return os.Getenv("SLURM_JOB_ID") != "" }

// Run runs the command and returns the status to exit with. After a requeue it
// returns only when the batch script can no longer go on.
func Run(spec *jobspec.Spec, role Role) int {
	switch {
	case role == Messenger:
		return carryWarning(spec)
	case role == Task:
		return follow(spec, newProcess(), nil)
	case !InJob():
		return runAlone(spec)
	case os.Getenv(envJob) == runName() && role != BatchScript:
		return Replace(spec.Command) // an outer call supervises this program already
	case inStep() && envInt("SLURM_PROCID") > 0:
		return joinLead(spec)
	}
	return runLead(spec, role)
}

// runAlone runs the command outside Slurm, with the variables that it may count on.
func runAlone(spec *jobspec.Spec) int {
	if _, err := exec.LookPath("sbatch"); err == nil {
		say("running on this machine; to submit a job, add Slurm's options, such as --gpus=1")
	}
	scratch, err := os.MkdirTemp("", "gavel-")
	if err != nil {
		return fault(err)
	}
	defer os.RemoveAll(scratch)
	dir := spec.CheckpointDir
	if dir == "" {
		if dir, err = os.MkdirTemp("", "gavel-checkpoint-"); err == nil {
			defer func() {
				if syscall.Rmdir(dir) != nil {
					say("this is no Slurm job, so its checkpoints went to %s", dir)
				}
			}()
		}
	} else {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return fault(err)
	}

	program := newProcess()
	env := []string{envCheckpoint + "=" + dir, envProgress + "=" + control(scratch).progressFile(), envRestarts + "=0", envGPUType + "="}
	program.start(spec.Command, env, os.Stdout, os.Stderr)
	program.await()
	return program.status
}

// inStep reports whether srun started this process. The shell of salloc, which
// has one of the highest step numbers, does not count.
func inStep() bool {
	step, err := strconv.ParseUint(os.Getenv("SLURM_STEP_ID"), 10, 32)
	return err == nil && step < 0xfffffff0 && os.Getenv("SLURM_STEP_NUM_TASKS") != ""
}

func envInt(name string) int {
	value, _ := strconv.Atoi(os.Getenv(name)) // unset is 0
	return value
}

// say writes a line to the job's log.
func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "gavel-srun: "+format+"\n", args...)
}

func fault(err error) int {
	say("%v", err)
	return statusFault
}

func warnOf(err error) {
	if err != nil {
		say("warning: %v", err)
	}
}
