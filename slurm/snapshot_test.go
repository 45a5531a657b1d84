package slurm

import (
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
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

type gpus = map[string]int

func TestNodeOffer(t *testing.T) {
	for name, c := range map[string]struct {
		has, used, state string
		want             cluster.Node
	}{
		"GPUs that accounting does not track": {"gpu:h100:8", "gpu:h100:5(IDX:0-4)", "MIXED", cluster.Node{GPUs: gpus{"h100": 3}, OutsideGPUs: gpus{"h100": 5}, Foreign: true}},
		"a GPU that carries a shard": {"gpu:a40:2,shard:a40:8", "gpu:a40:0(IDX:N/A),shard:a40:1(1/4,0/4)", "MIXED",
			cluster.Node{GPUs: gpus{"a40": 1}, OutsideGPUs: gpus{"a40": 1}, Shards: gpus{"a40": 4}, Foreign: true}},
		"shards without a type": {"gpu:a40:2,shard:8", "gpu:a40:1(IDX:0),shard:0(-/4,0/4)", "MIXED",
			cluster.Node{GPUs: gpus{"a40": 1}, OutsideGPUs: gpus{"a40": 1}, Shards: gpus{"a40": 4}, Foreign: true}},
		"MIG beside whole GPUs":  {"gpu:ampere:6(S:0-1),gpu:1g.10gb:28(S:0-1)", "gpu:0", "IDLE", cluster.Node{GPUs: gpus{"ampere": 6, "1g.10gb": 28}}},
		"GPUs without a type":    {"gpu:4", "gpu:(null):1(IDX:0)", "MIXED", cluster.Node{GPUs: gpus{"gpu": 3}, OutsideGPUs: gpus{"gpu": 1}, Foreign: true}},
		"use without a type":     {"gpu:a:1,gpu:b:2", "gpu:2", "MIXED", cluster.Node{GPUs: gpus{"a": 0, "b": 1}, OutsideGPUs: gpus{"a": 1, "b": 1}, Foreign: true}},
		"drained":                {"gpu:a:1", "", "IDLE DRAIN", cluster.Node{GPUs: gpus{"a": 1}, Closed: "drain"}},
		"draining":               {"gpu:a:1", "", "MIXED DRAIN", cluster.Node{GPUs: gpus{"a": 1}, Closed: "drain"}},
		"silent":                 {"gpu:a:1", "", "IDLE NOT_RESPONDING", cluster.Node{GPUs: gpus{"a": 1}, Closed: "not_responding"}},
		"down, in an old case":   {"gpu:a:1", "", "down", cluster.Node{GPUs: gpus{"a": 1}, Closed: "down"}},
		"asleep to save power":   {"gpu:a:1", "", "IDLE CLOUD POWERED_DOWN", cluster.Node{GPUs: gpus{"a": 1}}},
		"planned, in its epilog": {"gpu:a:1", "", "IDLE PLANNED COMPLETING", cluster.Node{GPUs: gpus{"a": 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			n, err := decodeNode(rest.Node{GRES: c.has, GRESUsed: c.used, State: strings.Fields(c.state)})
			if err != nil {
				t.Fatal(err)
			}
			var s site
			s.setNodes([]*node{n})
			if diff := cmp.Diff(c.want, newLedger(&s, nil).offers(nil)[0]); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// wide is a cluster of three nodes of four GPUs.
func wide(t *testing.T) *double {
	return newDouble(t, &fakeNode{name: "k1", gpuType: "k80", gpus: 4}, &fakeNode{name: "v1", gpuType: "v100", gpus: 4}, &fakeNode{name: "v2", gpuType: "v100", gpus: 4})
}

func reporting(report jobrecord.Report) func(*fakeJob) {
	return func(j *fakeJob) {
		report.Phase = jobrecord.Submitted
		j.Extra, _ = jobrecord.Write("", report)
	}
}

func TestRequest(t *testing.T) {
	type request = cluster.Request
	for name, c := range map[string]struct {
		edit func(*fakeJob)
		want request
		// pin is the update's GPU fields on the v100 nodes.
		pin string
	}{
		"--gpus": {func(j *fakeJob) { j.TRESPerJob = "gres/gpu:4" }, request{GPUs: 4, CPUsPerNode: 1}, "gres/gpu:v100:4|||"},
		"--gres with -N": {func(j *fakeJob) {
			j.TRESPerJob, j.TRESPerNode, j.TRESReqStr = "", "gres/gpu:2,gres/nvme:1G", "cpu=6,node=2"
		},
			request{GPUs: 4, MinNodes: 2, MaxNodes: 2, CPUsPerNode: 3}, "|gres/nvme:1G,gres/gpu:v100:2||"},
		"--gpus-per-task": {func(j *fakeJob) {
			j.TRESPerJob, j.TRESPerTask, j.Tasks, j.CPUs, j.MemoryPerCPU = "", "cpu=2,gres/gpu=2", rest.N(3), rest.N(6), rest.N(100)
		}, request{GPUs: 6, MinNodes: 2, MaxNodes: 2, CPUsPerGPU: 1, MemoryMBPerGPU: 100}, "|||cpu=2,gres/gpu:v100:2"},
		"--gpus-per-socket": {func(j *fakeJob) { j.TRESPerJob, j.TRESPerSocket, j.SocketsPerNode = "", "gres/gpu:2", rest.N(2) },
			request{GPUs: 4, CPUsPerNode: 1}, "||gres/gpu:v100:2|"},
		"CPUs and memory by the GPU": {func(j *fakeJob) {
			j.CPUsPerTRES, j.MemoryPerTRES, j.MemoryPerNode = "gres/gpu:3", "gres/gpu:1024", rest.N(1024)
		},
			request{GPUs: 1, CPUsPerGPU: 3, MemoryMBPerGPU: 1024}, "gres/gpu:v100:1|||"},
		"more GPUs than a node has": {func(j *fakeJob) { j.TRESPerJob, j.MaxNodes = "gres/gpu:8", rest.N(1) },
			request{GPUs: 8, MinNodes: 2, MaxNodes: 2, CPUsPerNode: 1}, "gres/gpu:v100:8|gres/gpu:v100:4||"},
		"leave to spread": {func(j *fakeJob) { j.TRESPerJob = "gres/gpu:4"; reporting(jobrecord.Report{Spread: true})(j) },
			request{GPUs: 4, MaxNodes: 2, CPUsPerNode: 1}, "gres/gpu:v100:4|gres/gpu:v100:2||"},
		"a type and a node list": {func(j *fakeJob) { j.TRESPerJob, j.RequiredNodes, j.ExcludedNodes = "gres/gpu:v100:1", "v1", "v[2-9]" },
			request{GPUs: 1, CPUsPerNode: 1, Types: []string{"v100"}, Required: []string{"v1"}, Nodes: setOf([]string{"k1", "v1"})}, "gres/gpu:v100:1|||"},
		"a barred type":     {reporting(jobrecord.Report{Barred: []string{"k80"}}), request{GPUs: 1, CPUsPerNode: 1, Types: []string{"v100"}}, "gres/gpu:v100:1|||"},
		"every type barred": {reporting(jobrecord.Report{Barred: []string{"k80", "v100"}}), request{GPUs: 1, CPUsPerNode: 1}, "gres/gpu:v100:1|||"},
		"--same-type":       {reporting(jobrecord.Report{SameType: true, GPUType: "v100"}), request{GPUs: 1, CPUsPerNode: 1, Types: []string{"v100"}}, "gres/gpu:v100:1|||"},
		"srun --exclusive": {func(j *fakeJob) { j.BatchFlag, j.Shared = false, rest.Words{"none"} },
			request{GPUs: 1, CPUsPerNode: 1, Exclusive: true, Interactive: true}, "gres/gpu:v100:1|||"},
	} {
		t.Run(name, func(t *testing.T) {
			d := wide(t)
			d.submit(c.edit)
			slurm := d.connect()
			slurm.config = nil
			c.want.MinNodes, c.want.MaxNodes = max(c.want.MinNodes, 1), max(c.want.MaxNodes, 1)
			if diff := cmp.Diff(c.want, d.snapshot(slurm).Jobs[0].Request, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			each := c.want.GPUs / c.want.MaxNodes
			p := cluster.Placement{GPUType: "v100", Slots: []cluster.Slot{{Node: "v1", GPUs: each}, {Node: "v2", GPUs: each}}[:c.want.MaxNodes]}
			j := slurm.queue.jobs[1]
			pin := j.pinTo(p, slurm.site.byName["v1"])
			if got := strings.Join([]string{pin.PerJob, pin.PerNode, pin.PerSocket, pin.PerTask}, "|"); got != c.pin {
				t.Errorf("pinned as %q, want %q", got, c.pin)
			}
			if diff := cmp.Diff(j.asked, owned(pin, jobrecord.Lease{Asked: &j.asked, Pinned: &pin})); diff != "" {
				t.Errorf("the request is not found again under its pin:\n%s", diff)
			}
		})
	}
}

func TestDefaultsByTheGPU(t *testing.T) {
	settings := config{"SelectTypeParameters": "CR_CORE_MEMORY", "JobDefaults": "DefCpuPerGPU=3"}
	asked := jobrecord.Request{PerJob: "gres/gpu:2", CPUs: 1}
	d, _ := decodeDemand(&rest.Job{}, asked, settings, "DefMemPerGPU=500")
	if diff := cmp.Diff(cluster.Request{GPUs: 2, MinNodes: 1, MaxNodes: 1, CPUsPerGPU: 3, CPUsPerNode: 2, MemoryMBPerGPU: 500}, d.request(1, 4)); diff != "" {
		t.Errorf("on cores of four threads (-want +got):\n%s", diff)
	}
	if d, _ := decodeDemand(&rest.Job{}, asked, settings, ""); !d.exclusive {
		t.Error("a job that gets all of a node's memory is to share the node")
	}
}

func TestLeftToSlurm(t *testing.T) {
	for reason, edit := range map[string]func(*fakeJob){
		"heterogeneous":     func(j *fakeJob) { j.HetJobID = rest.N(1) },
		"does not manage":   func(j *fakeJob) { j.Partition = "gpu,other" },
		"several GPU types": func(j *fakeJob) { j.TRESPerJob = "gres/gpu:k80:1,gres/gpu:v100:1" },
		"do not fit":        func(j *fakeJob) { j.TRESPerJob = "gres/gpu:11" },
		"node by node":      func(j *fakeJob) { j.Features = "[a*1&b*1]" },
		"other options":     func(j *fakeJob) { j.TRESPerJob, j.TRESReqStr = "", "cpu=4,gres/gpu=2" },
		"another array":     func(j *fakeJob) { j.Dependency = "aftercorr:7_*(unfulfilled)" },
	} {
		t.Run(reason, func(t *testing.T) {
			d := wide(t)
			d.submit(edit, func(j *fakeJob) { j.EligibleTime = rest.N(1_900_000_000) })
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
	j.end("PENDING")
	checkJobs(t, d.snapshot(c), "stopping on k1")
}

func TestJobOnADrainedNodeStays(t *testing.T) {
	d, c, _ := running(t)
	d.nodes[0].state = rest.Words{"MIXED", "DRAIN"}
	d.submit(func(j *fakeJob) { j.RequiredNodes = "k1" })
	checkJobs(t, d.follow(c, 5, places{1: on(d.nodes[0], 1), 2: on(d.nodes[0], 1)}), "running on k1", "waiting")
}

func TestReservations(t *testing.T) {
	d := wide(t)
	at := func(name, nodes string, start time.Duration) rest.Reservation {
		return rest.Reservation{Name: name, NodeList: nodes, StartTime: rest.N(d.clock.Add(start).Unix()), EndTime: rest.N(d.clock.Add(24 * time.Hour).Unix())}
	}
	d.reservations = []rest.Reservation{at("later", "v1", time.Hour), at("now", "v2", -time.Hour)}
	d.submit(func(j *fakeJob) { j.TimeLimit = rest.N(30) })
	d.submit(func(j *fakeJob) { j.TimeLimit = rest.N(90) })
	d.submit(func(j *fakeJob) { j.ResvName = "later" })
	d.submit(func(j *fakeJob) { j.RequiredNodes = "v2" })
	if got := d.snapshot(d.connect()).Nodes[2].Closed; got != "reserved: now" {
		t.Errorf("a node reserved for no job is closed as %q", got)
	}
	d.submit(func(j *fakeJob) { j.ResvName = "now" })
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
	d.shares = labShares()
	d.submit(func(j *fakeJob) { j.UserName = "newcomer" })
	if diff := cmp.Diff([]cluster.Account{
		{Name: "nlp/bob", Parent: "research", Shares: 3}, {Name: "nlp/carol", Parent: "research", Shares: 4},
		{Name: "prod", Parent: "root", Shares: 40}, {Name: "prod/alice", Parent: "prod", Shares: leastShares},
		{Name: "research", Parent: "root", Shares: 60}, {Name: "root", Shares: 1},
		{Name: "vision", Parent: "research", Shares: 2}, {Name: "vision/alice", Parent: "vision", Shares: 3},
		{Name: "vision/newcomer", Parent: "root", Shares: 1},
	}, d.snapshot(c).Accounts); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	d.shares[1].Shares = rest.N(7)
	if got := d.follow(c, 10, nil).Accounts[2]; got.Shares != 7 {
		t.Errorf("a round after a change: %+v", got)
	}
}

func TestPilotCoversTheAccountsBelow(t *testing.T) {
	d := newDouble(t)
	c := d.connect()
	d.shares, c.options.PilotAccounts, c.options.PilotUsers = labShares(), []string{"research"}, []string{"dave"}
	for _, owner := range [][2]string{{"alice", "prod"}, {"bob", "nlp"}, {"dave", "prod"}} {
		d.submit(func(j *fakeJob) { j.UserName, j.Account = owner[0], owner[1] })
	}
	if jobs := d.snapshot(c).Jobs; len(jobs) != 2 || jobs[0].Account != "nlp/bob" || jobs[1].Account != "prod/dave" {
		t.Errorf("%+v", jobs)
	}
}

const labTopology = `SwitchName=leaf1 Level=0 LinkSpeed=1 Nodes=v1,p[1-2]
SwitchName=spine Level=1 LinkSpeed=1 Nodes=p[1-2],v1 Switches=leaf[1-2]
BlockName=b1 BlockIndex=0 Nodes=k1 BlockSize=1
`

func TestParseTopology(t *testing.T) {
	got, err := parseTopology(labTopology)
	want := []cluster.Switch{{Name: "leaf1", Nodes: []string{"v1", "p1", "p2"}}, {Name: "spine", Switches: []string{"leaf1", "leaf2"}}, {Name: "b1", Nodes: []string{"k1"}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func FuzzParseTopology(f *testing.F) {
	f.Add(labTopology)
	f.Fuzz(func(t *testing.T, text string) {
		switches, _ := parseTopology(text)
		for _, s := range switches {
			if s.Name == "" || len(s.Nodes) > 0 && len(s.Switches) > 0 {
				t.Errorf("%q gives %+v", text, s)
			}
		}
	})
}

var taskLists = map[string]string{"0-99%2": "0 1 2 3", "1,5-9:2": "1 5 7 9", "7,9": "7 9", "1,3,1...": "1 3", "0-9:0": ""}

func TestFirstTasks(t *testing.T) {
	for list, want := range taskLists {
		if got := strings.Join(firstTasks(list, 4), " "); got != want {
			t.Errorf("%q: %q, want %q", list, got, want)
		}
	}
}

// FuzzTasks checks that nothing but numbers reaches scontrol's arguments.
func FuzzTasks(f *testing.F) {
	for list := range taskLists {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		tasks := firstTasks(list, 4)
		if text := strings.Join(tasks, "") + labelOf(&rest.Job{ArrayTaskString: list}); len(tasks) > 4 || strings.Trim(text, "0123456789_") != "" {
			t.Errorf("%q gives %q", list, text)
		}
	})
}

// FuzzJob checks that no text in a job, most of which its owner writes, can stop the controller.
func FuzzJob(f *testing.F) {
	f.Add("gres/gpu:2", "cpu=2,gres/gpu=1", "v[1-2]", "a|b", `gavel:v1:{"phase":"submitted","spread":true}`, int64(2))
	f.Add("gres/gpu:v100:1", "", "", "", "", int64(0))
	f.Fuzz(func(t *testing.T, perJob, perTask, nodes, features, extra string, count int64) {
		d := wide(t)
		d.submit(func(j *fakeJob) {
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
				d.submit()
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
