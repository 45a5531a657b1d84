package scontrol

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// shown is cut down from the output of Slurm 24.11.
const shown = `JobId=3 ArrayJobId=3 ArrayTaskId=1 JobName=my Restarts=9 job
   JobState=SIGNALING Reason=JobHeldAdmin Dependency=(null)
   Requeue=1 Restarts=2 BatchFlag=1 Reboot=0 ExitCode=0:0
   RunTime=00:00:02 TimeLimit=00:05:00 TimeMin=N/A
   SubmitTime=100 EligibleTime=100
   StartTime=200 EndTime=500 Deadline=N/A
   ReqNodeList=(null) ExcNodeList=(null)
   NodeList=k2,p1
   JOB_GRES=gpu:p100:2
     Nodes=k2 CPU_IDs=0 Mem=100 GRES=gpu:k80:0(IDX:),gpu:p100:1(IDX:2)
     Nodes=p1 CPU_IDs=0 Mem=100 GRES=gpu:p100:1(IDX:0)
   AdminComment=x gavel:v1:{"job":"3_1"} 
   Comment=a b
c=d 
   Extra=JobName=x y 
   StdErr=/share/slurm-1.out

JobId=4 JobName=wrap
   JobState=RUNNING Reason=None Dependency=(null)
   Requeue=0 Restarts=0 BatchFlag=0 Reboot=0 ExitCode=0:0
   RunTime=00:00:02 TimeLimit=UNLIMITED TimeMin=N/A
   StartTime=Unknown EndTime=31536200 Deadline=N/A
     Nodes=v1 CPU_IDs=0 Mem=100 GRES=shard:1g.10gb:1(1/2,0/2)
`

func TestParseJobs(t *testing.T) {
	want := []Job{
		{
			ID: "3", Label: "3_1", State: "RUNNING", Reason: "JobHeldAdmin", Run: 2, Batch: true, Requeue: true,
			Submitted: time.Unix(100, 0), Started: time.Unix(200, 0), End: time.Unix(500, 0), Nodes: "k2,p1", GPUType: "p100",
			AdminComment: `x gavel:v1:{"job":"3_1"}`, Comment: "a b\nc=d", Extra: "JobName=x y",
		},
		{ID: "4", Label: "4", State: "RUNNING", Reason: "None", GPUType: "1g.10gb", Sharded: true},
	}
	if diff := cmp.Diff(want, parseJobs(shown)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func FuzzParseJobs(f *testing.F) {
	f.Add("a=b JobName=c\nRestarts=7")
	f.Fuzz(func(t *testing.T, text string) {
		parseJobs(text)
		if strings.Contains(text, "\n   ") || strings.Contains(text, "\nJobId=") {
			t.Skip("scontrol's output is ambiguous")
		}
		job := parseJobs(strings.Replace(shown, "JobName=x y", text, 1))[0]
		if job.Extra != text || job.Run != 2 {
			t.Errorf("Extra=%q was read as %+v", text, job)
		}
	})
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
