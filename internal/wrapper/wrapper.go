// Package wrapper runs a program inside a Slurm job, measures it, and moves it:
// on an order from the controller it has the program save, and requeues the job.
//
// One process of a call of gavel-srun is the lead, and alone talks to Slurm. Its
// phases are in lead.go, which is the place to start reading. In a job of several
// tasks the others are followers, which hear from the lead through the control directory.
package wrapper

import (
	"fmt"
	"log"
	"os"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/program"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// Exit statuses of our own, as env and timeout use them.
const (
	statusTimeLimit = 124
	statusFault     = 125
)

// host is the wrapper's surroundings, apart from the clock and the file system.
type host struct {
	env    jobenv.Env
	system program.System
	slurm  scontrol.Client
	// log writes to the job's output.
	log *log.Logger
	// stderr is a path to that output.
	stderr string
}

func thisHost() host {
	return host{
		env:    os.Environ(),
		system: program.Linux(),
		slurm:  scontrol.New(scontrol.Exec),
		log:    log.New(os.Stderr, "gavel-srun: ", 0),
		stderr: "/proc/self/fd/2",
	}
}

func (h host) newProcess() *program.Process { return program.NewProcess(h.system, h.env, h.log) }

// InJob reports whether this process runs inside a Slurm allocation.
func InJob() bool { return jobenv.Env(os.Environ()).InJob() }

// Run runs the command and returns the status to exit with. After a requeue it
// returns only when the batch script can no longer go on.
func Run(spec *jobspec.Spec, role jobspec.Role) int { return runRole(thisHost(), spec, role) }

// RunUnwrapped logs why a batch script cannot be wrapped, and turns this process
// into it. It returns only if that fails, with the status to exit with.
func RunUnwrapped(command []string, reason error) int {
	h := thisHost()
	h.log.Printf("%v; the script runs, but will not be moved", reason)
	return program.Replace(command, h.log)
}

// RunHelper plays one of the two parts that take no arguments, and reports whether this
// process was started for one: a witness of signals, or the prolog of one of the program's tasks.
func RunHelper() (ran bool) {
	switch {
	case program.IsWitness():
		program.RunWitness()
	case len(os.Args) == 1 && os.Getenv("SLURM_SCRIPT_CONTEXT") == "prolog_task":
		for _, entry := range taskGPUEnv(os.Environ()) {
			fmt.Println("export", entry)
		}
	default:
		return false
	}
	return true
}

func runRole(h host, spec *jobspec.Spec, role jobspec.Role) int {
	switch {
	case role == jobspec.Messenger:
		program.RunMessenger(h.newProcess(), spec)
		return 0
	case role == jobspec.Task:
		return follow(h, spec, h.newProcess(), nil)
	case !h.env.InJob():
		return runAlone(h, spec)
	case h.env.Get(jobenv.WrappedRun) == h.env.RunName() && role != jobspec.BatchScript:
		return program.Replace(spec.Command, h.log) // an outer call wraps this program already
	case h.env.InStep() && h.env.Int("SLURM_PROCID") > 0:
		return joinLead(h, spec)
	}
	return runLead(h, spec, role)
}

// fail logs an error that ends the wrapper, and returns the status to exit with.
func fail(log *log.Logger, err error) int {
	log.Print(err)
	return statusFault
}

// warnIf logs an error that is no reason to stop a job.
func warnIf(log *log.Logger, err error) {
	if err != nil {
		log.Printf("warning: %v", err)
	}
}
