// Package scontrol reads and changes a job with its owner's rights, through
// Slurm's own commands. They need no token, and are on every node.
package scontrol

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// callLimit outlasts Slurm's own retries, which take 10 to 60 s.
const callLimit = 90 * time.Second

var (
	// ErrNoSlurm means that Slurm's commands are not installed here.
	ErrNoSlurm = errors.New("the commands of Slurm are not on the PATH")
	// ErrNoJob means that Slurm does not know the job, or no longer.
	ErrNoJob = errors.New("no such job")
)

// Show returns the jobs that an id names: one, or the tasks of an array.
func Show(id string) ([]Job, error) {
	output, err := scontrol("--details", "show", "job", id)
	jobs := parseJobs(output)
	switch {
	case err != nil && !strings.Contains(err.Error(), "Invalid job id"):
		return nil, err
	case len(jobs) == 0:
		return nil, fmt.Errorf("job %s: %w", id, ErrNoJob)
	}
	return jobs, nil
}

// Own returns the job that this process runs in.
func Own() (Job, error) {
	id := os.Getenv("SLURM_JOB_ID")
	name := id
	// The task that keeps its array's id would list all the others with it.
	if array, task := os.Getenv("SLURM_ARRAY_JOB_ID"), os.Getenv("SLURM_ARRAY_TASK_ID"); array == id && task != "" {
		name = array + "_" + task
	}
	jobs, err := Show(name)
	if err != nil {
		return Job{}, err
	}
	for _, job := range jobs {
		if job.ID == id {
			return job, nil
		}
	}
	return Job{}, fmt.Errorf("job %s: %w", id, ErrNoJob)
}

// Publish stores the report in the job's Extra, beside the text that job shows
// there. It uses Comment if Extra is full, or refused because the site's
// extra_constraints makes it a node filter. An unchanged report costs no request.
func Publish(job Job, report jobrecord.Report) error {
	if jobrecord.Strip(job.Comment) == job.Comment {
		err := store(job, "Extra", job.Extra, report)
		if err == nil || unreachable(err) {
			return err
		}
	}
	if rest := jobrecord.Strip(job.Extra); rest != job.Extra {
		if err := update(job, "Extra="+rest); err != nil {
			return err
		}
	}
	return store(job, "Comment", job.Comment, report)
}

func store(job Job, field, old string, report jobrecord.Report) error {
	text, err := jobrecord.Fit(old, report)
	if err != nil || text == old {
		return err
	}
	return update(job, field+"="+text)
}

func update(job Job, setting string) error {
	_, err := scontrol("update", "JobId="+job.Label, setting)
	return err
}

// Requeue puts a running job back in the queue. Without "incomplete", Slurm
// would also rerun a job that has just been cancelled or has ended.
func Requeue(job Job) error {
	_, err := scontrol("requeue", "incomplete", job.Label)
	return err
}

// RequeueHeld is Requeue, with a hold that the job's owner can lift.
func RequeueHeld(job Job) error {
	_, err := scontrol("requeuehold", "incomplete", job.Label)
	return err
}

// Expire lowers a job's time limit to the whole minutes that it has used, so
// that Slurm ends it as TIMEOUT at its next check.
func Expire(job Job) error {
	return update(job, "TimeLimit="+strconv.Itoa(max(1, int(time.Since(job.Started).Minutes()))))
}

// unreachable tells a Slurm that is away from one that refuses.
func unreachable(err error) bool {
	for _, sign := range []string{"Unable to contact", "timed out", "Zero Bytes", "Communication", "standby mode", "signal: "} {
		if strings.Contains(err.Error(), sign) {
			return true
		}
	}
	return errors.Is(err, ErrNoSlurm)
}

func scontrol(args ...string) (string, error) { return call(callLimit, "scontrol", args...) }

// call runs one of Slurm's commands and returns what it printed.
func call(limit time.Duration, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var complaint strings.Builder
	command := exec.CommandContext(ctx, name, args...)
	command.Env = append(os.Environ(), "SLURM_TIME_FORMAT=%s")
	command.Stderr = &complaint
	// Signals meant for the batch script's process group would end the request.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := command.Output()
	switch {
	case err == nil:
		return string(output), nil
	case errors.Is(err, exec.ErrNotFound):
		return "", ErrNoSlurm
	case complaint.Len()+len(output) == 0:
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return "", fmt.Errorf("%s: %s", name, strings.Join(strings.Fields(complaint.String()+string(output)), " "))
}
