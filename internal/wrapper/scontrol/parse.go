package scontrol

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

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
	// scontrol prints a flag in place of the state. Our own SIGCONT sets the first.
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
