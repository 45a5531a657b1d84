package wrapper

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/program"
)

// joinLimit outlasts the lead's wait for a Slurm that is away.
const joinLimit = 5 * time.Minute

// taskEnv is what a lead that runs under srun leaves for the step's other tasks.
type taskEnv struct {
	// Skip is set if there is nothing to run: the work was finished earlier.
	Skip bool     `json:"skip,omitempty"`
	Env  []string `json:"env,omitempty"`
}

func taskEnvName(env jobenv.Env) string {
	return "step-" + env.RunName() + "." + env.Get("SLURM_STEP_ID") + ".json"
}

// writeTaskEnv leaves a taskEnv in the job's directory, if there are tasks to read it.
func writeTaskEnv(env jobenv.Env, jobDir string, content taskEnv) error {
	if !env.HasOtherTasks() {
		return nil
	}
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(jobDir, taskEnvName(env)), data, 0o666, renameio.WithTempDir(jobDir))
}

// readTaskEnv returns what the lead has left, once it has.
func readTaskEnv(env jobenv.Env) (content taskEnv, found bool, err error) {
	for _, dir := range jobDirs(env) {
		if !slices.Contains(list(dir), taskEnvName(env)) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, taskEnvName(env)))
		if err == nil {
			err = json.Unmarshal(data, &content)
		}
		return content, true, err
	}
	return content, false, nil
}

// joinLead runs a task other than the first of "srun gavel-srun".
func joinLead(h host, spec *jobspec.Spec) int {
	process := h.newProcess()
	for start := time.Now(); time.Since(start) < joinLimit && !process.Terminated(); process.Wait(pollInterval(start)) {
		switch content, found, err := readTaskEnv(h.env); {
		case err != nil:
			return fail(h.log, err)
		case content.Skip:
			return 0
		case found:
			return follow(h, spec, process, content.Env)
		}
	}
	if process.Terminated() {
		return program.StatusTerminated
	}
	return fail(h.log, fmt.Errorf("no word from the first task in %s; set %s to a directory that all nodes share", jobDirs(h.env)[0], jobenv.CheckpointRoot))
}

// follow runs one task's program with extra variables, and stops it when the lead says so.
func follow(h host, spec *jobspec.Spec, process *program.Process, extra []string) int {
	env := h.env.RestoreToken().With(extra...)
	dir := control.Dir(env.Get(jobenv.ControlDir))
	if _, err := os.Stat(string(dir)); err != nil {
		return fail(h.log, fmt.Errorf("this node cannot see %s; set %s to a directory that all nodes share", dir, jobenv.CheckpointRoot))
	}
	stopper := program.NewStopper(process, spec, dir)
	presence := control.Follower(h.env.Get("SLURM_PROCID"))
	stopper.Mark(control.Begun)
	stopper.Mark(presence)
	defer dir.Remove(presence)

	process.Start(spec.Command, env.With(taskGPUEnv(env)...), os.Stdout, os.Stderr)
	if stopped := stopper.Follow(); stopped {
		if !process.BelowScript() {
			return 0 // any other status could make srun kill the tasks that are still saving
		}
		if dir.Remove(presence); process.AwaitLead(dir) || !stopper.Markers()[control.Done] {
			return program.StatusTerminated
		}
		return 0
	}
	// At a pre-emption with a grace time, Slurm signals the tasks but not the lead.
	if process.AwaitExit(); process.Status() != 0 || process.Terminated() || process.Warned() {
		stopper.Mark(control.Failed)
	}
	return process.Status()
}
