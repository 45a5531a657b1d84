package scontrol

import (
	"errors"
	"regexp"
	"strings"
)

// Queued is what squeue says of one unfinished job.
type Queued struct {
	// ID and Label are as in Job. Array is the id of the job's array, or else its own.
	ID, Label, Array string
	// Tasks counts the waiting tasks that share this record. Label names the first.
	Tasks         int
	State, Reason string
	Batch         bool
	// GPUType is empty unless Slurm accounts for the type, and is in lower case.
	GPUType string
	Name    string
	// Paths holds the job's working directory and its command.
	Paths string
}

// The owner's own texts come last, and no keyboard has the character between the fields.
const queueFormat = "JobID:\x1f,JobArrayID:\x1f,ArrayJobID:\x1f,State:\x1f,BatchFlag:\x1f,tres-alloc:\x1f,Reason:\x1f,Name:\x1f,WorkDir:\x1f,Command:\x1e"

var (
	number      = regexp.MustCompile(`^\d+$`)
	typedTRES   = regexp.MustCompile(`gres/gpu:([^=,]+)=`)
	clusterLine = regexp.MustCompile(`(?m)^ClusterName\s*= *(\S+)`)
)

// Queue lists the caller's unfinished jobs, with one request.
func (c Client) Queue() ([]Queued, error) {
	// Without --array, squeue would merge waiting tasks that have ids of their own.
	output, err := c.call(callLimit, "squeue", "--me", "--all", "--array", "--noheader", "--sort=i", "--Format="+queueFormat)
	if err != nil {
		return nil, err
	}
	// SLURM_CLUSTERS makes squeue name the cluster first.
	if strings.HasPrefix(output, "CLUSTER: ") {
		_, output, _ = strings.Cut(output, "\n")
	}
	var queue []Queued
	places := map[string]int{}
	for line := range strings.SplitSeq(output, "\x1e\n") {
		if line == "" {
			continue
		}
		f := strings.SplitN(line, "\x1f", 9)
		if len(f) < 9 || !number.MatchString(f[0]) || !number.MatchString(f[2]) {
			return nil, errors.New("squeue: its list of jobs cannot be read")
		}
		if at, listed := places[f[0]]; listed {
			queue[at].Tasks++
			continue
		}
		job := Queued{ID: f[0], Label: f[1], Array: f[2], Tasks: 1, State: f[3], Batch: f[4] != "0", Reason: f[6], Name: f[7], Paths: f[8]}
		if typed := typedTRES.FindStringSubmatch(f[5]); typed != nil {
			job.GPUType = typed[1]
		}
		places[job.ID], queue = len(queue), append(queue, job)
	}
	return queue, nil
}

// Cluster returns the name of the cluster that the other requests go to.
func (c Client) Cluster() (string, error) {
	output, err := c.scontrol("show", "config")
	if err != nil {
		return "", err
	}
	name := clusterLine.FindStringSubmatch(output)
	if name == nil {
		return "", errors.New("scontrol: the config names no cluster")
	}
	return name[1], nil
}
