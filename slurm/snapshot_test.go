package slurm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

type gpus = map[string]int

// wide is a cluster of three nodes of four GPUs.
func wide(t *testing.T) *double {
	return newDouble(t, &slurmtest.Node{Name: "k1", GPUType: "k80", GPUs: 4}, &slurmtest.Node{Name: "v1", GPUType: "v100", GPUs: 4}, &slurmtest.Node{Name: "v2", GPUType: "v100", GPUs: 4})
}

// equipped gives each node two sockets and a disk.
type equipped struct{ slurmtest.Client }

func (e equipped) Nodes(ctx context.Context) ([]rest.Node, error) {
	nodes, err := e.Client.Nodes(ctx)
	for i := range nodes {
		nodes[i].Sockets, nodes[i].GRES = 2, nodes[i].GRES+",nvme:8G"
	}
	return nodes, err
}

func reporting(report jobrecord.Report) func(*slurmtest.Job) {
	return func(j *slurmtest.Job) {
		report.Phase = jobrecord.Submitted
		j.Extra, _ = jobrecord.Write("", report)
	}
}

func TestRequest(t *testing.T) {
	type request = cluster.Request
	for name, c := range map[string]struct {
		edit func(*slurmtest.Job)
		want request
		// pin is the update's GPU fields on the v100 nodes.
		pin string
	}{
		"--gpus": {func(j *slurmtest.Job) { j.TRESPerJob = "gres/gpu:4" }, request{GPUs: 4, CPUsPerNode: 1}, "gres/gpu:v100:4|||"},
		"--gres with -N": {func(j *slurmtest.Job) {
			j.TRESPerJob, j.TRESPerNode, j.TRESReqStr = "", "gres/gpu:2,gres/nvme:1G", "cpu=6,node=2"
		},
			request{GPUs: 4, MinNodes: 2, MaxNodes: 2, CPUsPerNode: 3}, "|gres/nvme:1G,gres/gpu:v100:2||"},
		"--gpus-per-task": {func(j *slurmtest.Job) {
			j.TRESPerJob, j.TRESPerTask, j.Tasks, j.CPUs, j.MemoryPerCPU = "", "cpu=2,gres/gpu=2", rest.N(3), rest.N(6), rest.N(100)
		}, request{GPUs: 6, MinNodes: 2, MaxNodes: 2, CPUsPerGPU: 1, MemoryMBPerGPU: 100}, "|||cpu=2,gres/gpu:v100:2"},
		"--gpus-per-socket": {func(j *slurmtest.Job) { j.TRESPerJob, j.TRESPerSocket, j.SocketsPerNode = "", "gres/gpu:2", rest.N(2) },
			request{GPUs: 4, CPUsPerNode: 1}, "||gres/gpu:v100:2|"},
		"CPUs and memory by the GPU": {func(j *slurmtest.Job) {
			j.CPUsPerTRES, j.MemoryPerTRES, j.MemoryPerNode = "gres/gpu:3", "gres/gpu:1024", rest.N(1024)
		},
			request{GPUs: 1, CPUsPerGPU: 3, MemoryMBPerGPU: 1024}, "gres/gpu:v100:1|||"},
		"more GPUs than a node has": {func(j *slurmtest.Job) { j.TRESPerJob, j.MaxNodes = "gres/gpu:8", rest.N(1) },
			request{GPUs: 8, MinNodes: 2, MaxNodes: 2, CPUsPerNode: 1}, "gres/gpu:v100:8|gres/gpu:v100:4||"},
		"leave to spread": {func(j *slurmtest.Job) { j.TRESPerJob = "gres/gpu:4"; reporting(jobrecord.Report{Spread: true})(j) },
			request{GPUs: 4, MaxNodes: 2, CPUsPerNode: 1}, "gres/gpu:v100:4|gres/gpu:v100:2||"},
		"a type and a node list": {func(j *slurmtest.Job) {
			j.TRESPerJob, j.RequiredNodes, j.ExcludedNodes = "gres/gpu:v100:1", "v1", "v[2-9]"
		},
			request{GPUs: 1, CPUsPerNode: 1, Types: []string{"v100"}, Required: []string{"v1"}, Nodes: map[string]bool{"k1": true, "v1": true}}, "gres/gpu:v100:1|||"},
		"a barred type":     {reporting(jobrecord.Report{Barred: []string{"k80"}}), request{GPUs: 1, CPUsPerNode: 1, Types: []string{"v100"}}, "gres/gpu:v100:1|||"},
		"every type barred": {reporting(jobrecord.Report{Barred: []string{"k80", "v100"}}), request{GPUs: 1, CPUsPerNode: 1}, "gres/gpu:v100:1|||"},
		"--same-type":       {reporting(jobrecord.Report{SameType: true, GPUType: "v100"}), request{GPUs: 1, CPUsPerNode: 1, Types: []string{"v100"}}, "gres/gpu:v100:1|||"},
		"srun --exclusive": {func(j *slurmtest.Job) { j.BatchFlag, j.Shared = false, rest.Words{"none"} },
			request{GPUs: 1, CPUsPerNode: 1, Exclusive: true, Interactive: true}, "gres/gpu:v100:1|||"},
	} {
		t.Run(name, func(t *testing.T) {
			d := wide(t)
			d.Submit(c.edit)
			slurm := newCluster(d.options, equipped{d.Client()}, nil, d)
			c.want.MinNodes, c.want.MaxNodes = max(c.want.MinNodes, 1), max(c.want.MaxNodes, 1)
			if diff := cmp.Diff(c.want, d.snapshot(slurm).Jobs[0].Request, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			each := c.want.GPUs / c.want.MaxNodes
			p := cluster.Placement{GPUType: "v100", Slots: []cluster.Slot{{Node: "v1", GPUs: each}, {Node: "v2", GPUs: each}}[:c.want.MaxNodes]}
			j := slurm.jobs.Job(1).Record
			pin := j.PinTo(p, slurm.writes.Site.Node("v1").Target("v100"))
			if got := strings.Join([]string{pin.PerJob, pin.PerNode, pin.PerSocket, pin.PerTask}, "|"); got != c.pin {
				t.Errorf("pinned as %q, want %q", got, c.pin)
			}
			if diff := cmp.Diff(j.Asked, record.WithoutPin(pin, jobrecord.Lease{Asked: &j.Asked, Pinned: &pin})); diff != "" {
				t.Errorf("the request is not found again under its pin:\n%s", diff)
			}
		})
	}
}

func TestLeftToSlurm(t *testing.T) {
	for reason, edit := range map[string]func(*slurmtest.Job){
		"heterogeneous":     func(j *slurmtest.Job) { j.HetJobID = rest.N(1) },
		"several GPU types": func(j *slurmtest.Job) { j.TRESPerJob = "gres/gpu:k80:1,gres/gpu:v100:1" },
		"do not fit":        func(j *slurmtest.Job) { j.TRESPerJob = "gres/gpu:11" },
		"node by node":      func(j *slurmtest.Job) { j.Features = "[a*1&b*1]" },
		"other options":     func(j *slurmtest.Job) { j.TRESPerJob, j.TRESReqStr = "", "cpu=4,gres/gpu=2" },
		"another array":     func(j *slurmtest.Job) { j.Dependency = "aftercorr:7_*(unfulfilled)" },
	} {
		t.Run(reason, func(t *testing.T) {
			d := wide(t)
			d.Submit(edit, func(j *slurmtest.Job) { j.EligibleTime = rest.N(1_900_000_000) })
			c := d.connect()
			checkJobs(t, d.follow(c, 2, nil))
			if got := c.LeftAlone(); len(got) != 1 || !strings.Contains(got[0].Reason, reason) {
				t.Errorf("%+v", got)
			}
			d.checkWrites()
		})
	}
}

func TestCompletingJobStillHoldsItsGPUs(t *testing.T) {
	d, c, j := running(t)
	j.End("PENDING")
	checkJobs(t, d.snapshot(c), "stopping on k1")
}

func TestJobOnADrainedNodeStays(t *testing.T) {
	d, c, _ := running(t)
	d.Nodes[0].State = rest.Words{"MIXED", "DRAIN"}
	d.Submit(func(j *slurmtest.Job) { j.RequiredNodes = "k1" })
	checkJobs(t, d.follow(c, 5, places{1: on(d.Nodes[0], 1), 2: on(d.Nodes[0], 1)}), "running on k1", "waiting")
}

func TestReservations(t *testing.T) {
	d := wide(t)
	at := func(name, nodes string, start time.Duration) rest.Reservation {
		return rest.Reservation{Name: name, NodeList: nodes, StartTime: rest.N(d.Clock.Add(start).Unix()), EndTime: rest.N(d.Clock.Add(24 * time.Hour).Unix())}
	}
	d.Reservations = []rest.Reservation{at("later", "v1", time.Hour), at("now", "v2", -time.Hour)}
	d.Submit(func(j *slurmtest.Job) { j.TimeLimit = rest.N(30) })
	d.Submit(func(j *slurmtest.Job) { j.TimeLimit = rest.N(90) })
	d.Submit(func(j *slurmtest.Job) { j.ResvName = "later" })
	d.Submit(func(j *slurmtest.Job) { j.RequiredNodes = "v2" })
	if got := d.snapshot(d.connect()).Nodes[2].Closed; got != "reserved: now" {
		t.Errorf("a node reserved for no job is closed as %q", got)
	}
	d.Submit(func(j *slurmtest.Job) { j.ResvName = "now" })
	snapshot := d.snapshot(d.connect())
	var got []string
	for _, j := range snapshot.Jobs {
		got = append(got, fmt.Sprint(j.State, slices.Sorted(maps.Keys(j.Request.Nodes))))
	}
	if diff := cmp.Diff([]string{"waiting [k1 v1]", "waiting [k1]", "blocked [v1]", "blocked [k1]", "waiting [v2]"}, got); diff != "" || snapshot.Nodes[2].Closed != "" {
		t.Errorf("v2 is closed as %q (-want +got):\n%s", snapshot.Nodes[2].Closed, diff)
	}
}

func labShares() []rest.Share {
	var shares []rest.Share
	for _, line := range []string{
		"ASSOCIATION root - 0", "ASSOCIATION prod root 40", "USER alice prod 0", "ASSOCIATION research root 60",
		"ASSOCIATION nlp research 2147483647", "USER bob nlp 2147483647", "USER carol nlp 4", "USER carol nlp 9",
		"ASSOCIATION vision research 2", "USER alice vision 3",
	} {
		var kind string
		var s rest.Share
		_, _ = fmt.Sscan(line, &kind, &s.Name, &s.Parent, &s.Shares.Number)
		s.Type, s.Shares.Set, s.Parent = rest.Words{kind}, s.Name != "root", strings.Trim(s.Parent, "-")
		shares = append(shares, s)
	}
	return shares
}

func TestFairShareTree(t *testing.T) {
	d := newDouble(t)
	c := d.connect()
	d.Shares = labShares()
	d.Submit(func(j *slurmtest.Job) { j.UserName = "newcomer" })
	if diff := cmp.Diff([]cluster.Account{
		{Name: "nlp/bob", Parent: "research", Shares: 3}, {Name: "nlp/carol", Parent: "research", Shares: 4},
		{Name: "prod", Parent: "root", Shares: 40}, {Name: "prod/alice", Parent: "prod", Shares: 0.001},
		{Name: "research", Parent: "root", Shares: 60}, {Name: "root", Shares: 1},
		{Name: "vision", Parent: "research", Shares: 2}, {Name: "vision/alice", Parent: "vision", Shares: 3},
		{Name: "vision/newcomer", Parent: "root", Shares: 1},
	}, d.snapshot(c).Accounts); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	d.Shares[1].Shares = rest.N(7)
	if got := d.follow(c, 10, nil).Accounts[2]; got.Shares != 7 {
		t.Errorf("a round after a change: %+v", got)
	}
}

func TestPilotCoversTheAccountsBelow(t *testing.T) {
	d := newDouble(t)
	d.Shares, d.options.PilotAccounts, d.options.PilotUsers = labShares(), []string{"research"}, []string{"dave"}
	c := d.connect()
	for _, owner := range [][2]string{{"alice", "prod"}, {"bob", "nlp"}, {"dave", "prod"}} {
		d.Submit(func(j *slurmtest.Job) { j.UserName, j.Account = owner[0], owner[1] })
	}
	if jobs := d.snapshot(c).Jobs; len(jobs) != 2 || jobs[0].Account != "nlp/bob" || jobs[1].Account != "prod/dave" {
		t.Errorf("%+v", jobs)
	}
}

// FuzzJob checks that no text in a job, most of which its owner writes, can stop the controller.
func FuzzJob(f *testing.F) {
	f.Add("gres/gpu:2", "cpu=2,gres/gpu=1", "v[1-2]", "a|b", `gavel:v1:{"phase":"submitted","spread":true}`, int64(2))
	f.Add("gres/gpu:v100:1", "", "", "", "", int64(0))
	f.Fuzz(func(t *testing.T, perJob, perTask, nodes, features, extra string, count int64) {
		d := wide(t)
		d.Submit(func(j *slurmtest.Job) {
			j.TRESPerJob, j.TRESPerTask, j.RequiredNodes, j.Features, j.Extra = perJob, perTask, nodes, features, extra
			j.Tasks, j.CPUs, j.MaxNodes = rest.N(int64(uint32(count))), rest.N(int64(uint16(count))), rest.N(count>>32)
		})
		for _, j := range d.snapshot(d.connect()).Jobs {
			if r := j.Request; r.GPUs < 1 || r.GPUs > 8 || r.GPUs%r.MinNodes != 0 || r.MaxNodes < r.MinNodes {
				t.Errorf("the cluster could never meet %+v", r)
			}
		}
	})
}

func BenchmarkTick(b *testing.B) {
	for _, queued := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(queued), func(b *testing.B) {
			d := newDouble(b)
			c := d.connect()
			c.SetRound(6 * time.Minute)
			for range queued {
				d.Submit()
			}
			plan := planOf(d.follow(c, 2, nil), nil)
			b.ReportAllocs()
			for b.Loop() {
				d.snapshot(c)
				if _, err := c.Enact(b.Context(), plan); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
