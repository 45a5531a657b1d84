package program

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// messengerTick is how often a messenger looks at the tasks that it is to stop.
const messengerTick = 100 * time.Millisecond

// startMessengers starts a step with one messenger on each of the job's nodes.
func startMessengers(process *Process, spec *jobspec.Spec, dir control.Dir) error {
	// The job's own variables would ask for its tasks, CPUs and GPUs again.
	env := slices.DeleteFunc(slices.Clone(process.env), func(entry string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(entry, "_"), "=")
		if strings.HasPrefix(name, "PYXIS_") { // a messenger runs in no container
			return true
		}
		return (strings.HasPrefix(name, "SLURM_") || strings.HasPrefix(name, "SRUN_")) && name != "SLURM_JOB_ID" && name != "SLURM_CONF"
	})
	nodes := strconv.Itoa(max(1, process.env.Int("SLURM_JOB_NUM_NODES")))
	options := []string{"--overlap", "--nodes=" + nodes, "--ntasks=" + nodes, "--ntasks-per-node=1", "--mpi=none", "--input=none", "--job-name=gavel-warn"}
	command, err := ThroughSrun(spec, jobspec.Messenger, options)
	if err == nil {
		process.messengers, err = process.system.Spawn(command, env.With(jobenv.ControlDir+"="+string(dir)), os.Stderr, os.Stderr)
	}
	return err
}

// RunMessenger stops the tasks on this node that the program started through its
// own srun. They are known by the control directory that they inherited.
func RunMessenger(process *Process, spec *jobspec.Spec) {
	env := process.env
	s := NewStopper(process, spec, control.Dir(env.Get(jobenv.ControlDir)))
	s.roots = func(tree proctree.Tree) []int {
		return tree.Roots(func(p proctree.Process) bool {
			if p.Getenv(jobenv.ControlDir) != string(s.control) {
				return false
			}
			if step := p.Getenv("SLURM_STEP_ID"); step != "" {
				return step != env.Get("SLURM_STEP_ID") && p.Getenv("SLURMD_NODENAME") == env.Get("SLURMD_NODENAME")
			}
			// A task that is a container with a clean environment shows none of Slurm's variables.
			return !slices.ContainsFunc(append(tree.Ancestors(p), p), func(q proctree.Process) bool { return q.Getenv("SLURM_JOB_ID") != "" })
		})
	}
	for ; !process.terminated; process.Wait(messengerTick) {
		markers := s.Markers()
		if !s.signalled && (!markers[control.Stop] || len(s.roots(s.system.Processes())) == 0) {
			break
		}
		if s.StepStop(markers); s.Stopped(markers) {
			s.tellIfDied()
			break
		}
	}
	if s.signalled && !s.Finished(s.Markers()) && slices.ContainsFunc(s.frozen, s.system.Alive) {
		s.Mark(control.Cut)
		for _, shell := range s.frozen {
			s.system.Signal(shell, syscall.SIGKILL)
		}
	}
	s.Thaw()
}
