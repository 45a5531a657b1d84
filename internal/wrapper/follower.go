package wrapper

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

const (
	// followTick is how often a follower lists the control directory. The program
	// works on meanwhile, so a late look costs nothing.
	followTick = 250 * time.Millisecond
	// briefingLimit outlasts the lead's wait for a Slurm that is away.
	briefingLimit = 5 * time.Minute
)

// briefing is what a lead that runs under srun tells the step's other tasks.
type briefing struct {
	// Skip is set if there is nothing to run: the work was finished earlier.
	Skip bool     `json:"skip,omitempty"`
	Env  []string `json:"env,omitempty"`
}

func briefingName() string { return "step-" + runName() + "." + os.Getenv("SLURM_STEP_ID") + ".json" }

// brief leaves a briefing in the job's directory, if there are tasks to read it.
func brief(jobDir string, b briefing) error {
	if !inStep() || envInt("SLURM_STEP_NUM_TASKS") < 2 {
		return nil
	}
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(jobDir, briefingName()), data, 0o666, renameio.WithTempDir(jobDir))
}

// joinLead runs a task other than the first of "srun gavel-srun".
func joinLead(spec *jobspec.Spec) int {
	program := newProcess()
	for start := time.Now(); time.Since(start) < briefingLimit && !program.terminated; program.wait(pace(start)) {
		for _, dir := range jobDirs() {
			if !control(dir).read()[briefingName()] {
				continue
			}
			var b briefing
			data, err := os.ReadFile(filepath.Join(dir, briefingName()))
			if err == nil {
				err = json.Unmarshal(data, &b)
			}
			switch {
			case err != nil:
				return fault(err)
			case b.Skip:
				return 0
			}
			return follow(spec, program, b.Env)
		}
	}
	if program.terminated {
		return statusTerminated
	}
	return fault(errors.New("no word from the first task in " + jobDirs()[0] + "; set " + envRoot + " to a directory that all nodes share"))
}

// follow runs one task's program, and stops it when the lead says so.
func follow(spec *jobspec.Spec, program *process, env []string) int {
	t := newTask(spec, program, control(lookup(mergeEnv(os.Environ(), env), envControl)))
	if _, err := os.Stat(string(t.control)); err != nil {
		return fault(errors.New("this node cannot see " + string(t.control) + "; set " + envRoot + " to a directory that all nodes share"))
	}
	presence := markTask + os.Getenv("SLURM_PROCID")
	t.control.mark(presence)
	defer t.control.unmark(presence)

	t.start(spec.Command, env, os.Stdout, os.Stderr)
	if t.obey() {
		// Any other status could make srun kill the tasks that are still saving.
		return 0
	}
	if t.await(); t.status != 0 {
		t.control.mark(markFailed)
	}
	return t.status
}

// obey reports whether the program was stopped for a checkpoint, or else returns
// when it should be left to end by itself.
func (t *task) obey() bool {
	for {
		m := t.marks()
		if m[markStop] {
			t.heed(m)
		} else if !m.heard() {
			t.thaw()
		}
		switch stopped := t.stopped(m); {
		case stopped && t.complete(t.marks()):
			t.thaw()
			return false
		case stopped, t.terminated && m.heard():
			if len(t.frozen) > 0 {
				t.control.mark(markCut)
			}
			if stopped {
				t.clear(m)
			}
			t.killAll()
			return true
		case t.terminated, t.exited && !t.warned:
			return false
		case m[markStop]:
			t.wait(stopTick)
		default:
			t.wait(followTick)
		}
	}
}

// carryWarning stops the tasks on this node that inherited the lead's control directory.
func carryWarning(spec *jobspec.Spec) int {
	t := newTask(spec, newProcess(), control(os.Getenv(envControl)))
	t.roots = func(tree proctree.Tree) []int {
		return tree.Roots(func(p proctree.Process) bool {
			step := p.Getenv("SLURM_STEP_ID")
			return step != "" && step != os.Getenv("SLURM_STEP_ID") &&
				p.Getenv(envControl) == string(t.control) && p.Getenv("SLURMD_NODENAME") == os.Getenv("SLURMD_NODENAME")
		})
	}
	for ; !t.terminated; t.wait(5 * stopTick) {
		m := t.marks()
		if !t.warned && (!m[markStop] || len(t.roots(proctree.Read())) == 0) {
			break
		}
		if t.heed(m); t.stopped(m) {
			break
		}
	}
	if t.warned && !t.complete(t.marks()) && slices.ContainsFunc(t.frozen, proctree.Process.Alive) {
		t.control.mark(markCut)
		for _, shell := range t.frozen {
			shell.Signal(syscall.SIGKILL)
		}
	}
	t.thaw()
	return 0
}
