package scontrol

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

// Job is what "scontrol show job" says of one job.
type Job struct {
	// ID is the number in SLURM_JOB_ID. Label is "12", or "12_3" for an array
	// task, and is the only safe name: one task's ID also names its whole array.
	ID, Label string
	// State and Reason are in Slurm's words, such as PENDING and JobHeldUser.
	State, Reason string
	// Run counts the restarts so far.
	Run int
	// Batch and Requeue must both hold for Slurm to requeue the job.
	Batch, Requeue bool
	// Submitted is reset by each requeue. End is zero if there is no time limit.
	Submitted, Started, End time.Time
	Nodes                   string
	// GPUType is that of the first GPU or shard allocated, and Sharded tells which.
	GPUType string
	Sharded bool

	AdminComment, Extra, Comment string
}

// Lease returns the controller's record, if it is about this job. The tasks of
// an array inherit the record of the whole.
func (j Job) Lease() (jobrecord.Lease, bool) {
	record, err := jobrecord.Read[jobrecord.Lease](j.AdminComment)
	if err != nil || record.Job != j.Label {
		return jobrecord.Lease{}, false
	}
	return record, true
}

// Report returns the wrapper's record, if it is about this job.
func (j Job) Report() (jobrecord.Report, bool) {
	for _, text := range []string{j.Extra, j.Comment} {
		if record, err := jobrecord.Read[jobrecord.Report](text); err == nil && (record.Job == j.Label || record.Job == "") {
			return record, true
		}
	}
	return jobrecord.Report{}, false
}

var (
	jobStart  = regexp.MustCompile(`(?m)^JobId=\d+ `)
	lineStart = regexp.MustCompile(`\n {3}`)
	// allocated matches "GRES=gpu:v100:2(IDX:0-1)" and "GRES=shard:v100:1(1/2,0/2)".
	allocated = regexp.MustCompile(`(?:^|,)(gpu|shard):([^:,()]+):[1-9]`)
)

// parseJobs reads the output of "scontrol --details show job", with times in
// Unix seconds. JSON output would need a plugin that compute nodes may lack.
func parseJobs(text string) []Job {
	var jobs []Job
	starts := jobStart.FindAllStringIndex(text, -1)
	for i, at := range starts {
		end := len(text)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		jobs = append(jobs, parseJob(fields(text[at[0]:end])))
	}
	return jobs
}

// fields returns the first value of each key. Free text has a line to itself,
// or ends one, and may hold anything.
func fields(text string) map[string]string {
	values := map[string]string{}
	add := func(key, value string) {
		if _, seen := values[key]; !seen {
			values[key] = value
		}
	}
	for _, line := range lineStart.Split(text, -1) {
		if key, value, _ := strings.Cut(line, "="); slices.Contains([]string{"Extra", "Comment", "AdminComment", "SystemComment"}, key) {
			add(key, strings.TrimSuffix(value, " "))
			continue
		}
		line, _, _ = strings.Cut(line, " JobName=")
		for word := range strings.FieldsSeq(line) {
			key, value, _ := strings.Cut(word, "=")
			add(key, value)
		}
	}
	return values
}

func parseJob(field map[string]string) Job {
	job := Job{
		ID:           field["JobId"],
		Label:        field["JobId"],
		State:        field["JobState"],
		Reason:       field["Reason"],
		Batch:        field["BatchFlag"] != "0",
		Requeue:      field["Requeue"] == "1",
		Submitted:    parseTime(field["SubmitTime"]),
		Started:      parseTime(field["StartTime"]),
		Nodes:        field["NodeList"],
		AdminComment: field["AdminComment"],
		Extra:        field["Extra"],
		Comment:      field["Comment"],
	}
	// scontrol prints a flag in place of the state. The doorbell itself sets the first.
	if slices.Contains([]string{"SIGNALING", "RESIZING", "CONFIGURING", "STOPPED"}, job.State) {
		job.State = "RUNNING"
	}
	job.Run, _ = strconv.Atoi(field["Restarts"])
	if field["TimeLimit"] != "UNLIMITED" {
		job.End = parseTime(field["EndTime"])
	}
	if array := field["ArrayJobId"]; array != "" {
		job.Label = array + "_" + field["ArrayTaskId"]
	}
	if gres := allocated.FindStringSubmatch(field["GRES"]); gres != nil {
		job.GPUType, job.Sharded = gres[2], gres[1] == "shard"
	}
	return job
}

func parseTime(text string) time.Time {
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.Unix(seconds, 0)
	}
	return time.Time{}
}
