package slurm

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

func TestMove(t *testing.T) {
	d, c, j := running(t)
	checkJobs(t, d.follow(c, 6, places{1: on(d.Nodes[1], 1)}), "running on v1")
	d.checkWrites(
		"1 order it to stop: its turn is over",
		"1 send SIGCONT, so that its wrapper reads the order",
		"1 restore its request",
		"1 its request is its owner's again",
		"1 save its request, and lease it v100 on v1",
		"1 pin it to v100 on v1",
		"1 lift its begin time: start on v100 on v1",
	)
	if got := d.snapshot(c).Jobs[0]; got.Run != 1 || got.Submitted.Unix() != j.Owner.SubmitTime.Int() {
		t.Errorf("run %d, submitted %v; want the first submission to outlive one restart", got.Run, got.Submitted)
	}
}

func TestStepsAreSignalledOnlyIfTheWrapperMayBeInOne(t *testing.T) {
	for _, batch := range []bool{false, true} {
		d, c, j := running(t)
		j.Says = func(r *jobrecord.Report) { r.Batch = batch }
		j.Phase = ""
		j.Report(jobrecord.Running)
		checkJobs(t, d.follow(c, 6, places{1: on(d.Nodes[1], 1)}), "running on v1")
		if j.StepsSignalled == batch {
			t.Errorf("batch is %v, and steps signalled is %v", batch, j.StepsSignalled)
		}
	}
}

func TestParkingSparesAJobThatStartsMeanwhile(t *testing.T) {
	d := newDouble(t)
	c, j := d.connect(), d.Submit()
	d.Fault = func(do func(func() bool) error) error {
		if len(d.Writes) == 1 {
			d.Schedule()
		}
		return do(func() bool { return true })
	}
	if d.follow(c, 1, nil); !j.Is("RUNNING") || j.Held() {
		t.Errorf("%v, held %v", j.JobState, j.Held())
	}
}

func TestRunningJobIsHeldWhereSlurmWouldRestartItAtOnce(t *testing.T) {
	d, _, j := running(t)
	d.RequeueDelay = 0
	if checkJobs(t, d.follow(d.connect(), 8, nil), "waiting"); j.RestartCnt != 1 {
		t.Errorf("%d restarts", j.RestartCnt)
	}
}

func TestJobThatStaysGetsNoWrite(t *testing.T) {
	d, _, _ := running(t)
	d.follow(d.connect(), 100, places{1: on(d.Nodes[0], 1)})
	d.checkWrites()
}

func TestJobsThatAreNeverStopped(t *testing.T) {
	for reason, edit := range map[string]func(*slurmtest.Job){
		"it does not run under gavel-srun":                 func(j *slurmtest.Job) { j.Wrapped, j.Extra = false, "" },
		"it is interactive":                                func(j *slurmtest.Job) { j.BatchFlag = false },
		"it may not be requeued; submit it with --requeue": func(j *slurmtest.Job) { j.Requeue = false },
		"it has a Slurm deadline":                          func(j *slurmtest.Job) { j.Deadline = rest.N(1_900_000_000) },
		"someone has held it, so it could not start again": func(j *slurmtest.Job) { j.Hold("JobHeldUser") },
		"no gavel-srun is alive in this run":               func(j *slurmtest.Job) { j.Report(jobrecord.Exited); j.Wrapped, j.Phase = false, "" },
		"it is near its time limit":                        func(j *slurmtest.Job) { j.TimeLimit, j.StartTime = rest.N(1), rest.N(j.StartTime.Int()-40) },
		"Slurm has it suspended":                           func(j *slurmtest.Job) { j.JobState = rest.Words{"SUSPENDED"} },
	} {
		t.Run(reason, func(t *testing.T) {
			d, c, j := running(t)
			// The Snapshot that the plan follows from still shows it as movable.
			plan := planOf(d.snapshot(c), nil)
			edit(j)
			if _, err := c.Enact(t.Context(), plan); err != nil {
				t.Fatal(err)
			}
			if got := d.follow(c, 5, nil).Jobs[0]; got.Movable || got.Reason != reason {
				t.Errorf("movable %v, because %q", got.Movable, got.Reason)
			}
			d.checkWrites()
		})
	}
}

func TestUnansweredOrderLapses(t *testing.T) {
	d, c, j := running(t, func(j *slurmtest.Job) { j.IgnoresOrders = true })
	checkJobs(t, d.follow(c, 10, nil), "stopping on k1")
	d.follow(c, 30, nil)
	got := d.snapshot(d.connect()).Jobs[0]
	if j.Held() || j.RestartCnt != 0 || got.State != cluster.Running || got.Reason != "it did not answer the last order to stop" {
		t.Errorf("held %v after %d restarts: %+v", j.Held(), j.RestartCnt, got)
	}
}

func TestSavedJobThatDoesNotRequeue(t *testing.T) {
	d, c, _ := running(t, func(j *slurmtest.Job) { j.NeverRequeues = true })
	checkJobs(t, d.follow(c, 20, nil), "stopping on k1")
	checkJobs(t, d.follow(c, 20, nil), "waiting")
}

func TestJobThatRequeuesItselfIsPlacedAnew(t *testing.T) {
	d, c, j := running(t)
	j.End("PENDING")
	elsewhere := places{1: on(d.Nodes[1], 1)}
	checkJobs(t, d.follow(c, 34, elsewhere), "blocked: it has just been requeued, and Slurm may still be ending its last run")
	checkJobs(t, d.follow(c, 4, elsewhere), "running on v1")
}

func TestTimeLimitBoundsAllRuns(t *testing.T) {
	d, c, j := running(t, func(j *slurmtest.Job) { j.TimeLimit = rest.N(10) })
	d.follow(c, 200, places{1: on(d.Nodes[0], 1)})
	waiting := d.follow(c, 10, nil).Jobs[0]
	if j.TimeLimit.Int() != 10 || waiting.TimeLeft != 393*time.Second {
		t.Errorf("while it waits, its limit is %d min with %v left; want 10 min and 393 s", j.TimeLimit.Int(), waiting.TimeLeft)
	}
	if d.follow(d.connect(), 2, places{1: on(d.Nodes[1], 1)}); j.TimeLimit.Int() != 7 {
		t.Errorf("its second run may take %d min, want 7", j.TimeLimit.Int())
	}
}

func TestOwnersEditOutranksThePlan(t *testing.T) {
	d := newDouble(t)
	c, j := d.connect(), d.Submit()
	plan := planOf(d.follow(c, 1, nil), places{1: on(d.Nodes[0], 1)})
	j.TRESPerJob, d.Writes = "gres/gpu:v100:1", nil
	if _, err := c.Enact(t.Context(), plan); err != nil {
		t.Fatal(err)
	}
	d.checkWrites()
	if got := d.snapshot(c).Jobs[0].Request.Types; !slices.Equal(got, []string{"v100"}) {
		t.Errorf("types %v", got)
	}
}

func TestOutsideJobTakesThePlannedGPUs(t *testing.T) {
	d := newDouble(t)
	c := d.connect()
	outside := d.Submit(func(j *slurmtest.Job) { j.Partition, j.TRESPerJob = "other", "gres/gpu:k80:2" })
	j := d.Submit()
	snapshot := d.follow(c, 2, places{2: on(d.Nodes[0], 1)})
	checkJobs(t, snapshot, "waiting")
	if k1 := snapshot.Nodes[0]; !outside.Is("RUNNING") || k1.GPUs["k80"] != 0 || !k1.Foreign || j.RequiredNodes != "" {
		t.Errorf("node %+v, job pinned to %q", k1, j.RequiredNodes)
	}
}

func TestDependentIsParkedNotHeld(t *testing.T) {
	d := newDouble(t)
	c, parent := d.connect(), d.Submit(func(j *slurmtest.Job) { j.Work = 5 })
	j := d.Submit(func(j *slurmtest.Job) { j.Dependency = "afterok:1(unfulfilled)" })
	checkJobs(t, d.follow(c, 2, places{1: on(d.Nodes[0], 1)}), "running on k1", "blocked: waits for the dependency afterok:1(unfulfilled)")
	if j.Held() {
		t.Error("it is held")
	}
	parent.End("COMPLETED")
	j.Dependency = ""
	d.Tick()
	checkJobs(t, d.follow(c, 3, places{2: on(d.Nodes[1], 1)}), "running on v1")
}

func TestLimitSpeaksForLikeJobs(t *testing.T) {
	d := newDouble(t)
	c, refusedTypes := d.connect(), "v100"
	d.Limit = func(j *slurmtest.Job, gpuType string) string {
		return map[bool]string{true: "QOSMaxGRESPerUser"}[j.UserName == "alice" && strings.Contains(refusedTypes, gpuType)]
	}
	d.Submit()
	d.Submit()
	d.Submit(func(j *slurmtest.Job) { j.UserName = "bob" })
	if got := d.follow(c, 2, places{1: on(d.Nodes[1], 1)}).Jobs[1].Request.Types; !slices.Equal(got, []string{"k80"}) {
		t.Errorf("after a refusal on v100, the owner's other job may use %v", got)
	}
	refusedTypes = "v100,k80"
	blocked := "blocked: Slurm holds it back: QOSMaxGRESPerUser"
	checkJobs(t, d.follow(c, 2, places{1: on(d.Nodes[0], 1)}), blocked, blocked, "waiting")
	refusedTypes = ""
	checkJobs(t, d.follow(c, 12, places{2: on(d.Nodes[1], 1)}), "waiting", "running on v1", "waiting")
}

func TestAnExclusiveJobAtALimitSpeaksOnlyForItself(t *testing.T) {
	d := newDouble(t)
	c, whole := d.connect(), d.Submit(func(j *slurmtest.Job) { j.Shared = rest.Words{"none"} })
	d.Submit()
	d.Limit = func(j *slurmtest.Job, _ string) string { return map[bool]string{true: "QOSMaxGRESPerUser"}[j == whole] }
	d.follow(c, 2, places{1: on(d.Nodes[0], 1)})
	checkJobs(t, d.follow(c, 2, places{1: on(d.Nodes[1], 1)}), "blocked: Slurm holds it back: QOSMaxGRESPerUser", "waiting")
}

func TestARequeuedFixedJobIsLeftToSlurmIfOnlyAMixOfTypesHoldsIt(t *testing.T) {
	d := newDouble(t, &slurmtest.Node{Name: "k1", GPUType: "k80", GPUs: 1}, &slurmtest.Node{Name: "v1", GPUType: "v100", GPUs: 1},
		&slurmtest.Node{Name: "v2", GPUType: "v100", GPUs: 1, State: rest.Words{"DRAIN"}})
	d.Submit(func(j *slurmtest.Job) {
		j.Wrapped, j.RestartCnt, j.TRESPerJob, j.TRESPerNode, j.NodeCount = false, 1, "", "gres/gpu:1", rest.N(2)
	})
	c := d.connect()
	if d.snapshot(c); len(c.LeftAlone()) != 1 || !strings.Contains(c.LeftAlone()[0].Reason, "any one type") {
		t.Errorf("left to Slurm: %+v", c.LeftAlone())
	}
}

func TestJobThatSlurmWillNotStartIsLeftToIt(t *testing.T) {
	d := newDouble(t)
	c, j := d.connect(), d.Submit()
	d.Limit = func(j *slurmtest.Job, _ string) string {
		if j.RequiredNodes == "" {
			return ""
		}
		j.Hold("")
		return "BadConstraints"
	}
	got := d.follow(c, 40, places{1: on(d.Nodes[1], 1)}).Jobs[0]
	if !j.Is("RUNNING") || j.AdminComment != "" || got.Reason != "left to Slurm: Slurm would not start it where Gavel placed it" {
		t.Errorf("%v with %q: %q", j.JobState, j.AdminComment, got.Reason)
	}
}

func TestPairs(t *testing.T) {
	setUp := func(t *testing.T) (*double, *Cluster, *slurmtest.Node) {
		d := newDouble(t, &slurmtest.Node{Name: "v1", GPUType: "v100", GPUs: 2})
		for range 4 {
			d.Submit(func(j *slurmtest.Job) { j.Share = true })
		}
		return d, d.connect(), d.Nodes[0]
	}
	t.Run("two pairs on one node form as planned, not by job id", func(t *testing.T) {
		d, c, n := setUp(t)
		checkJobs(t, d.follow(c, 8, places{1: beside(n, 3), 3: beside(n, 1), 2: beside(n, 4), 4: beside(n, 2)}),
			"running on v1 with 3", "running on v1 with 4", "running on v1 with 1", "running on v1 with 2")
		if slices.ContainsFunc(d.Jobs, func(j *slurmtest.Job) bool { return j.RestartCnt > 0 }) {
			t.Error("a job was restarted")
		}
	})
	t.Run("a pair that lands apart is mended", func(t *testing.T) {
		d, c, n := setUp(t)
		d.follow(c, 2, places{1: on(n, 1)})
		pair := places{1: on(n, 1), 2: beside(n, 3), 3: beside(n, 2)}
		d.follow(c, 1, pair)
		d.Jobs[0].End("COMPLETED") // The lower GPU comes free between the two starts.
		d.Tick()
		checkJobs(t, d.follow(c, 1, pair), "running on v1", "running on v1", "waiting")
		checkJobs(t, d.follow(c, 10, pair), "running on v1 with 3", "running on v1 with 2", "waiting")
	})
	t.Run("a pair that parts on one node restarts one job", func(t *testing.T) {
		d, c, n := setUp(t)
		d.follow(c, 4, places{1: beside(n, 2), 2: beside(n, 1)})
		checkJobs(t, d.follow(c, 10, places{1: on(n, 1), 2: on(n, 1)}), "running on v1", "running on v1", "waiting", "waiting")
		if a, b := d.Jobs[0], d.Jobs[1]; a.RestartCnt+b.RestartCnt != 1 || a.Devices[0] == b.Devices[0] {
			t.Errorf("restarts %d and %d, on GPUs %v and %v", a.RestartCnt, b.RestartCnt, a.Devices, b.Devices)
		}
	})
	t.Run("a job left alone on half a GPU is restarted for a new pair", func(t *testing.T) {
		d, c, n := setUp(t)
		d.follow(c, 4, places{1: beside(n, 2), 2: beside(n, 1)})
		d.Jobs[1].End("COMPLETED")
		checkJobs(t, d.follow(c, 12, places{1: on(n, 1), 3: beside(n, 4), 4: beside(n, 3)}), "running on v1", "running on v1 with 4", "running on v1 with 3")
	})
}

func TestDoubtfulReadMeansNoAction(t *testing.T) {
	d, c, _ := running(t)
	d.Blank = true
	checkJobs(t, d.snapshot(c), "running on k1")
	plan := planOf(d.snapshot(c), nil)
	d.Fault = func(func(func() bool) error) error { return ErrToken }
	if _, err := c.Snapshot(t.Context()); !errors.Is(err, ErrToken) {
		t.Errorf("Snapshot: %v", err)
	}
	d.Fault = nil
	if _, err := c.Enact(t.Context(), plan); err == nil {
		t.Error("Enact acts on a Snapshot that is out of date")
	}
	d.checkWrites()
}

func TestReportCannotSpeakForAnotherJob(t *testing.T) {
	d, c, j := running(t)
	j.Wrapped = false
	j.Extra, _ = jobrecord.Write("", jobrecord.Report{Job: "2", Phase: jobrecord.Running, Movable: true})
	if got := d.follow(c, 8, places{1: on(d.Nodes[0], 1)}).Jobs[0]; got.Movable {
		t.Error("it is movable on the word of job 2")
	}
}

func TestLeaseOfALaterReleaseIsNotTouched(t *testing.T) {
	d := newDouble(t)
	c := d.connect()
	d.Submit(func(j *slurmtest.Job) { j.AdminComment = `gavel:v2:{"held":true}`; j.Hold("JobHeldAdmin") })
	checkJobs(t, d.follow(c, 3, nil))
	if _, err := c.ReleaseAll(t.Context()); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("ReleaseAll: %v", err)
	}
	d.checkWrites()
}

func TestHeartbeat(t *testing.T) {
	d := newDouble(t)
	c := d.connect()
	for range 5 {
		d.Submit()
	}
	silence := func() time.Duration {
		beat, err := d.connect().LastHeard(t.Context())
		if err != nil || beat.Controller == "" {
			return -1
		}
		return d.Clock.Sub(beat.Time)
	}
	d.follow(c, 300, nil)
	d.Jobs[0].End("CANCELLED")
	if got := silence(); got < 0 || got > d.options.Round {
		t.Errorf("a live controller was last heard %v ago", got)
	}
	if d.Clock = d.Clock.Add(time.Hour); silence() < time.Hour {
		t.Errorf("a dead controller was last heard %v ago", silence())
	}
	if released, err := c.ReleaseAll(t.Context()); err != nil || len(released.Freed) != 4 || silence() != -1 {
		t.Errorf("after ReleaseAll (%+v, %v), last heard %v ago", released, err, silence())
	}
}

func TestPausedJobPassesToItsOwnersHold(t *testing.T) {
	d := newDouble(t)
	c, j := d.connect(), d.Submit()
	d.follow(c, 1, nil)
	j.Extra, _ = jobrecord.Write("", jobrecord.Report{Phase: jobrecord.Submitted, Paused: true})
	checkJobs(t, d.follow(c, 2, places{1: on(d.Nodes[0], 1)}), "blocked: paused by its owner")
	if _, err := c.ReleaseAll(t.Context()); err != nil || j.StateReason != "JobHeldUser" || j.AdminComment != "" {
		t.Errorf("%v: %s, %q", err, j.StateReason, j.AdminComment)
	}
}

func TestRequestsDoNotFollowTheQueue(t *testing.T) {
	perMinute := func(queued int) int {
		d := newDouble(t)
		c := d.connect()
		c.SetRound(time.Minute)
		for range queued {
			d.Submit()
		}
		wanted := places{1: on(d.Nodes[0], 1)}
		d.follow(c, 40, wanted)
		d.Requests, d.FullListings = 0, 0
		d.follow(c, 60, wanted)
		requests := d.Requests
		if d.FullListings > 2 {
			t.Errorf("%d full listings of %d jobs in a minute", d.FullListings, queued)
		}
		// A newcomer is seen at once all the same.
		wanted[cluster.JobID(d.Submit().JobID)] = on(d.Nodes[1], 1)
		if jobs := d.follow(c, 1, wanted).Jobs; summary(jobs[queued]) != "running on v1" {
			t.Errorf("a new job behind %d others is %s", queued, summary(jobs[queued]))
		}
		return requests
	}
	if few, many := perMinute(600), perMinute(1800); many > few+few/10 {
		t.Errorf("%d requests with 600 jobs, and %d with 1,800", few, many)
	}
}

func TestNoJobIsStoppedForGPUsThatAnUnparkedJobWouldTake(t *testing.T) {
	d := newDouble(t, &slurmtest.Node{Name: "k1", GPUType: "k80", GPUs: 1})
	c := d.connect()
	for range 200 {
		d.Submit()
	}
	d.Tick()
	d.Fault = func(do func(func() bool) error) error {
		d.Clock = d.Clock.Add(20 * time.Millisecond)
		return do(func() bool { return true })
	}
	d.follow(c, 30, places{2: on(d.Nodes[0], 1)})
	for _, j := range d.Jobs[1:] {
		if ran := j.StartTime.Set; ran != (j.JobID == 2) {
			t.Errorf("job %d has run: %v", j.JobID, ran)
		}
	}
}

func TestFloodDoesNotStallAHandOver(t *testing.T) {
	d, c, j := running(t)
	for range 2000 {
		d.Submit(func(j *slurmtest.Job) { j.EligibleTime = rest.N(1_900_000_000) })
	}
	d.Fault = func(do func(func() bool) error) error {
		d.Clock = d.Clock.Add(5 * time.Millisecond)
		return do(func() bool { return true })
	}
	d.Requests = 0
	if d.follow(c, 7, places{1: on(d.Nodes[1], 1)}); j.Nodes != "v1" || d.Requests > 2000 {
		t.Errorf("after %d requests, the job is on %s", d.Requests, j.Nodes)
	}
}

func TestStartOnIdleGPUsDoesNotWaitForStops(t *testing.T) {
	d, c, old := running(t)
	newcomer := d.Submit()
	plan := planOf(d.snapshot(c), places{cluster.JobID(newcomer.JobID): on(d.Nodes[1], 1)})
	d.Fault = func(do func(func() bool) error) error {
		d.Clock = d.Clock.Add(time.Second) // so slow that one job uses up the call's time
		return do(func() bool { return true })
	}
	if _, err := c.Enact(t.Context(), plan); err != nil {
		t.Fatal(err)
	}
	if newcomer.Lease().GPUType == "" || newcomer.Parked() {
		t.Errorf("the new job was not released: %+v", newcomer.Lease())
	}
	d.Fault = nil
	d.follow(c, 5, places{cluster.JobID(newcomer.JobID): on(d.Nodes[1], 1)})
	if old.Is("RUNNING") {
		t.Error("the old job was not stopped afterwards")
	}
}
