package slurmtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// errNoSqueue is the answer of a Slurm with NoSqueue.
var errNoSqueue = errors.New("squeue: not found")

// Queue lists the unfinished jobs.
func (c Client) Queue(_ context.Context, _ rest.Why, found func(rest.QueueLine)) error {
	if c.slurm.NoSqueue {
		return errNoSqueue
	}
	jobs, err := answer(c.slurm, c.slurm.unfinished)
	for _, j := range jobs {
		own := j.Job
		own.Extra = ""
		found(rest.QueueLine{Own: own, GPUs: wants(&j.Job).Count > 0, Request: j.request()})
	}
	return err
}

func (s *Slurm) unfinished() (jobs []*Job) {
	for _, j := range s.Jobs {
		if !j.Ended() && !s.Blank {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (j *Job) request() string {
	return fmt.Sprint(j.UserName, j.Account, j.QOS, j.Partition, j.ResvName, j.TimeLimit, j.Deadline, j.BatchFlag, j.Requeue,
		j.TRESPerJob, j.TRESPerNode, j.RequiredNodes, j.ExcludedNodes, j.Features, j.CPUs, j.MemoryPerNode)
}

// squeue prints the columns of --Format, each of which has a width of 0 and a suffix.
func (s *Slurm) squeue(args []string) ([]byte, error) {
	format, ok := strings.CutPrefix(args[len(args)-1], "--Format=")
	if s.NoSqueue || !ok {
		return nil, errNoSqueue
	}
	jobs, err := answer(s, s.unfinished)
	var out bytes.Buffer
	for _, j := range jobs {
		for column := range strings.SplitSeq(format, ",") {
			name, suffix, _ := strings.Cut(column, ":0")
			out.WriteString(j.column(name) + suffix)
		}
		out.WriteByte('\n')
	}
	return out.Bytes(), err
}

func (j *Job) column(name string) string {
	switch name {
	case "JobId", "ArrayJobId":
		return fmt.Sprint(j.JobID)
	case "State":
		return j.JobState[len(j.JobState)-1]
	case "RestartCnt":
		return fmt.Sprint(j.RestartCnt)
	case "Name":
		return j.Name
	case "admin_comment":
		return cmp.Or(j.AdminComment, "(null)")
	case "Comment":
		return cmp.Or(j.Comment, "(null)")
	case "Dependency":
		return cmp.Or(j.Dependency, "(null)")
	case "Reason":
		return j.StateReason
	case "SubmitTime":
		return fmt.Sprint(j.SubmitTime.Int())
	case "EligibleTime":
		return fmt.Sprint(j.EligibleTime.Int())
	case "AccrueTime":
		return fmt.Sprint(j.AccrueTime.Int())
	case "PriorityLong":
		return fmt.Sprint(j.Priority.Int())
	case "Nice":
		return fmt.Sprint(j.Nice)
	case "tres-per-job":
		return j.TRESPerJob + j.TRESPerNode
	case "UserName":
		return j.request()
	}
	return "N/A"
}
