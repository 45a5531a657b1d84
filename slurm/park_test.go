package slurm

import (
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// enact is follow for whole decisions.
func (d *double) enact(c *Cluster, seconds int, decisions ...cluster.Decision) {
	d.t.Helper()
	for range seconds {
		plan := planOf(d.snapshot(c), nil)
		for i := range plan.Decisions {
			for _, decision := range decisions {
				if plan.Decisions[i].Job == decision.Job {
					plan.Decisions[i] = decision
				}
			}
		}
		if _, err := c.Enact(d.t.Context(), plan); err != nil {
			d.t.Fatal(err)
		}
		d.Tick()
	}
}

func TestTheBeginTimeFollowsTheForecastAndNeverComes(t *testing.T) {
	d := newDouble(t)
	c, j := d.connect(), d.Submit()
	for _, ahead := range []time.Duration{2 * time.Hour, 0, 5 * time.Minute} {
		want, decision := int64(record.Indefinitely), cluster.Decision{Job: 1}
		if ahead > 0 {
			decision.Expected = d.Clock.Add(ahead)
			want = decision.Expected.Add(time.Minute).Unix()
		}
		if d.enact(c, 15, decision); j.EligibleTime.Int() != want {
			t.Errorf("for a forecast of %v it begins at %v", ahead, j.EligibleTime.Time())
		}
	}
	if d.enact(c, 600, cluster.Decision{Job: 1, Expected: d.Clock}); j.StartTime.Set {
		t.Error("Slurm has started it")
	}
}

func TestFewJobsGetAForecastAtOnce(t *testing.T) {
	d := newDouble(t)
	var decisions []cluster.Decision
	for range 200 {
		decisions = append(decisions, cluster.Decision{Job: cluster.JobID(d.Submit().JobID), Expected: d.Clock})
	}
	c := d.connect()
	d.enact(c, 60, decisions...)
	d.Writes = nil
	if d.enact(c, 120, decisions...); len(d.Writes) > 120*5 {
		t.Errorf("%d writes in two minutes", len(d.Writes))
	}
}

func TestAnOwnersBeginTimeOutlivesParking(t *testing.T) {
	d := newDouble(t)
	begin := d.Clock.Unix() + 100
	c, j := d.connect(), d.Submit(func(j *slurmtest.Job) { j.EligibleTime = rest.N(begin) })
	if d.follow(c, 70, nil); j.EligibleTime.Int() != begin {
		t.Error("squeue no longer shows the owner's time")
	}
	if got := d.follow(c, 15, places{1: on(d.Nodes[0], 1)}).Jobs[0]; !j.Parked() || got.State != cluster.Blocked {
		t.Errorf("shortly before that time it is %v, with the lease %s", got.State, j.AdminComment)
	}
	if _, err := d.connect().ReleaseAll(t.Context()); err != nil || j.EligibleTime.Int() != begin {
		t.Errorf("%v: it begins %d s off its owner's time", err, j.EligibleTime.Int()-begin)
	}
}

func TestHoldsOfTheFirstReleaseBecomeBeginTimes(t *testing.T) {
	d := newDouble(t)
	j := d.Submit()
	j.AdminComment, _ = jobrecord.Write("", jobrecord.Lease{Job: "1", Held: true, Submitted: 1_700_000_000})
	j.Hold("JobHeldAdmin")
	c := d.connect()
	if got := d.follow(c, 3, nil).Jobs[0]; j.Held() || !j.Parked() || got.Submitted.Unix() != 1_700_000_000 {
		t.Errorf("held %v, with the lease %s", j.Held(), j.AdminComment)
	}

	t.Log("from now on an administrator's hold binds")
	j.Hold("JobHeldAdmin")
	checkJobs(t, d.follow(c, 3, places{1: on(d.Nodes[0], 1)}), "blocked: held by an administrator")
}

func TestAParkedJobKeepsItsAge(t *testing.T) {
	d := newDouble(t)
	d.Conf = rest.Settings{"PriorityType": "priority/multifactor", "PriorityWeightAge": "1000", "PriorityMaxAge": "10-00:00:00"}
	d.Submit(func(j *slurmtest.Job) { j.Partition, j.TRESPerJob = "other", "gres/gpu:k80:2" })
	j := d.Submit(func(j *slurmtest.Job) { j.TRESPerJob, j.Nice = "gres/gpu:k80:1", 7 })
	dependent := d.Submit(func(j *slurmtest.Job) { j.Dependency = "afterok:1(unfulfilled)" })
	c := d.connect()
	d.follow(c, 2, nil)
	d.Clock = d.Clock.Add(24 * time.Hour)
	d.follow(c, 3, nil)
	dependent.Dependency = ""
	if jobs := d.follow(c, 3, nil).Jobs; jobs[0].Rank.Priority != 101 || jobs[1].Rank.Priority != 1 {
		t.Errorf("after a tenth of PriorityMaxAge the ranks are %+v, and behind a dependency %+v", jobs[0].Rank, jobs[1].Rank)
	}
	if d.enact(c, 2, cluster.Decision{Job: 2, StandBy: true}); j.Nice != 7-100 || j.Parked() {
		t.Errorf("it stands by with the nice value %d, and the lease %s", j.Nice, j.AdminComment)
	}
	if d.enact(c, 2); j.Nice != 7 || !j.Parked() {
		t.Errorf("it waits with the nice value %d, and the lease %s", j.Nice, j.AdminComment)
	}
}

func TestAJobThatStoodByHasOnlyTheTimeThatIsLeft(t *testing.T) {
	d, c, j := running(t, func(j *slurmtest.Job) { j.TimeLimit = rest.N(10) })
	d.follow(c, 200, places{1: on(d.Nodes[0], 1)})
	d.follow(c, 10, nil)
	d.enact(c, 1, cluster.Decision{Job: 1, StandBy: true, Kept: cluster.Placement{GPUType: "v100"}})
	checkJobs(t, d.follow(c, 2, places{1: on(d.Nodes[1], 1)}), "running on v1")
	if lease := j.Lease(); j.TimeLimit.Int() != 7 || lease.StandBy || lease.Started != j.StartTime.Int() {
		t.Errorf("it may run for %d min, with the lease %s", j.TimeLimit.Int(), j.AdminComment)
	}
}

func TestNoJobIsStoppedBeforeItsSuccessorHasAGuard(t *testing.T) {
	d := newDouble(t, &slurmtest.Node{Name: "v1", GPUType: "v100", GPUs: 1})
	d.options.PilotUsers = []string{"alice"}
	c, first, second := d.connect(), d.Submit(), d.Submit()
	d.follow(c, 4, places{1: on(d.Nodes[0], 1)})
	outside := d.Submit(func(j *slurmtest.Job) { j.UserName = "bob" })
	for range 10 {
		if d.follow(c, 1, places{2: on(d.Nodes[0], 1)}); first.Lease().StopUntil != 0 && first.Is("RUNNING") && len(d.Guards()) == 0 {
			t.Fatal("the stop has no guard")
		}
	}
	if !second.Is("RUNNING") || outside.StartTime.Set || second.ResvName != "" || len(d.Guards()) > 0 {
		t.Errorf("the successor is %v in %q, the outside job %v, and the guards are %+v", second.JobState, second.ResvName, outside.JobState, d.Guards())
	}
}

func TestAJobThatStandsByKeepsItsTurnWhileItIsPinned(t *testing.T) {
	d := newDouble(t, &slurmtest.Node{Name: "v1", GPUType: "v100", GPUs: 1, State: rest.Words{"DRAIN"}})
	d.options.PilotUsers = []string{"alice"}
	c, j := d.connect(), d.Submit()
	outside := d.Submit(func(j *slurmtest.Job) { j.UserName = "bob" })
	d.enact(c, 2, cluster.Decision{Job: 1, StandBy: true})
	d.checkWrites("1 note that it stands by")

	t.Log("Gavel sees the GPU come free first, and Slurm looks at its queue after each write")
	d.Nodes[0].State, d.Clock = nil, d.Clock.Add(time.Second)
	plan := planOf(d.snapshot(c), places{1: on(d.Nodes[0], 1)})
	d.Fault = func(do func(func() bool) error) error {
		err := do(func() bool { return true })
		if j.Parked() {
			d.Schedule()
		}
		return err
	}
	if _, err := c.Enact(t.Context(), plan); err != nil {
		t.Fatal(err)
	}
	if d.follow(c, 3, places{1: on(d.Nodes[0], 1)}); !j.Is("RUNNING") || outside.StartTime.Set {
		t.Errorf("it is %v, and the outside job %v", j.JobState, outside.JobState)
	}
}

func TestTheNiceValueOfAStartDoesNotOverflowABasicPriority(t *testing.T) {
	d := newDouble(t)
	d.Conf = rest.Settings{"PriorityType": "priority/basic"}
	j := d.Submit()
	const topPriority = 0xffff0000
	if d.follow(d.connect(), 2, places{1: on(d.Nodes[0], 1)}); j.Nice >= 0 || topPriority-j.Nice >= 1<<32 {
		t.Errorf("its nice value is %d", j.Nice)
	}
}

func TestAJobKeepsOffTheNodeThatHasJustLostIt(t *testing.T) {
	d, c, j := running(t)
	d.Nodes[0].State = rest.Words{"DOWN"}
	j.End("PENDING")
	d.follow(c, 40, nil)
	d.Nodes[0].State = nil
	back := places{1: on(d.Nodes[0], 1)}
	if nodes := d.follow(c, 25, back).Jobs[0].Request.Nodes; j.Is("RUNNING") || nodes["k1"] || !nodes["v1"] {
		t.Errorf("it is %v, and may use %v", j.JobState, nodes)
	}
	checkJobs(t, d.follow(c, 10, back), "running on k1")
}

func TestAJobStartsNowhereWhileItsLostRunCouldFailTheNext(t *testing.T) {
	for name, tt := range map[string]struct {
		conf                         rest.Settings
		unwrapped, nodeDown, restart bool
		seconds                      int
	}{
		"its node is down":             {nodeDown: true, seconds: 35},
		"it sent no report":            {nodeDown: true, unwrapped: true, seconds: 35},
		"its node is never seen down":  {seconds: 35},
		"the controller is restarted":  {restart: true, seconds: 35},
		"KillWait is short":            {conf: rest.Settings{"KillWait": "5 sec"}, seconds: 25},
		"KillWait is long":             {conf: rest.Settings{"KillWait": "60 sec"}, seconds: 65},
		"MessageTimeout is long":       {conf: rest.Settings{"MessageTimeout": "60 sec"}, seconds: 75},
		"Slurm's own delay is shorter": {conf: rest.Settings{"KillWait": "900 sec"}, seconds: 121},
	} {
		t.Run(name, func(t *testing.T) {
			d, _, j := running(t, func(j *slurmtest.Job) { j.Wrapped = !tt.unwrapped })
			d.Conf = tt.conf
			c, elsewhere := d.connect(), places{1: on(d.Nodes[1], 1)}
			if d.snapshot(c); tt.nodeDown {
				d.Nodes[0].State = rest.Words{"DOWN"}
			}
			j.End("PENDING")
			if d.follow(c, 2, elsewhere); tt.restart {
				c = d.connect()
			}
			if d.follow(c, tt.seconds-3, elsewhere); !j.Is("PENDING") {
				t.Errorf("%d s after its requeue it is %v", tt.seconds-1, j.JobState)
			}
			checkJobs(t, d.follow(c, 6, elsewhere), "running on "+d.Nodes[1].Name)
		})
	}
}

func TestAReleaseKeepsTheWaitAfterALostRun(t *testing.T) {
	d, c, j := running(t)
	j.End("PENDING")
	d.follow(c, 2, nil)
	if _, err := c.ReleaseAll(t.Context()); err != nil {
		t.Fatal(err)
	}
	if wait := j.EligibleTime.Int() - j.SubmitTime.Int(); wait != 35 || j.AdminComment != "" {
		t.Errorf("it may begin %d s after its requeue, and has the comment %q", wait, j.AdminComment)
	}
}
