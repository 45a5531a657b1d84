package rest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// REST can list only every field of every job, at 8 kB and 1.5 ms each, or no
// field but the state. And it answers for an array's id with all its tasks.
// Squeue has neither fault.

// A QueueLine is what squeue shows of an unfinished job.
type QueueLine struct {
	// Own has the fields in which jobs with one Request can differ. Squeue does not show Extra.
	Own Job
	// GPUs is set if the job may be asking for any, or have any.
	GPUs bool
	// Request is equal for jobs that ask for the same, as far as squeue shows. It is not for parsing.
	Request string
}

var (
	ownColumns = []string{
		"JobId", "ArrayJobId", "ArrayTaskId", "State", "RestartCnt", "Name", "admin_comment", "Comment", "Reason", "Dependency",
		"SubmitTime", "EligibleTime", "AccrueTime", "PriorityLong", "Nice",
	}
	tresColumns    = []string{"tres-alloc", "tres-per-job", "tres-per-node", "tres-per-socket", "tres-per-task"}
	requestColumns = []string{
		"UserName", "Account", "QOS", "Partition", "Reservation", "TimeLimit", "MinTime", "Deadline", "BatchFlag", "Requeue", "HetJobId",
		"NumNodes", "MaxNodes", "NumTasks", "NTPerNode", "cpus-per-task", "cpus-per-tres", "MinCPUs", "SCT", "MinMemory", "mem-per-tres",
		"MinTmpDisk", "OverSubscribe", "ReqNodes", "ExcNodes", "Feature", "Licenses", "BurstBuffer",
	}
)

// Queue calls found for each unfinished job. The tasks of an array that share a record have a line each, with one id.
// It costs slurmctld as much as a user's squeue.
func (c *Client) Queue(ctx context.Context, why Why, found func(QueueLine)) error {
	// Squeue escapes nothing, so only a separator that owners cannot know keeps their text in its field.
	separator := "~" + rand.Text()[:12]
	var format []string
	for _, group := range [][]string{tresColumns, requestColumns} {
		format = append(format, strings.Join(group, ":0|,")+":0"+separator)
	}
	for _, column := range ownColumns {
		format = append(format, column+":0"+separator)
	}
	text, err := c.squeue(ctx, why, "--noheader", "--all", "--array", "--Format="+strings.Join(format, ","))
	if err != nil {
		return err
	}
	for fields := make([]string, 2+len(ownColumns)); text != ""; text = strings.TrimPrefix(text, "\n") {
		whole := true
		for i := range fields {
			fields[i], text, whole = strings.Cut(text, separator)
		}
		own, err := parseOwn(fields[2:])
		if !whole || err != nil {
			return fmt.Errorf("unreadable output of squeue, about job %.20q", fields[2])
		}
		found(QueueLine{Own: own, GPUs: strings.Contains(fields[0], "gres"), Request: fields[0] + fields[1]})
	}
	return nil
}

// parseOwn takes the fields of ownColumns. The Job keeps nothing of the whole output alive.
func parseOwn(fields []string) (Job, error) {
	var errs []error
	text := func(i int) string {
		if fields[i] == "(null)" {
			return ""
		}
		return strings.Clone(fields[i])
	}
	number := func(i int) Number {
		switch fields[i] {
		case "N/A":
			return Number{}
		case "Unknown":
			return N(math.MaxUint32)
		}
		n, err := strconv.ParseInt(fields[i], 10, 64)
		errs = append(errs, err)
		return N(n)
	}
	j := Job{
		JobID: number(0).Int(), JobState: Words{text(3)}, RestartCnt: number(4).Int(),
		Name: text(5), AdminComment: text(6), Comment: text(7), StateReason: text(8), Dependency: text(9),
		SubmitTime: number(10), EligibleTime: number(11), AccrueTime: number(12), Priority: number(13), Nice: number(14).Int(),
	}
	// Where Slurm has a sentence for the reason, squeue prints that. One begins with the reason's name.
	if j.StateReason, _, _ = strings.Cut(j.StateReason, ","); strings.Contains(j.StateReason, " ") {
		j.StateReason = ""
	}
	if j.ArrayTaskID = number(2); j.ArrayTaskID.Set {
		j.ArrayJobID = number(1)
	}
	return j, errors.Join(errs...)
}

// ArrayRecord reads the record that has an array's own id, without the array's running and finished tasks.
// Its label is that id while tasks share it, and then that of the last task.
func (c *Client) ArrayRecord(ctx context.Context, why Why, id int64, label string) (Job, error) {
	states := "--states=PENDING"
	if strings.Contains(label, "_") {
		states = "--states=all"
	}
	text, err := c.squeue(ctx, why, "--json="+c.jobVersion, states, "--jobs="+label)
	if err != nil {
		return Job{}, err
	}
	var answer reply[Job]
	if err := answer.decode(http.StatusOK, false, []byte(text)); err != nil {
		return Job{}, err
	}
	at := slices.IndexFunc(answer.Jobs, func(j Job) bool { return j.JobID == id })
	if at < 0 {
		return Job{}, fmt.Errorf("%w: squeue does not show %s", ErrNoJob, label)
	}
	if c.jobVersion == withoutShared {
		c.addShared(ctx, why, &answer.Jobs[at])
	}
	return answer.Jobs[at], nil
}

// squeue runs the one beside scontrol. Its variables would hide jobs.
func (c *Client) squeue(ctx context.Context, why Why, args ...string) (string, error) {
	dir, _ := filepath.Split(c.config.Scontrol)
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SQUEUE_") })
	return c.exec(ctx, why, Call{Path: "squeue " + strings.Join(args, " ")}, dir+"squeue", append(env, "SLURM_TIME_FORMAT=%s"), args)
}
