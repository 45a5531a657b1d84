package slurm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// The beginnings of lines of `scontrol --oneliner show assoc_mgr`.
const (
	ofAccount = "\nClusterName=c Account=lab UserName= Partition= "
	ofAlice   = "\nClusterName=c Account=lab UserName=alice(1000) Partition= "
	ofQOS     = "\nQOS=normal(1) "
	eachUser  = " Account Limits=No Accounts User Limits= bob(1001)="
)

// limit gives the double's site some limits, and its partition the QOS "part".
func (d *double) limit(enforce, shown string) {
	d.Conf = rest.Settings{"AccountingStorageEnforce": "associations,limits" + enforce}
	d.Shown = map[string]string{"assoc_mgr": shown, "partition": "PartitionName=gpu QoS=part MaxTime=10:00:00"}
}

func inLab(j *slurmtest.Job) { j.Account, j.QOS, j.TimeLimit = "lab", "normal", rest.N(60) }

func TestOnlyAsManyJobsWaitAsTheLimitsWouldLetStart(t *testing.T) {
	const all = "any any any"
	qos := func(edit func(*rest.QOS)) []rest.QOS {
		q := rest.QOS{Name: "normal"}
		edit(&q)
		return []rest.QOS{q}
	}
	for name, c := range map[string]struct {
		shown, enforce string
		qos            []rest.QOS
		// want has, for each of three like jobs, its types, or "-" if it is blocked, or nothing if it is left to Slurm.
		want, reason string
	}{
		"no limit":                   {shown: ofAccount + "GrpJobs=N(9) GrpTRES=cpu=N(9),gres/gpu=N(9)", want: all},
		"jobs of others count":       {shown: ofAccount + "GrpJobs=4(2)", want: "any any -", reason: "the limit GrpJobs=4 of the account lab leaves no room"},
		"a user whom Slurm lacks":    {shown: ofQOS + eachUser + "{MaxJobsPU=1(1)}", want: "any - -", reason: "MaxJobsPerUser=1 of the QOS normal"},
		"a type that is barred":      {shown: ofAlice + "MaxTRESPJ=gres/gpu:v100=0", want: "k80 k80 k80"},
		"room for one on a type":     {shown: ofAccount + "GrpTRES=gres/gpu:v100=1(0)", want: "any k80 k80"},
		"a limit on nodes":           {shown: ofAccount + "GrpTRES=node=2(0)", want: "any any -", reason: "GrpTRES=node=2"},
		"too few GPUs":               {shown: ofQOS + "MinTRESPJ=gres/gpu=2", want: "- - -", reason: "MinTRESPerJob=gres/gpu=2"},
		"a QOS hides an association": {shown: ofAccount + "GrpJobs=1(0)" + ofQOS + "GrpJobs=2(0)", want: "any any -", reason: "GrpJobs=2"},
		"and its MaxJobs":            {shown: ofAlice + "MaxJobs=1(0)" + ofQOS + eachUser + "{MaxJobsPU=3(0)}", want: all},
		"the partition's QOS wins":   {shown: ofQOS + "GrpJobs=1(0)\nQOS=part(2) GrpJobs=2(0)", want: "any any -", reason: "of the QOS part"},
		"unless the job's overrides": {
			shown: ofQOS + "GrpJobs=3(0)\nQOS=part(2) GrpJobs=1(0)", want: all,
			qos: qos(func(q *rest.QOS) { q.Flags = rest.Words{"OVERRIDE_PARTITION_QOS"} }),
		},
		"a limit factor": {
			shown: ofAccount + "GrpTRES=gres/gpu=1(0)", want: "any any -", reason: "GrpTRES=gres/gpu=1",
			qos: qos(func(q *rest.QOS) { q.Limits.Factor = rest.Factor{Set: true, Number: 2.5} }),
		},
		"minutes still to run":    {shown: ofAccount + "GrpTRESRunMins=gres/gpu=150(30)", want: "any any -", reason: "GrpTRESRunMins"},
		"a budget with some left": {shown: ofAccount + "GrpTRESMins=gres/gpu=100(99)", want: all},
		"a budget that must last": {shown: ofAccount + "GrpTRESMins=gres/gpu=100(30)", enforce: ",safe", want: "any - -", reason: "GrpTRESMins"},
		"a budget that is spent":  {shown: ofQOS + "GrpWall=10(10.50)", want: "- - -", reason: "GrpWall=10"},
		"a QOS that is free": {
			shown: ofAccount + "GrpTRESMins=gres/gpu=100(100)", want: all,
			qos: qos(func(q *rest.QOS) { q.UsageFactor = rest.Factor{Set: true} }),
		},
		"an administrator may have lifted it": {shown: ofAlice + "MaxWallPJ=59", reason: "it is not within the limit MaxWall=59 of alice in the account lab"},
		"only a pin would name a type":        {shown: ofAlice + "MaxTRESPJ=gres/gpu:v100=0,gres/gpu:k80=0", reason: "only to a job that names the type"},
		"a comment is no limit":               {shown: ofAlice + "Comment=was MaxJobs=0(0)", want: all},
	} {
		t.Run(name, func(t *testing.T) {
			d := wide(t)
			d.limit(c.enforce, c.shown)
			d.QOS = c.qos
			for range 3 {
				d.Submit(inLab)
			}
			slurm := d.connect()
			var got, reasons []string
			for _, j := range d.snapshot(slurm).Jobs {
				switch {
				case j.State == cluster.Blocked:
					got, reasons = append(got, "-"), append(reasons, j.Reason)
				case len(j.Request.Types) == 0:
					got = append(got, "any")
				default:
					got = append(got, strings.Join(j.Request.Types, ","))
				}
			}
			for _, j := range slurm.LeftAlone() {
				reasons = append(reasons, j.Reason)
			}
			if diff := cmp.Diff(c.want, strings.Join(got, " ")); diff != "" || (c.reason == "") != (len(reasons) == 0) {
				t.Errorf("(-want +got):\n%s\nreasons: %q", diff, reasons)
			}
			for _, reason := range reasons {
				if !strings.Contains(reason, c.reason) {
					t.Errorf("the reason %q lacks %q", reason, c.reason)
				}
			}
		})
	}
}

func TestAnExclusiveJobCountsWithAllTheGPUsOfItsNode(t *testing.T) {
	d := newDouble(t)
	d.limit("", ofAccount+"GrpTRES=gres/gpu=1(0)")
	d.Submit(inLab, func(j *slurmtest.Job) { j.Shared = rest.Words{"none"} })
	d.Submit(inLab)
	checkJobs(t, d.snapshot(d.connect()), "blocked: the limit GrpTRES=gres/gpu=1 of the account lab leaves no room", "waiting")
}

func TestUnderALimitAJobThatCanStartAtOnceGoesFirst(t *testing.T) {
	d := wide(t)
	d.limit("", ofAlice+"MaxJobs=1(0)")
	d.Nodes[0].State = rest.Words{"DRAIN"}
	d.Submit(inLab, func(j *slurmtest.Job) { j.TRESPerJob = "gres/gpu:k80:1" })
	d.Submit(inLab)
	checkJobs(t, d.snapshot(d.connect()), "blocked: the limit MaxJobs=1 of alice in the account lab leaves no room", "waiting")
}

func TestAJobThatDoesNotStartLeavesItsRoomToTheNext(t *testing.T) {
	const blocked = "blocked: the limit MaxJobs=1 of alice in the account lab leaves no room"
	d := wide(t)
	d.limit("", ofAlice+"MaxJobs=1(0)")
	d.Submit(inLab)
	d.Submit(inLab)
	slurm := d.connect()
	checkJobs(t, d.follow(slurm, 15, nil), "waiting", blocked)
	checkJobs(t, d.follow(slurm, 15, nil), blocked, "waiting")
	checkJobs(t, d.follow(slurm, 20, nil), "waiting", blocked)
}

func TestIdleNodesOfDifferentTypesAreNoReasonToGoFirst(t *testing.T) {
	d := wide(t)
	d.limit("", ofAlice+"MaxJobs=1(0)")
	d.Nodes[1].State = rest.Words{"DRAIN"}
	d.Submit(inLab, func(j *slurmtest.Job) {
		j.Report(jobrecord.Saved) // a fixed job would be left to Slurm
		j.RestartCnt, j.TRESPerJob, j.TRESPerNode, j.TRESReqStr = 1, "", "gres/gpu:1", "cpu=2,node=2"
	})
	d.Submit(inLab)
	checkJobs(t, d.snapshot(d.connect()), "blocked: the limit MaxJobs=1 of alice in the account lab leaves no room", "waiting")
}

func TestAJobThatCouldNotStartAgainIsNotStopped(t *testing.T) {
	d := wide(t)
	d.limit("", ofAlice+"MaxWallPJ=60")
	slurm := d.connect()
	d.Submit(inLab, func(j *slurmtest.Job) { j.Wrapped = true })
	here := places{1: on(d.Nodes[0], 1)}
	if job := d.follow(slurm, 8, here).Jobs[0]; !job.Movable {
		t.Fatalf("within its limits, the job is fixed: %s", job.Reason)
	}
	d.limit("", ofAlice+"MaxWallPJ=30")
	if job := d.follow(slurm, 11, here).Jobs[0]; job.Movable || !strings.Contains(job.Reason, "could not start again: the limit MaxWall=30") {
		t.Errorf("over its limit, the job is movable: %t, %q", job.Movable, job.Reason)
	}
}

func TestAJobThatSlurmRefusedGetsOnlyIdleGPUs(t *testing.T) {
	d := wide(t)
	d.Limit = func(j *slurmtest.Job, _ string) string { return map[int64]string{2: "ReqNodeNotAvail"}[j.JobID] }
	slurm := d.connect()
	d.Submit(func(j *slurmtest.Job) { j.TRESPerJob = "gres/gpu:4" })
	d.Submit()
	full := places{1: on(d.Nodes[0], 4)}
	d.follow(slurm, 6, places{1: full[1], 2: on(d.Nodes[1], 1)})
	// By now it may try the node again that was refused.
	if got := d.follow(slurm, 20, full).Jobs[1].Request.Nodes; !cmp.Equal(got, map[string]bool{"v1": true, "v2": true}) {
		t.Errorf("after a refusal it may use %v", got)
	}
	if got := d.follow(slurm, 100, full).Jobs[1].Request.Nodes; got != nil {
		t.Errorf("ten rounds later it may use only %v", got)
	}
}

func TestARefusalHasTheReservationsReadAgain(t *testing.T) {
	d := wide(t)
	d.options.Round = time.Minute
	slurm := d.connect()
	d.Submit()
	d.follow(slurm, 1, nil)
	d.Reservations = []rest.Reservation{{Name: "course", NodeList: "v1,v2", StartTime: rest.N(d.Clock.Unix()), EndTime: rest.N(d.Clock.Unix() + 3600)}}
	d.Limit = func(*slurmtest.Job, string) string { return "ReqNodeNotAvail" }
	if got := d.follow(slurm, 10, places{1: on(d.Nodes[1], 1)}).Jobs[0].Request.Nodes; !cmp.Equal(got, map[string]bool{"k1": true}) {
		t.Errorf("after a refusal it may use %v", got)
	}
}

func TestAJobThatOnlyMixedTypesCanHoldNowIsLeftToSlurm(t *testing.T) {
	for name, c := range map[string]struct {
		reserved string
		drained  []int
		left     bool
	}{
		"all nodes are open":     {},
		"a V100 node is drained": {drained: []int{1}, left: true},
		"or reserved":            {reserved: "v2", left: true},
		"no mix would do either": {drained: []int{0, 1}},
	} {
		d := wide(t)
		for _, i := range c.drained {
			d.Nodes[i].State = rest.Words{"DRAIN"}
		}
		if c.reserved != "" {
			d.Reservations = []rest.Reservation{{Name: "course", NodeList: c.reserved, StartTime: rest.N(d.Clock.Unix())}}
		}
		d.Submit(func(j *slurmtest.Job) { j.TRESPerJob, j.TRESPerNode, j.TRESReqStr = "", "gres/gpu:1", "cpu=2,node=2" })
		slurm := d.connect()
		if jobs := d.snapshot(slurm).Jobs; (len(slurm.LeftAlone()) == 1) != c.left || (len(jobs) == 0) != c.left {
			t.Errorf("%s: left to Slurm: %v", name, slurm.LeftAlone())
		}
	}
}

func BenchmarkTickUnderLimits(b *testing.B) {
	d := newDouble(b)
	d.limit("", ofAccount+"GrpTRES=gres/gpu=500(0),gres/gpu:v100=200(0)"+ofQOS+"MaxWallPJ=600"+eachUser+"{MaxJobsPU=4(0)}")
	c := d.connect()
	c.SetRound(6 * time.Minute)
	for i := range 10_000 {
		d.Submit(inLab, func(j *slurmtest.Job) { j.UserName, j.TimeLimit = fmt.Sprint("user", i%200), rest.N(int64(60+i%7)) })
	}
	plan := planOf(d.follow(c, 2, nil), nil)
	b.ReportAllocs()
	for b.Loop() {
		d.snapshot(c)
		if _, err := c.Enact(b.Context(), plan); err != nil {
			b.Fatal(err)
		}
	}
}
