package scontrol

import (
	"slices"
	"strings"
)

// What "scontrol show job" prints between two lines of a job, and between two jobs. It
// escapes nothing, so a name, a comment or the submit line may hold either.
const (
	lineBreak = "\n   "
	jobBreak  = "\n\nJobId="
)

// A record is the lines that scontrol prints for one job, without their indentation.
type record []string

// splitRecords cuts scontrol's output at every break, the owner's included.
func splitRecords(text string) (records []record) {
	for _, job := range strings.Split("\n\n"+strings.TrimRight(text, "\n"), jobBreak)[1:] {
		records = append(records, strings.Split("JobId="+job, lineBreak))
	}
	return records
}

// lineOrder has the first keys of the lines that are read, and of those that frame them, in Slurm's order.
var lineOrder = []string{
	"JobId", "UserId", "Priority", "JobState", "Requeue", "RunTime", "SubmitTime", "StartTime", "NodeList", "AllocTRES", "JOB_GRES",
	"Command", "WorkDir", "AdminComment", "SystemComment", "Comment", "Extra", "StdErr",
}

// ambiguous reports whether a break in the owner's text may have been taken for Slurm's.
func ambiguous(records []record) bool {
	return slices.ContainsFunc(records, func(r record) bool {
		related := strings.Contains(r[0], " ArrayJobId=") || strings.Contains(r[0], " HetJobId=")
		return !r.orderly() || len(records) > 1 && !related
	})
}

// orderly reports whether the lines come once and in order, and a comment ends where the next begins.
func (r record) orderly() bool {
	last := ""
	for _, line := range r {
		key, _, _ := strings.Cut(line, "=")
		switch at := slices.Index(lineOrder, key); {
		case at < 0 && slices.Contains(textKeys, last), at >= 0 && at <= slices.Index(lineOrder, last):
			return false
		case at >= 0:
			last = key
		}
	}
	_, whole := r.line("WorkDir")
	return whole
}

// line returns what follows the key in the line that begins with it.
func (r record) line(key string) (rest string, found bool) {
	for _, line := range r {
		if rest, found = strings.CutPrefix(line, key+"="); found {
			return rest, true
		}
	}
	return "", false
}

// alignRecords cuts text only where the same output under --oneliner has no such break,
// which tells Slurm's from the owner's. It fails if the job has changed in between.
func alignRecords(text, oneliner string) (records []record, aligned bool) {
	text, oneliner = strings.TrimRight(text, "\n"), strings.TrimRight(oneliner, "\n")
	var current record
	start, at := 0, 0
	for at < len(text) && oneliner != "" {
		switch rest := text[at:]; {
		case strings.HasPrefix(rest, lineBreak) && oneliner[0] == ' ':
			current = append(current, text[start:at])
			start = at + len(lineBreak)
			at, oneliner = len(text)-len(strings.TrimLeft(text[start:], " ")), strings.TrimLeft(oneliner, " ")
		case strings.HasPrefix(rest, jobBreak) && strings.HasPrefix(oneliner, jobBreak[1:]):
			records, current = append(records, append(current, text[start:at])), nil
			start, at, oneliner = at+2, at+2, oneliner[1:]
		case rest[0] == oneliner[0], isDigit(rest[0]) && isDigit(oneliner[0]): // RunTime goes on
			at, oneliner = at+1, oneliner[1:]
		default:
			return nil, false
		}
	}
	return append(records, append(current, text[start:])), at == len(text) && oneliner == ""
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
