package wrapper

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// settleTime is how long launchers, loaders and loggers get to wind up after a save.
const settleTime = 2 * time.Second

// task stops the part of a program that runs on this node.
type task struct {
	*process
	spec    *jobspec.Spec
	control control
	// roots returns the pids of the program's first processes.
	roots func(proctree.Tree) []int

	// frozen are the shells that were stopped so as not to run their next line.
	frozen []proctree.Process
	// awaited are the processes whose exit ends the save, once warned is set.
	awaited []proctree.Process
	warned  bool
	// messaged is set once messengers have been sent to the job's nodes.
	messaged bool
}

func newTask(spec *jobspec.Spec, program *process, dir control) *task {
	return &task{process: program, spec: spec, control: dir, roots: func(proctree.Tree) []int { return []int{program.pid} }}
}

// marks reads the control directory. A warning that this process gave counts
// even if its marker could not be written.
func (t *task) marks() marks {
	m := t.control.read()
	if t.warned {
		m[markWarned] = true
	}
	return m
}

// heed takes the next step towards a checkpoint. It is called for as long as one is wanted.
func (t *task) heed(m marks) {
	switch {
	case t.warned || t.exited || t.helper != 0 || t.messaged && m[markWarned]:
	case m[markReady] || m[markSaving]:
		t.guardIterator()
	case t.spec.Movable() && !m.saved():
		t.warn()
	}
}

// guardIterator keeps the shells frozen while the iterator comes to its stop.
func (t *task) guardIterator() {
	gone := func(p proctree.Process) bool { return !p.Alive() }
	// The markers are read last, so that they are no older than an exit.
	if len(t.awaited) > 0 && (!slices.ContainsFunc(t.awaited, gone) || t.marks().heard()) {
		return
	}
	t.thaw() // a program has ended in the ordinary way
	tree := proctree.Read()
	if survey := tree.Survey(0, t.roots(tree)...); len(survey.Workers) > 0 {
		t.freeze(tree.Above(survey.Workers, survey.Shells))
		t.awaited = survey.Workers
	}
}

// warn signals the trainers, if they are ready for it.
func (t *task) warn() {
	tree := proctree.Read()
	signal := cmp.Or(t.spec.Warning(), syscall.SIGTERM)
	survey := tree.Survey(signal, t.roots(tree)...)
	if t.spec.Restartable && len(survey.Trainers) == 0 && !survey.Remote {
		survey.Trainers = survey.Workers
	}
	if survey.Remote && !inStep() {
		t.sendMessengers(tree.Above(survey.Workers, survey.Shells))
		return
	}
	switch {
	case len(survey.Trainers) > 0:
		t.freeze(tree.Above(survey.Trainers, survey.Shells))
	case t.spec.Restartable:
		t.freeze(survey.Shells) // a script between two commands
	}
	t.awaited = slices.DeleteFunc(survey.Trainers, func(p proctree.Process) bool { return !p.Signal(signal) })
	if t.warned = len(t.awaited) > 0 || t.spec.Restartable && len(t.frozen) > 0; t.warned {
		t.control.mark(markWarned)
	} else {
		t.thaw()
	}
}

// sendMessengers reaches the trainers that the program started through its own
// srun. srun itself would pass a signal to their data loaders as well.
func (t *task) sendMessengers(shells []proctree.Process) {
	if t.messaged { // the last ones found no tasks: the step had ended, or not begun
		t.thaw()
		t.sleep(time.Second)
		return
	}
	t.freeze(shells)
	// The job's own variables would ask for its tasks, CPUs and GPUs again.
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(entry, "_"), "=")
		return (strings.HasPrefix(name, "SLURM_") || strings.HasPrefix(name, "SRUN_")) && name != "SLURM_JOB_ID" && name != "SLURM_CONF"
	})
	nodes := strconv.Itoa(max(1, envInt("SLURM_JOB_NUM_NODES")))
	srun := []string{"--overlap", "--nodes=" + nodes, "--ntasks=" + nodes, "--ntasks-per-node=1", "--mpi=none", "--input=none", "--job-name=gavel-warn"}
	command, err := throughSrun(t.spec, Messenger, srun)
	if err == nil {
		t.helper, err = t.spawn(command, mergeEnv(env, []string{envControl + "=" + string(t.control)}), os.Stdin, os.Stderr, os.Stderr)
	}
	if err != nil {
		say("cannot reach the program's tasks: %v", err)
	}
	t.messaged = true
}

// stopped reports whether this node's part of a checkpoint is over.
func (t *task) stopped(m marks) bool {
	switch {
	case m.saved():
		return true
	case t.helper != 0:
		return false
	case t.messaged:
		return m[markWarned]
	case t.warned, m[markSaving] && len(t.awaited) > 0:
		return !slices.ContainsFunc(t.awaited, proctree.Process.Alive)
	}
	return t.exited && m.heard()
}

// complete reports whether a program that has stopped had done all its work
// anyway, as far as the control directory tells.
func (t *task) complete(m marks) bool {
	if t.reap(); m.saved() || m[markCut] || t.exited && t.status != 0 {
		return false
	}
	steps, _, _ := readProgress(t.control.progressFile())
	return m[markDone] || t.spec.Steps > 0 && steps >= t.spec.Steps
}

func (t *task) freeze(shells []proctree.Process) {
	for _, shell := range shells {
		shell.Signal(syscall.SIGSTOP)
	}
	t.frozen = shells
}

// thaw lets the program carry on as if it had never been asked to stop.
func (t *task) thaw() {
	for _, shell := range t.frozen {
		shell.Signal(syscall.SIGCONT)
	}
	t.frozen, t.awaited, t.warned, t.messaged = nil, nil, false, false
}

// clear ends what is left of a program that has saved.
func (t *task) clear(m marks) {
	busy := func(p proctree.Process) bool {
		return !slices.ContainsFunc(t.frozen, func(shell proctree.Process) bool { return shell.PID == p.PID })
	}
	// A program that asked for its own requeue expects to be killed.
	for end := time.Now().Add(settleTime); !m[markRequeue] && time.Now().Before(end); t.wait(10 * time.Millisecond) {
		if !slices.ContainsFunc(proctree.Read().Descendants(os.Getpid()), busy) {
			break
		}
	}
	t.killAll()
}
