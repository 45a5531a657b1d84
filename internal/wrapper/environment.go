package wrapper

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
)

// The variables that the program gets, and the one that we read.
const (
	envGPUType    = "GAVEL_GPU_TYPE"
	envCheckpoint = "GAVEL_CHECKPOINT_DIR"
	envRestarts   = "GAVEL_RESTART_COUNT"
	envProgress   = "GAVEL_PROGRESS_FILE"
	envControl    = "GAVEL_CONTROL_DIR"
	envRunID      = "GAVEL_RUN_ID"
	envRoot       = "GAVEL_CHECKPOINT_ROOT"
	// envJob holds the runName of the call that set the others. A job that the
	// program submits inherits them all.
	envJob = "_GAVEL_JOB"
)

// runName tells this run of this job from every other.
func runName() string { return os.Getenv("SLURM_JOB_ID") + "." + os.Getenv("SLURM_JOB_START_TIME") }

// jobDirs lists the places for the job's directory, best first. They follow
// from the environment alone, so they are the same in every run and every task.
func jobDirs() []string {
	roots := []string{os.Getenv(envRoot)}
	if roots[0] == "" {
		roots = []string{filepath.Join(os.Getenv("SLURM_SUBMIT_DIR"), "gavel-checkpoints")}
		if home, err := os.UserHomeDir(); err == nil {
			roots = append(roots, filepath.Join(home, "gavel-checkpoints"))
		}
	}
	for i, root := range roots {
		dir := filepath.Join(root, os.Getenv("SLURM_JOB_ID"))
		absolute, _ := filepath.Abs(dir) // empty if the working directory is gone
		roots[i] = cmp.Or(absolute, dir)
	}
	return roots
}

// openLedger opens the job's directory where an earlier run made it, or else in
// the first place that can be written.
func openLedger(run jobdir.Run) (job *jobdir.Job, dir string, err error) {
	dirs := jobDirs()
	if at := slices.IndexFunc(dirs, func(dir string) bool { return len(control(dir).read()) > 0 }); at >= 0 && run.Number > 0 {
		dirs = dirs[at : at+1]
	}
	var faults []error
	for _, dir := range dirs {
		if job, err = jobdir.Open(dir, run); err == nil {
			return job, dir, nil
		}
		faults = append(faults, err)
	}
	return nil, "", fmt.Errorf("cannot keep checkpoints (%s chooses their place): %w", envRoot, errors.Join(faults...))
}

// environment returns the variables for the program.
func (l *lead) environment() []string {
	env := []string{
		envGPUType + "=" + l.gpuType(),
		envCheckpoint + "=" + l.checkpointDir,
		envRestarts + "=" + strconv.Itoa(l.run+l.relaunches),
		envProgress + "=" + l.control.progressFile(),
		envControl + "=" + string(l.control),
		envRunID + "=" + os.Getenv("SLURM_JOB_ID") + "-" + l.call.Name(),
		envJob + "=" + runName(),
	}
	unlessSet := func(name, value string) {
		if os.Getenv(name) == "" {
			env = append(env, name+"="+value)
		}
	}
	if l.spec.ProgressRegex != nil {
		unlessSet("PYTHONUNBUFFERED", "1")
	}
	if l.spec.Framework == "lightning" && !l.relay {
		unlessSet("SLURM_NTASKS", "1") // how Lightning detects Slurm
	}
	if l.spec.Warning() != 0 {
		unlessSet("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", strconv.Itoa(int(math.Ceil(l.spec.Grace.Seconds()))))
		if dir, err := l.writeScontrolShim(); err == nil { // else the program's requeue is an ordinary one
			env = append(env, "PATH="+dir+":"+os.Getenv("PATH"))
		}
	}
	return env
}

// writeScontrolShim returns a directory with an scontrol that turns the
// program's requeue of its own job into a marker. Lightning and submitit requeue
// themselves after saving, which would end the run before its last report, and
// would revive a job that was cancelled meanwhile.
func (l *lead) writeScontrolShim() (string, error) {
	scontrol, err := exec.LookPath("scontrol")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(l.call.RunDir(), "bin")
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	script := fmt.Sprintf("#!/bin/sh\ncase \"$*\" in %s | %s) : >%s; exit ;; esac\nexec %s \"$@\"\n",
		jobspec.Quote("requeue "+os.Getenv("SLURM_JOB_ID")), jobspec.Quote("requeue "+l.job.Label),
		jobspec.Quote(filepath.Join(string(l.control), markRequeue)), jobspec.Quote(scontrol))
	return dir, os.WriteFile(filepath.Join(dir, "scontrol"), []byte(script), 0o777)
}

// lookup returns a variable of an environment.
func lookup(env []string, name string) string {
	for _, entry := range env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}
