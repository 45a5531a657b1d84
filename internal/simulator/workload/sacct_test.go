package workload

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const sacctHeader = "JobID|JobName|Submit|Elapsed|State|AllocTRES\n"

const requeuedJob = `JobID|JobName|User|Account|Submit|Start|End|Elapsed|Timelimit|State|AllocTRES
235929|train|ada|vision|2024-03-01T10:00:00|2024-03-01T10:00:05|2024-03-01T11:04:54|01:04:49|1-00:00:00|REQUEUED|cpu=4,gres/gpu:a100=2,gres/gpu=2,mem=5000Mc,node=1
235929.batch|batch||vision|2024-03-01T10:00:05|2024-03-01T10:00:05|2024-03-01T11:04:54|01:04:49||FAILED|cpu=4,gres/gpu=2
235929|train|ada|vision|2024-03-01T11:04:54|2024-03-01T11:10:00|2024-03-01T11:45:45|35:45.828|1-00:00:00|REQUEUED|gres/gpu:a100=2,node=1
235929.0|python||vision|2024-03-01T11:10:00|2024-03-01T11:10:00|2024-03-01T11:45:45|35:45.828||FAILED|gres/gpu=2
235929|train|ada|vision|2024-03-01T11:45:45|2024-03-01T12:00:00|2024-03-01T12:10:00|00:10:00|1-00:00:00|REQUEUED|gres/gpu=2,gres/gpu:V100=2,node=1
235930|eval|bo|nlp|2024-03-01T10:30:00|2024-03-01T10:30:00|2024-03-01T10:31:00|00:01:00|UNLIMITED|CANCELLED by 1001|gres/gpu:a100=1,node=1
235929|train|ada|vision|2024-03-01T12:10:00|2024-03-01T12:20:00|2024-03-02T14:23:04|1-02:03:04|1-00:00:00|COMPLETED|gres/gpu=2,node=1
`

func parseSacct(t *testing.T, text string) Trace {
	t.Helper()
	trace, err := ParseSacct("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func TestARequeuedJobIsOneJob(t *testing.T) {
	want := []Job{
		{ID: "235929", Model: "train", User: "ada", Account: "vision", GPUs: 2, Nodes: 1, TimeLimit: 24 * time.Hour, Took: 102184 * time.Second, Runs: []Run{
			{"a100", 3889 * time.Second, 2, 5 * time.Second}, {"a100", 2145828 * time.Millisecond, 2, 70 * time.Minute},
			{"v100", 10 * time.Minute, 2, 2 * time.Hour}, {"gpu", 93784 * time.Second, 2, 140 * time.Minute},
		}},
		{ID: "235930", Model: "eval", User: "bo", Account: "nlp", Arrival: 30 * time.Minute, GPUs: 1, Nodes: 1, Took: time.Minute, Runs: []Run{{"a100", time.Minute, 1, 0}}},
	}
	for name, text := range map[string]string{
		"as printed":           requeuedJob,
		"saved on Windows":     "\ufeff" + strings.ReplaceAll(requeuedJob, "\n", "\r\n"),
		"with closing bars":    strings.ReplaceAll(requeuedJob, "\n", "|\n"),
		"with cells in quotes": `"` + strings.NewReplacer("|", `"|"`, "\n", "\"\n\"").Replace(strings.TrimSpace(requeuedJob)) + `"`,
		"saved with ;":         strings.ReplaceAll(requeuedJob, "|", ";"),
		"two files that lap":   requeuedJob + requeuedJob,
	} {
		t.Run(name, func(t *testing.T) {
			got := parseSacct(t, text)
			if diff := cmp.Diff(want, got.Jobs) + cmp.Diff(map[string]int{"a100": 3, "v100": 2, "gpu": 2}, got.Site.GPUs); diff != "" || got.Skipped != nil {
				t.Errorf("skipped %v\n%s", got.Skipped, diff)
			}
		})
	}
}

func TestSacctSpellingsOfGPUs(t *testing.T) {
	type gpus struct {
		count, nodes int
		gpuType      string
	}
	for tres, want := range map[string]gpus{
		"cpu=10,mem=100G,node=1,billing=10,gres/gpu=1,gres/gpu:a100=1": {1, 1, "a100"},
		"gres/gpu:a100=1": {1, 0, "a100"},
		"gres/gpu:h100=1,gres/gpu:h200=1,gres/gpu=2": {2, 0, ""},
		"gres/gpu=4,gres/gpu:a100=1,node=2":          {4, 0, ""},
		"gres/gpu=4,node=2":                          {4, 2, "gpu"},
		"gres/gpu:3090=3":                            {3, 0, "3090"},
		"gres/gpu:1g.10gb=2":                         {2, 0, "1g.10gb"},
		"gres/gpumem=80G,gres/gpuutil=99,gres/gpu=2": {2, 0, "gpu"},
		"gpu:2":                      {2, 0, "gpu"},
		"gres:gpu:Tesla_V100-SXM3:2": {2, 0, "tesla_v100-sxm3"},
		"gres/gpu:a100":              {1, 0, "a100"},
	} {
		t.Run(tres, func(t *testing.T) {
			job := parseSacct(t, sacctHeader+"1|x|2024-03-01T10:00:00|00:01:00|COMPLETED|"+tres).Jobs[0]
			if got := (gpus{job.GPUs, job.Nodes, job.Runs[0].GPUType}); got != want {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestSacctAccountsForEveryJob(t *testing.T) {
	got := parseSacct(t, sacctHeader+`5|a|"b|2024-03-01T10:00:00|00:01:00|TIMEOUT|gres/gpu=1
5|reused|2024-09-01T10:00:00|00:01:00|FAILED|gres/gpu=1
6|cpu|2024-03-01T10:00:01|00:01:00|COMPLETED|cpu=1,gres/gpumem=0
12_[1-9%2]|array|2024-03-01T10:00:02|00:00:00|PENDING|
12_10|array|2024-03-01T10:00:02|00:01:00|RUNNING|gres/gpu=1
13+0|het|2024-03-01T10:00:03|00:01:00|COMPLETED|gres/gpu=1
14|lost|Unknown|00:01:00|COMPLETED|gres/gpu=1
`)
	var names []string
	for _, job := range got.Jobs {
		if !job.Unfinished {
			names = append(names, job.ID+" "+job.Model)
		}
	}
	skipped := []Skipped{
		{"14", "its submit time is unknown"},
		{"6", "it uses no GPU, or Slurm's AccountingStorageTRES lacks gres/gpu"},
		{"12_10", "it had not finished, so its length is unknown"},
		{"12_[1-9%2]", "it never ran"},
	}
	if diff := cmp.Diff([]string{`5 a|"b`, "13+0 het", "5 reused"}, names) + cmp.Diff(skipped, got.Skipped); diff != "" {
		t.Error(diff)
	}
}

func TestSacctWithOtherColumns(t *testing.T) {
	got := parseSacct(t, "JobIDRaw|Submit|Start|End|NNodes|ReqTRES\n8|1709287200|1.3.2024 10:00|2024-03-01 10:30:00|2|gres/gpu:a100=4\n")
	want := []Job{{ID: "8", GPUs: 4, Nodes: 2, Types: []string{"a100"}, Took: 30 * time.Minute, Runs: []Run{{"a100", 30 * time.Minute, 4, 0}}}}
	if diff := cmp.Diff(want, got.Jobs); diff != "" {
		t.Error(diff)
	}
}

func TestParseSacctNamesTheCause(t *testing.T) {
	tests := map[string]struct{ text, want string }{
		"default columns": {"JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n", "missing: Submit; make the file with: sacct -a"},
		"no GPU column":   {"JobID|Submit|Elapsed\n1|2024-03-01T10:00:00|01:00", "f: the column AllocTRES is missing"},
		"no length":       {"JobID|Submit|Start|AllocTRES\n1|||gpu:1", "f: the column Elapsed is missing"},
		"no jobs":         {sacctHeader, "f: there are no jobs"},
		"day or month":    {sacctHeader + "1|x|01/02/2024 10:00|01:00|COMPLETED|gpu:1", `f:2: Submit is "01/02/2024 10:00", which is not a time`},
		"bad elapsed":     {sacctHeader + "1|x|2024-03-01T10:00:00|0.04|COMPLETED|gpu:1", `f:2: Elapsed is "0.04"`},
		"bad count":       {sacctHeader + "1|x|2024-03-01T10:00:00|01:00|COMPLETED|gres/gpu=two", `f:2: AllocTRES holds "gres/gpu=two"`},
		"time runs back":  {"JobID|Submit|Start|End|AllocTRES\n1|Unknown|2024-03-01T10:00:00|2024-03-01T09:00:00|gpu:1", "f:2: End is before Start"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			if _, err := ParseSacct("f", []byte(tt.text)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %s", err, tt.want)
			}
		})
	}
}

func FuzzParseSacct(f *testing.F) {
	f.Add(requeuedJob)
	f.Add(sacctHeader + "5|a|b|2024-03-01T10:00:00|00:01:00|TIMEOUT|gpu:k80:1")
	f.Fuzz(func(t *testing.T, text string) { checkParse(t, ParseSacct, text) })
}
