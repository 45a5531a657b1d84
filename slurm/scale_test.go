package slurm

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

func (d *double) requestsOf(do func()) int {
	before := d.Requests
	do()
	return d.Requests - before
}

// queue adds jobs with ten different requests.
func (d *double) queue(jobs int, edits ...func(*slurmtest.Job)) {
	for i := range jobs {
		d.Submit(append(edits, func(j *slurmtest.Job) { j.Name, j.TimeLimit = fmt.Sprint("job", i), rest.N(int64(10+i%10)) })...)
	}
}

func cpuOnly(j *slurmtest.Job) { j.Partition, j.TRESPerJob, j.Dependency = "other", "", "afterok:1" }

func TestRequestsDoNotFollowOtherPartitions(t *testing.T) {
	costs := func(others int) (requests [4]int) {
		d := newDouble(t)
		d.queue(others, cpuOnly)
		d.queue(5)
		c := d.connect()
		requests[0] = d.requestsOf(func() {
			if _, err := c.LastHeard(t.Context()); err != nil {
				t.Fatal(err)
			}
			d.follow(c, 1, nil)
		})
		requests[1] = d.requestsOf(func() { d.follow(c, 400, nil) })
		requests[2] = d.requestsOf(func() {
			if beat, err := d.connect().LastHeard(t.Context()); err != nil || beat.Controller != "test" {
				t.Fatalf("the failsafe hears %+v: %v", beat, err)
			}
		})
		requests[3] = d.requestsOf(func() {
			if released, err := d.connect().ReleaseAll(t.Context()); err != nil || len(released.Freed) != 5 {
				t.Fatalf("%d are freed: %v", len(released.Freed), err)
			}
		})
		return requests
	}
	alone, beside := costs(0), costs(2000)
	for i, what := range []string{"a start", "400 ticks", "the failsafe's check", "a release"} {
		if beside[i] > alone[i]*5/4 {
			t.Errorf("%s takes %d requests, and %d without the other partition's queue", what, beside[i], alone[i])
		}
	}
}

func TestJobsThatTheScriptHasParkedAreNotSearchedForAHeartbeat(t *testing.T) {
	d := newDouble(t)
	d.queue(1000, func(j *slurmtest.Job) {
		j.EligibleTime = rest.N(d.Clock.Unix() + 600)
		j.AdminComment = fmt.Sprintf(`gavel:v1:{"parked":%d}`, j.EligibleTime.Int())
	})
	d.Jobs[900].AdminComment, _ = jobrecord.Write("", jobrecord.Lease{Parked: d.Jobs[900].EligibleTime.Int(), Controller: "other", Beat: d.Clock.Unix()})
	c := d.connect()
	requests := d.requestsOf(func() {
		if beat, err := c.LastHeard(t.Context()); err != nil || beat.Controller != "other" {
			t.Errorf("the failsafe hears %+v: %v", beat, err)
		}
	})
	if requests > 20 {
		t.Errorf("the search takes %d requests", requests)
	}
}

func TestTakingOverAQueueCostsAWriteAJob(t *testing.T) {
	const jobs = 4000
	d := newDouble(t)
	d.queue(jobs)
	var before, after cluster.Snapshot
	first := d.requestsOf(func() { before = d.follow(d.connect(), 1, nil) })
	if i := slices.IndexFunc(d.Jobs, func(j *slurmtest.Job) bool { return !j.Parked() }); i >= 0 || first > jobs*5/4 {
		t.Errorf("after %d requests, the first job that is not parked is at %d", first, i)
	}
	if again := d.requestsOf(func() { after = d.follow(d.connect(), 1, nil) }); again > first/10 {
		t.Errorf("a restart takes %d requests, and the first start %d", again, first)
	}
	for i, j := range after.Jobs {
		if j.Name != d.Jobs[i].Name || j.TimeLeft.Minutes() != float64(10+i%10) || j.State != cluster.Waiting || !j.Submitted.Equal(before.Jobs[i].Submitted) {
			t.Fatalf("job %d is seen as %+v", i+1, j)
		}
	}
}

func TestInferredJobsKeepWhatIsTheirOwn(t *testing.T) {
	for _, squeue := range []bool{true, false} {
		d := newDouble(t)
		d.NoSqueue = !squeue
		d.queue(100)
		held, late, paused, noted := d.Jobs[50], d.Jobs[51], d.Jobs[52], d.Jobs[53]
		held.Hold("JobHeldUser")
		late.EligibleTime = rest.N(d.Clock.Unix() + 15)
		paused.Extra, _ = jobrecord.Write("", jobrecord.Report{Phase: jobrecord.Submitted, Paused: true})
		noted.AdminComment = "the site's"
		held.Owner, late.Owner, noted.Owner = held.Job, late.Job, noted.Job

		c := d.connect()
		d.follow(c, 5, places{51: on(d.Nodes[0], 1), 52: on(d.Nodes[0], 1), 53: on(d.Nodes[1], 1)})
		if held.StartTime.Set || late.StartTime.Set || paused.StartTime.Set {
			t.Errorf("held %v, not yet due %v, paused %v", held.JobState, late.JobState, paused.JobState)
		}
		if _, err := c.ReleaseAll(t.Context()); err != nil {
			t.Fatal(err)
		}
		if d.CheckAsSubmitted(noted); late.EligibleTime != late.Owner.EligibleTime {
			t.Errorf("the owner's begin time has become %v", late.EligibleTime)
		}
	}
}

func TestEditsDeepInALongQueueShowWithinAMinute(t *testing.T) {
	d := newDouble(t)
	d.queue(1000)
	cpu := d.Submit(cpuOnly)
	c := d.connect()
	d.follow(c, 2, nil)
	d.Jobs[700].TimeLimit, d.Jobs[701].Nice = rest.N(99), -5
	d.Jobs[702].Hold("JobHeldAdmin")
	cpu.Partition, cpu.TRESPerJob = "gpu", "gres/gpu:1"
	cpu.Owner = cpu.Job
	seen := d.follow(c, 62, nil).Jobs
	if len(seen) != 1001 || seen[700].TimeLeft.Minutes() != 99 || seen[702].State != cluster.Blocked {
		t.Errorf("%d jobs, among them %+v", len(seen), seen[700:703])
	}
}

func TestALeafThatSlurmLacksDoesNotKeepTheTreeBeingRead(t *testing.T) {
	cost := func(account string) int {
		d := newDouble(t)
		d.Shares = []rest.Share{{Name: "root", Type: rest.Words{"ASSOCIATION"}}, {Name: "vision", Parent: "root", Type: rest.Words{"ASSOCIATION"}},
			{Name: "alice", Parent: "vision", Type: rest.Words{"USER"}}}
		d.Submit(func(j *slurmtest.Job) { j.Account = account })
		return d.requestsOf(func() { d.follow(d.connect(), 100, nil) })
	}
	if known, unknown := cost("vision"), cost("gone"); unknown > known+1 {
		t.Errorf("%d requests, and %d with the account in the tree", unknown, known)
	}
}

func TestJobsAreBriefWhileTheirLikeEndWithinSeconds(t *testing.T) {
	d := newDouble(t, &slurmtest.Node{Name: "v1", GPUType: "v100", GPUs: 8})
	for range 8 {
		d.Submit(func(j *slurmtest.Job) { j.Wrapped, j.Work = false, 5 })
	}
	d.Schedule()
	d.Submit()
	d.Submit(func(j *slurmtest.Job) { j.Name = "other" })
	c := d.connect()
	if seen := d.follow(c, 10, nil).Jobs; len(seen) != 2 || !seen[0].Brief || seen[1].Brief {
		t.Errorf("%+v", seen)
	}
	if seen := d.follow(c, 60, nil).Jobs; seen[0].Brief {
		t.Error("it is still brief a minute after the last such run")
	}
}

func TestAJobStandsByOnlyOnceThoseBeforeItAreReleased(t *testing.T) {
	d := newDouble(t, &slurmtest.Node{Name: "v1", GPUType: "v100", GPUs: 1})
	c, second, first := d.connect(), d.Submit(), d.Submit()
	d.follow(c, 1, nil)
	d.Fault = func(do func(func() bool) error) error {
		defer d.Schedule()
		return do(func() bool { return true })
	}
	d.enact(c, 3, cluster.Decision{Job: 1, StandBy: true, Kept: on(d.Nodes[0], 1)}, cluster.Decision{Job: 2, Placement: on(d.Nodes[0], 1)})
	if !first.Is("RUNNING") || !second.Lease().StandBy {
		t.Errorf("the job with the GPU is %v, and the one after it %v", first.JobState, second.JobState)
	}
}

func TestASlowSlurmDoesNotCostAJobItsScript(t *testing.T) {
	d, c, _ := running(t)
	d.Submit(func(j *slurmtest.Job) {
		j.Script = "#!/bin/sh\ngavel-srun --throughputs k80=1,v100=4 python train.py\n"
	})
	d.Fault = func(do func(func() bool) error) error {
		d.Clock = d.Clock.Add(time.Second)
		return do(func() bool { return true })
	}
	if jobs := d.snapshot(c).Jobs; len(jobs) != 2 || jobs[1].Profile.Throughputs["v100"] != 4 {
		t.Errorf("the first snapshot that can have the new job is %+v", jobs)
	}
}
