package scontrol

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// shown is cut down from the output of Slurm 24.11, with the submit line of 26.05.
const shown = `JobId=3 ArrayJobId=3 ArrayTaskId=1 JobName=NAME
   UserId=alice(1000) GroupId=alice(1000) MCS_label=N/A
   Priority=0 Nice=0 Account=vision QOS=normal
   JobState=SIGNALING Reason=JobHeldAdmin Dependency=(null)
   Requeue=1 Restarts=2 BatchFlag=1 Reboot=0 ExitCode=0:0
   RunTime=00:00:02 TimeLimit=00:05:00 TimeMin=N/A
   SubmitTime=100 EligibleTime=100
   StartTime=200 EndTime=500 Deadline=N/A
   ReqNodeList=(null) ExcNodeList=(null)
   NodeList=k2,p1
   AllocTRES=cpu=2,node=2,gres/gpu=2,gres/gpu:p100=2
   JOB_GRES=gpu:p100:2
     Nodes=k2 CPU_IDs=0 Mem=100 GRES=gpu:k80:0(IDX:),gpu:p100:1(IDX:2)
     Nodes=p1 CPU_IDs=0 Mem=100 GRES=gpu:p100:1(IDX:0)
   MinCPUsNode=1 MinMemoryCPU=100M MinTmpDiskNode=0
   Command=(null)
   SubmitLine=sbatch ARGUMENT
   WorkDir=/home/alice
   AdminComment=x gavel:v1:{"job":"3_1"} 
   Comment=COMMENT 
   Extra=EXTRA 
   StdErr=/share/slurm-1.out

JobId=4 ArrayJobId=3 ArrayTaskId=2 JobName=wrap
   JobState=RUNNING Reason=None Dependency=(null)
   Requeue=0 Restarts=0 BatchFlag=0 Reboot=0 ExitCode=0:0
   RunTime=00:00:02 TimeLimit=UNLIMITED TimeMin=N/A
   StartTime=Unknown EndTime=31536200 Deadline=N/A
     Nodes=v1 CPU_IDs=0 Mem=100 GRES=shard:1g.10gb:1(1/2,0/2)
   WorkDir=/home/alice

`

// showing returns a client whose scontrol prints layout with the owner's texts, and counts its requests.
func showing(layout string, requests *int, texts ...string) Client {
	return New(func(_ context.Context, _ string, args ...string) (string, error) {
		*requests++
		text := layout
		if slices.Contains(args, "--oneliner") {
			text = strings.NewReplacer("\n   ", " ", "\n\n", "\n", "00:00:02", "00:00:03").Replace(text)
		}
		return strings.NewReplacer(texts...).Replace(text), nil
	})
}

func shownJobs(comment, extra string) []Job {
	return []Job{
		{
			ID: "3", Label: "3_1", Owner: "alice(1000)", State: "RUNNING", Reason: "JobHeldAdmin", Held: true, Run: 2, Batch: true, Requeue: true,
			Submitted: time.Unix(100, 0), Eligible: time.Unix(100, 0), Started: time.Unix(200, 0), End: time.Unix(500, 0), Limit: 5 * time.Minute, Nodes: "k2,p1",
			GPUs: "k2=gpu:k80:0(IDX:),gpu:p100:1(IDX:2) p1=gpu:p100:1(IDX:0)", Size: 2,
			AdminComment: `x gavel:v1:{"job":"3_1"}`, Comment: comment, Extra: extra,
		},
		{ID: "4", Label: "3_2", State: "RUNNING", Reason: "None", GPUs: "v1=shard:1g.10gb:1(1/2,0/2)"},
	}
}

func TestShow(t *testing.T) {
	requests := 0
	jobs, err := showing(shown, &requests,
		"NAME", "my Restarts=9 job", "ARGUMENT", "--wrap for x in a\n    do train Extra=1 Comment=2\ndone", "COMMENT", "a b\nc=d", "EXTRA", "JobName=x y",
	).Show("3")
	if diff := cmp.Diff(shownJobs("a b\nc=d", "JobName=x y"), jobs); diff != "" || err != nil || requests != 1 {
		t.Fatalf("%v in %d requests (-want +got):\n%s", err, requests, diff)
	}
	if first, second := jobs[0].GPUs, jobs[1].GPUs; first.Type() != "p100" || first.Sharded() || second.Type() != "1g.10gb" || !second.Sharded() {
		t.Errorf("%q and %q are misread", first, second)
	}
}

func FuzzOwnersTextIsNoField(f *testing.F) {
	for _, text := range []string{
		"Extra=1", "a=b JobName=c\nRestarts=7", "a\n   b", "\n   Extra=1", "\n   AdminComment=x", "\n   JobState=FAILED", "x\n\nJobId=9 y",
		"\n   WorkDir=/\n   StdErr=e", "\n   ", "\n\n", "\n   UserId=root(0)", shown,
	} {
		for place := range uint8(4) {
			f.Add(text, place)
		}
	}
	f.Fuzz(func(t *testing.T, text string, place uint8) {
		texts := []string{"NAME", "n", "ARGUMENT", "a", "COMMENT", "c", "EXTRA", "e"}
		texts[place%4*2+1] = text
		jobs, err := showing(shown, new(int), texts...).Show("3")
		if diff := cmp.Diff(shownJobs(texts[5], texts[7]), jobs); diff != "" || err != nil {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	})
}

func TestTheNodesAreLoadedOnlyForAnUnknownType(t *testing.T) {
	brief := regexp.MustCompile(`(?m)^ +(JOB_GRES|Nodes)=.*\n|^JobId=4(?s:.*)`).ReplaceAllString(shown, "")
	for name, c := range map[string]struct {
		leased, allocated, want string
		loads                   int
	}{
		"the lease's, in its spelling": {"P100", "p100=2", "P100", 0},
		"another than the lease's":     {"k80", "p100=2", "p100", 1},
		"the lease's and another":      {"k80", "k80=1", "p100", 1},
		"no lease":                     {"", "p100=2", "p100", 1},
	} {
		loads := 0
		client := New(func(_ context.Context, _ string, args ...string) (string, error) {
			if slices.Contains(args, "--details") {
				loads++
				return shown, errors.New("scontrol: slurm_load_nodes error: Access/permission denied")
			}
			return strings.NewReplacer(`"3_1"`, `"3_1","type":"`+c.leased+`"`, "p100=2", c.allocated).Replace(brief), nil
		})
		jobs, err := client.Show("3_1")
		if err := errors.Join(err, client.AddGPUs("3_1", jobs)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := jobs[0].GPUs.Type(); got != c.want || loads != c.loads {
			t.Errorf("%s: got %q with %d loads, want %q with %d", name, got, loads, c.want, c.loads)
		}
	}
}

func TestAnArraysRecordsAreNotItsTasks(t *testing.T) {
	task := Job{Label: "3_1", AdminComment: `gavel:v1:{"job":"3","stop_until":9}`, Extra: `gavel:v1:{"job":"3_0","phase":"saved"}`}
	_, leased := task.Lease()
	if _, reported := task.Report(); leased || reported {
		t.Errorf("found a lease: %v, a report: %v", leased, reported)
	}
}

func TestTarget(t *testing.T) {
	for label, want := range map[string]string{"12": "12", "12_3": "12_3", "12_0,2-9%4": "12_[0,2-9]", "12_1-9:2": "12_[1-9:2]", "12_3%2": "12_[3]"} {
		if got := (Job{Label: label}).Target(); got != want {
			t.Errorf("%s: got %s, want %s", label, got, want)
		}
	}
}

func TestGPUTypes(t *testing.T) {
	client := New(func(context.Context, string, ...string) (string, error) {
		return "gpu:v100:4(S:0-1),shard:s:8\n(null)\ngpu:4(S:0,1)\ngpu:no_consume:1\ngpu:K80:2,gpu:1g.10gb:no_consume:2\nvgpu:x:1,gpu:v100:2\n", nil
	})
	if got, err := client.GPUTypes(); !slices.Equal(got, []string{"1g.10gb", "K80", "v100"}) || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCancelSparesTheRestOfAnArray(t *testing.T) {
	var got []string
	client := New(func(_ context.Context, name string, args ...string) (string, error) {
		got = append([]string{name}, args...)
		return "", nil
	})
	if err := client.Cancel(Job{ID: "3", Label: "3_1"}); !slices.Equal(got, []string{"scancel", "3_1"}) || err != nil {
		t.Errorf("ran %q, %v", got, err)
	}
}

func TestSIGCONTSparesTheStepsOfAWrapperInTheBatchScript(t *testing.T) {
	for extra, want := range map[string][]string{
		`gavel:v1:{"job":"3","run":0,"phase":"running"}`:              {"--full --signal=CONT 3", "--signal=CONT 3"},
		`gavel:v1:{"job":"3","run":0,"phase":"running","batch":true}`: {"--full --signal=CONT 3"},
	} {
		var got []string
		client := New(func(_ context.Context, _ string, args ...string) (string, error) {
			got = append(got, strings.Join(args, " "))
			return "", nil
		})
		if err := client.SendSIGCONT(Job{ID: "3", Label: "3", Extra: extra}); !slices.Equal(got, want) || err != nil {
			t.Errorf("with %s: ran %q, %v", extra, got, err)
		}
	}
}
