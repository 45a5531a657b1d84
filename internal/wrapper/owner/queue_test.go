package owner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// A fakeJob is a job, an array's task, or with several tasks those that share a record.
type fakeJob struct {
	id, array, tasks            string
	state, reason, name, script string
	extra, lease, command       string
	interactive                 bool
}

// fakeSlurm answers as squeue and scontrol do, and fails the requests that have the word broken.
type fakeSlurm struct {
	jobs     []fakeJob
	broken   string
	requests int
}

func (s *fakeSlurm) client() scontrol.Client { return scontrol.New(s.run) }

func (s *fakeSlurm) run(_ context.Context, name string, args ...string) (string, error) {
	s.requests++
	request := name + " " + strings.Join(args, " ")
	if s.broken != "" && strings.Contains(request, s.broken) {
		return "", errors.New("Unable to contact slurm controller")
	}
	if request == "scontrol show config" {
		return "AuthType                = auth/munge\nClusterName             = home\n", nil
	}
	var out strings.Builder
	for _, j := range s.jobs {
		switch {
		case name == "squeue":
			out.WriteString(j.listed())
		case request == "scontrol show job "+cmp.Or(j.array, j.id):
			out.WriteString(j.shown())
		case request == "scontrol write batch_script "+j.id+" -" && !j.interactive:
			return "#!/bin/sh\n" + j.script, nil
		}
	}
	return out.String(), nil
}

func (j fakeJob) listed() (lines string) {
	for task := range strings.SplitSeq(j.tasks, ",") {
		label, batch := j.id, map[bool]string{false: "1", true: "0"}[j.interactive]
		if j.array != "" {
			label = j.array + "_" + task
		}
		fields := []string{j.id, label, cmp.Or(j.array, j.id), cmp.Or(j.state, "PENDING"), batch, "cpu=1,gres/gpu:k80=1", j.reason, j.name, "/home/alice", j.command}
		lines += strings.Join(fields, "\x1f") + "\x1e\n"
	}
	return lines
}

func (j fakeJob) shown() string {
	var array string
	if j.array != "" {
		array = fmt.Sprintf(" ArrayJobId=%s ArrayTaskId=%s", j.array, j.tasks)
	}
	return fmt.Sprintf("JobId=%s%s JobName=x\n   JobState=%s Reason=%s\n   StartTime=Unknown EndTime=946688400\n   WorkDir=/\n   AdminComment=%s\n   Extra=%s\n\n",
		j.id, array, cmp.Or(j.state, "PENDING"), j.reason, j.lease, j.extra)
}
