package scontrol

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// textKeys begin the lines of free text that are read.
var textKeys = []string{"AdminComment", "SystemComment", "Comment", "Extra"}

// text returns a line of free text. Slurm 24.11 adds a blank to it.
func (r record) text(key string) string {
	rest, _ := r.line(key)
	return strings.TrimSuffix(rest, " ")
}

// field returns a value from the line that begins with the key first. No other line
// is searched, since most of them hold something that the owner chose.
func (r record) field(first, key string) string {
	rest, _ := r.line(first)
	rest, _, _ = strings.Cut(rest, " JobName=")
	for word := range strings.FieldsSeq(first + "=" + rest) {
		if value, found := strings.CutPrefix(word, key+"="); found {
			return value
		}
	}
	return ""
}

// parseJob reads one job, with times in Unix seconds. JSON output would need a plugin
// that compute nodes may lack, and squeue does not show Extra.
func parseJob(r record) Job {
	job := Job{
		ID:           r.field("JobId", "JobId"),
		Label:        r.field("JobId", "JobId"),
		Owner:        r.field("UserId", "UserId"),
		State:        r.field("JobState", "JobState"),
		Reason:       r.field("JobState", "Reason"),
		Held:         r.field("Priority", "Priority") == "0",
		Batch:        r.field("Requeue", "BatchFlag") != "0",
		Requeue:      r.field("Requeue", "Requeue") == "1",
		Submitted:    parseTime(r.field("SubmitTime", "SubmitTime")),
		Eligible:     parseTime(r.field("SubmitTime", "EligibleTime")),
		Started:      parseTime(r.field("StartTime", "StartTime")),
		Nodes:        r.field("NodeList", "NodeList"),
		AdminComment: r.text("AdminComment"),
		Extra:        r.text("Extra"),
		Comment:      r.text("Comment"),
	}
	// scontrol prints a flag in place of the state. Our own SIGCONT sets the first.
	if slices.Contains([]string{"SIGNALING", "RESIZING", "CONFIGURING", "STOPPED"}, job.State) {
		job.State = "RUNNING"
	}
	// A pre-emption that only suspends the job also sets PreemptTime, and its resumption leaves that set.
	job.Preempted = parseTime(r.field("PreemptEligibleTime", "PreemptTime")).After(parseTime(r.field("SuspendTime", "SuspendTime")))
	job.Run, _ = strconv.Atoi(r.field("Requeue", "Restarts"))
	job.Tasks, _ = strconv.Atoi(r.field("NumNodes", "NumTasks"))
	if r.field("RunTime", "TimeLimit") != "UNLIMITED" {
		job.End, job.Limit = parseTime(r.field("StartTime", "EndTime")), parseLimit(r.field("RunTime", "TimeLimit"))
	}
	if array := r.field("JobId", "ArrayJobId"); array != "" {
		job.Label = array + "_" + r.field("JobId", "ArrayTaskId")
	}
	job.GPUs = parseGPUs(r)
	allocated := parseTRES(r.field("AllocTRES", "AllocTRES"))
	job.Size = cmp.Or(allocated["gres/gpu"], job.GPUs.Count())
	if lease, _ := job.Lease(); job.GPUs == "" && allOfType(allocated, lease.GPUType) {
		job.GPUs = jobenv.GPUs("").With(job.Nodes, "gpu:"+lease.GPUType+":1")
	}
	return job
}

// parseGPUs reads the lines such as "Nodes=k2 CPU_IDs=0 Mem=100 GRES=gpu:k80:1(IDX:0)" that --details adds.
func parseGPUs(r record) (gpus jobenv.GPUs) {
	for _, line := range r {
		if nodes := (record{strings.TrimLeft(line, " ")}); strings.HasPrefix(nodes[0], "Nodes=") {
			gpus = gpus.With(nodes.field("Nodes", "Nodes"), nodes.field("Nodes", "GRES"))
		} else if strings.HasPrefix(line, "Command=") {
			break
		}
	}
	return gpus
}

// typedGPUs matches "gpu:v100:4" in a node's GRES, and not "gpu:4" or "gpu:4(S:0)".
var typedGPUs = regexp.MustCompile(`(?m)(?:^|,)gpu:([^:,()\s]+):`)

func parseGPUTypes(gres string) (types []string) {
	for _, entry := range typedGPUs.FindAllStringSubmatch(strings.ReplaceAll(gres, ":no_consume", ""), -1) {
		types = append(types, entry[1])
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// allOfType reports whether AllocTRES shows that all GPUs are of one type. It cannot name the type
// by itself: it has only those in AccountingStorageTRES, and has them in lower case.
func allOfType(allocated map[string]int, gpuType string) bool {
	return allocated["gres/gpu"] > 0 && allocated["gres/gpu:"+strings.ToLower(gpuType)] == allocated["gres/gpu"]
}

// parseTRES reads the plain counts in a list such as "cpu=2,mem=1G,gres/gpu=2".
func parseTRES(list string) map[string]int {
	counts := map[string]int{}
	for entry := range strings.SplitSeq(list, ",") {
		name, count, _ := strings.Cut(entry, "=")
		counts[name], _ = strconv.Atoi(count)
	}
	return counts
}

// parseLimit reads "08:00:00" and "2-08:00:00".
func parseLimit(text string) time.Duration {
	if !strings.Contains(text, "-") {
		text = "0-" + text
	}
	var days, hours, minutes time.Duration
	_, _ = fmt.Sscanf(text, "%d-%d:%d", &days, &hours, &minutes) // "Partition_Limit" is none of the job's own
	return (24*days+hours)*time.Hour + minutes*time.Minute
}

func parseTime(text string) time.Time {
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.Unix(seconds, 0)
	}
	return time.Time{}
}
