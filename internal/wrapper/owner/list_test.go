package owner

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestList(t *testing.T) {
	// The fake clock starts an hour before the jobs' time limit.
	synctest.Test(t, func(t *testing.T) {
		slurm := &fakeSlurm{jobs: []fakeJob{
			{id: "7", name: "resnet", state: "RUNNING", extra: `gavel:v1:{"job":"7","phase":"running","movable":true,"type":"v100","steps":400,"total":1000,"run_steps":10,"run_s":20}`},
			{id: "9", array: "8", tasks: "0", name: "a\n\x1b[2J\tname that is far too long", state: "RUNNING", extra: `gavel:v1:{"job":"8_0","phase":"running","note":"no handler","steps":1,"total":7201,"run_steps":1,"run_s":1}`},
			{id: "8", array: "8", tasks: "1,2", name: "sweep", reason: "Resources"},
			{id: "10", name: "plain", state: "RUNNING"},
			{id: "11", name: "next", reason: "JobHeldAdmin", lease: `gavel:v1:{"job":"11","held":true,"why":"others are owed more","expected":946685400}`, extra: `gavel:v1:{"job":"11","phase":"saved","movable":true,"steps":5,"note":"it went backwards"}`},
			{id: "12", name: "paused", reason: "JobHeldUser", extra: `gavel:v1:{"phase":"submitted","movable":true,"paused":true}`},
		}}
		var out strings.Builder
		err := List(slurm.client(), &out)
		in := func(minutes time.Duration) string { return time.Now().Add(minutes * time.Minute).Format(clockLayout) }
		want := table([][]string{
			{"JOBID", "NAME", "STATE", "GPU", "PROGRESS", "STEPS/S", "EXPECTED", "MOVABLE", "NOTE"},
			{"7", "resnet", "running", "v100", "400/1000 (40%)", "0.5", "end " + in(20), "yes", "-"},
			{"8_0", "a??[2J?name that is far+", "running", "k80", "1/7201 (0%)", "1", "end " + in(120) + " (past limit)", "no", "no handler"},
			{"8_[1,2]", "sweep", "waiting", "-", "-", "-", "-", "-", "Slurm's reason: Resources"},
			{"10", "plain", "running", "k80", "-", "-", "-", "no", "gavel-srun is not running in it"},
			{"11", "next", "waiting", "-", "5", "-", "start " + in(10), "yes", "others are owed more; it went backwards"},
			{"12", "paused", "paused", "-", "-", "-", "-", "yes", "--resume lets it run"},
		})
		if diff := cmp.Diff(want, out.String()); diff != "" || err != nil || slurm.requests != 7 {
			t.Errorf("%v in %d requests (-want +got):\n%s", err, slurm.requests, diff)
		}
	})
}

func TestTable(t *testing.T) {
	if got, want := table([][]string{{"A", "B", "C"}, {"löng", "", "x\ty"}}), "A     B  C\nlöng  -  x?y\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALongListTakesFewRequests(t *testing.T) {
	slurm := &fakeSlurm{}
	for id := 1; id < 999; id++ {
		slurm.jobs = append(slurm.jobs, fakeJob{id: fmt.Sprint(id), reason: "Priority"})
	}
	slurm.jobs = append(slurm.jobs,
		fakeJob{id: "999", array: "999", tasks: "3,4,5"},
		fakeJob{id: "1000", state: "RUNNING", extra: `gavel:v1:{"job":"1000","phase":"running","steps":4321}`})
	var out strings.Builder
	if err := List(slurm.client(), &out); err != nil || slurm.requests != 2+maxReads || strings.Count(out.String(), "\n") != 1002 {
		t.Errorf("%v in %d requests, and %d lines", err, slurm.requests, strings.Count(out.String(), "\n"))
	}
	for _, want := range []string{"4321", "999_3 +2", "only 64 jobs or arrays were read"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the list lacks %q", want)
		}
	}
}

func TestAListWithNothingToShow(t *testing.T) {
	var out strings.Builder
	if err := List(new(fakeSlurm).client(), &out); err != nil || out.String() != "You have no jobs in the queue.\n" {
		t.Errorf("got %q, %v", &out, err)
	}
	if err := List((&fakeSlurm{broken: "squeue"}).client(), &out); err == nil {
		t.Error("a Slurm that is away has no jobs")
	}
}
