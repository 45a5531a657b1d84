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

// resizing returns a double with two nodes of eight GPUs, for a policy that resizes.
func resizing(t *testing.T) *double {
	d := newDouble(t, &slurmtest.Node{Name: "v1", GPUType: "v100", GPUs: 8}, &slurmtest.Node{Name: "v2", GPUType: "v100", GPUs: 8})
	d.options.Resize = true
	return d
}

func withSizes(asked int) func(*slurmtest.Job) {
	return func(j *slurmtest.Job) {
		j.Sizes, j.TRESPerJob = []int{1, 2, 4, 8}, fmt.Sprint("gres/gpu:", asked)
		j.Extra, _ = jobrecord.Write("", jobrecord.Report{Phase: jobrecord.Submitted, Movable: true, Sizes: j.Sizes})
	}
}

// sizesOf gives each job's size and then those that it may have, or "-" if it is blocked.
func sizesOf(snapshot cluster.Snapshot) string {
	var jobs []string
	for _, j := range snapshot.Jobs {
		text := fmt.Sprint(j.Request.GPUs, ":")
		for _, size := range j.Sizes {
			text += fmt.Sprint(size.GPUs)
		}
		if j.State == cluster.Blocked {
			text = "-"
		}
		jobs = append(jobs, text)
	}
	return strings.Join(jobs, " ")
}

func TestJobsMayHaveOnlyTheSizesThatTheLimitsLeave(t *testing.T) {
	for name, c := range map[string]struct {
		shown string
		asked []int
		want  string
	}{
		"no limit":                    {asked: []int{1, 4}, want: "1:1248 4:1248"},
		"a limit for each job":        {shown: ofAlice + "MaxTRESPJ=gres/gpu=4", asked: []int{1, 1}, want: "1:124 1:124"},
		"a least size":                {shown: ofQOS + "MinTRESPJ=gres/gpu=2", asked: []int{4}, want: "4:248"},
		"room goes to the smallest":   {shown: ofAccount + "GrpTRES=gres/gpu=8(0)", asked: []int{1, 1, 1}, want: "1:124 1:12 1:12"},
		"too little for its own size": {shown: ofAccount + "GrpTRES=gres/gpu=6(0)", asked: []int{4, 4}, want: "4:124 2:12"},
		"a limit on jobs":             {shown: ofAccount + "GrpJobs=1(0)", asked: []int{1, 1}, want: "1:1248 -"},
		"a resize would lift it":      {shown: ofAccount + "GrpTRES=cpu=100(0)", asked: []int{2}, want: "2:2"},
	} {
		t.Run(name, func(t *testing.T) {
			d := resizing(t)
			d.limit("", c.shown)
			for _, asked := range c.asked {
				d.Submit(inLab, withSizes(asked))
			}
			if diff := cmp.Diff(c.want, sizesOf(d.snapshot(d.connect()))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestOtherPoliciesSeeNoSizes(t *testing.T) {
	d := resizing(t)
	c, j := d.connect(), d.Submit(withSizes(2))
	d.follow(c, 4, places{1: on(d.Nodes[0], 8)})
	c.SetResize(false)
	if got := sizesOf(d.snapshot(c)); got != "8:" {
		t.Errorf("while it runs: %s", got)
	}
	if got := sizesOf(d.follow(c, 8, nil)); got != "2:" || j.TRESPerJob != "gres/gpu:2" {
		t.Errorf("once it waits: %s, and it asks for %s", got, j.TRESPerJob)
	}
}

func TestAGrownJobLeavesRoomUnderALimitToOneThatWaits(t *testing.T) {
	d := resizing(t)
	d.limit("", ofAccount+"GrpTRES=gres/gpu=4(0)")
	c := d.connect()
	d.Submit(inLab, withSizes(1))
	if got := sizesOf(d.follow(c, 4, places{1: on(d.Nodes[0], 4)})); got != "4:124" {
		t.Fatalf("alone: %s", got)
	}
	d.Submit(inLab)
	if got := sizesOf(d.follow(c, 2, places{1: on(d.Nodes[0], 4)})); got != "4:1 -" {
		t.Errorf("beside a job that waits: %s", got)
	}
}

func TestAJobStaysAtTheOnlySizeThatItsCheckpointFits(t *testing.T) {
	d := resizing(t)
	c, j := d.connect(), d.Submit(withSizes(4))
	d.follow(c, 4, places{1: on(d.Nodes[0], 2)})
	j.Sizes = []int{2}
	c.SetResize(false)
	if got := sizesOf(d.follow(c, 8, nil)); got != "2:" {
		t.Fatalf("while it waits: %s", got)
	}
	checkJobs(t, d.follow(c, 4, places{1: on(d.Nodes[1], 2)}), "running on v2")
}

func TestShrinkingDoesNotMakeAJobTimeOut(t *testing.T) {
	d := resizing(t)
	c, j := d.connect(), d.Submit(withSizes(4), func(j *slurmtest.Job) { j.TimeLimit = rest.N(10) })
	seen := d.follow(c, 4, places{1: on(d.Nodes[0], 1)}).Jobs[0]
	if j.TimeLimit.Int() != 10 || seen.TimeLeft.Round(time.Minute) != 40*time.Minute {
		t.Fatalf("on a quarter of its GPUs it has a limit of %d minutes, and %v left", j.TimeLimit.Int(), seen.TimeLeft)
	}
	if seen = d.follow(c, 9*60, places{1: on(d.Nodes[0], 1)}).Jobs[0]; seen.State != cluster.Stopping {
		t.Fatalf("a minute before that limit it is %v", seen.State)
	}
	// Nine minutes have used two and a quarter, and growth gives it neither more time nor less.
	if d.follow(c, 8, places{1: on(d.Nodes[1], 8)}); j.TimeLimit.Int() != 8 || !j.Is("RUNNING") {
		t.Errorf("its next run is %v, with %d minutes", j.JobState, j.TimeLimit.Int())
	}
}

func TestAShrunkJobGetsAsLongToStartAsAnyOther(t *testing.T) {
	d := resizing(t)
	d.Limit = func(*slurmtest.Job, string) string { return "None" }
	c := d.connect()
	d.Submit(withSizes(4), func(j *slurmtest.Job) { j.TimeLimit = rest.N(10) })
	if checkJobs(t, d.follow(c, 40, places{1: on(d.Nodes[0], 1)}), "starting on v1"); c.Misses() != 0 {
		t.Errorf("%d misses", c.Misses())
	}
	if d.follow(c, 10, places{1: on(d.Nodes[0], 1)}); c.Misses() != 1 {
		t.Errorf("%d misses, once its time is up", c.Misses())
	}
}

func TestOnlyRestoreAllStopsAResizedJob(t *testing.T) {
	d := resizing(t)
	c, resized := d.connect(), d.Submit(withSizes(1), func(j *slurmtest.Job) { j.SaveSeconds = 40 })
	asAsked := d.Submit(withSizes(2))
	d.follow(c, 4, places{1: on(d.Nodes[0], 8), 2: on(d.Nodes[1], 2)})
	if released, err := d.connect().ReleaseAll(t.Context()); err != nil || len(released.Pinned) != 2 || resized.RestartCnt != 0 {
		t.Fatalf("ReleaseAll: %+v, %v", released, err)
	}
	if released, err := d.connect().RestoreAll(t.Context()); err != nil || len(released.Freed) != 1 || asAsked.RestartCnt != 0 {
		t.Fatalf("RestoreAll: %+v, %v", released, err)
	}
	d.CheckAsSubmitted(resized)
}
