package site

import (
	"strconv"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// An accountedRun is one run of a job, as slurmdbd has it. Times are Unix seconds.
type accountedRun struct {
	// job is the job's name.
	job, user, account, qos, partition, state string
	// end is 0 while it runs.
	start, end int
	nodes      []string
	// minutes is this run's time limit.
	minutes              int
	requested, allocated map[string]int
	// These are for the caller to fill in, from what the owner asked for.
	askedMinutes   int
	mayUseReserved bool
}

// accountedRuns returns the runs of alice and bob that some options of sacct select.
func accountedRuns(t *testing.T, s *sandbox.Sandbox, selection string) (runs []accountedRun) {
	t.Helper()
	number := func(text string) int {
		n, _ := strconv.Atoi(text) // "Unknown" and "None" are 0
		return n
	}
	tres := func(text string) map[string]int {
		counts := map[string]int{}
		for item := range strings.SplitSeq(text, ",") {
			name, count, _ := strings.Cut(item, "=")
			counts[name] = number(count)
		}
		return counts
	}
	listed := s.Run("root", `SLURM_TIME_FORMAT=%s sacct -XDnP -u alice,bob \
		-o JobName,User,Account,QOS,Partition,State,Start,End,NodeList,TimelimitRaw,ReqTRES,AllocTRES `+selection)
	for line := range strings.Lines(listed) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if f[11] == "" {
			continue
		}
		nodes, err := hostlist.Expand(f[8])
		if err != nil {
			t.Fatalf("sacct's line %q: %v", line, err)
		}
		runs = append(runs, accountedRun{
			job: f[0], user: f[1], account: f[2], qos: f[3], partition: f[4], state: f[5],
			start: number(f[6]), end: number(f[7]), nodes: nodes, minutes: number(f[9]), requested: tres(f[10]), allocated: tres(f[11]),
		})
	}
	return runs
}

// during reports whether the run lasted into the next second after a time. So
// no run overlaps with the one that took its place.
func (r accountedRun) during(second int) bool {
	return r.start <= second && (second < r.end || r.end == 0)
}
