package slurm

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

func TestWaitingOutsideJob(t *testing.T) {
	type outside = cluster.OutsideJob
	oneGPU := []cluster.Need{{GPUs: gpus{"": 1}, MinNodes: 1}}
	for name, c := range map[string]struct {
		edit func(*slurmtest.Job)
		want []outside
	}{
		"of another partition on our nodes": {func(j *slurmtest.Job) { j.Partition, j.Priority, j.TimeLimit = "other", rest.N(900), rest.N(5) },
			[]outside{{Partition: "other", Rank: cluster.Rank{Tier: 10, Priority: 900}, TimeLeft: 5 * time.Minute, Needs: oneGPU}}},
		"outside the pilot": {func(j *slurmtest.Job) { j.UserName = "bob" }, []outside{{Partition: "gpu", Rank: cluster.Rank{Tier: 1, Priority: 1}, Needs: oneGPU}}},
		"in two partitions": {func(j *slurmtest.Job) { j.Partition = "gpu,other" },
			[]outside{{Partition: "other", Rank: cluster.Rank{Tier: 10, Priority: 1}, Needs: oneGPU}}},
		"of several types, on named nodes": {func(j *slurmtest.Job) {
			j.TRESPerJob, j.RequiredNodes, j.ExcludedNodes = "gres/gpu:k80:1,gres/gpu:v100:2", "v1,k1", "v2"
		}, []outside{{LeftToSlurm: "it asks for several GPU types at once", Partition: "gpu", Rank: cluster.Rank{Tier: 1, Priority: 1}, Needs: []cluster.Need{
			{GPUs: gpus{"k80": 1, "v100": 2}, MinNodes: 2, Nodes: map[string]bool{"k1": true, "v1": true}, Required: []string{"k1", "v1"}},
		}}}},
		"held": {func(j *slurmtest.Job) { j.Partition = "other"; j.Hold("JobHeldUser") }, []outside{{Partition: "other", Rank: cluster.Rank{Tier: 10}, State: cluster.Blocked}}},
		"before its begin time": {func(j *slurmtest.Job) { j.Partition, j.EligibleTime = "other", rest.N(1_900_000_000) },
			[]outside{{Partition: "other", Rank: cluster.Rank{Tier: 10, Priority: 1}, State: cluster.Blocked}}},
		"at a limit": {func(j *slurmtest.Job) { j.Partition, j.StateReason = "other", "QOSMaxGRESPerUser" },
			[]outside{{Partition: "other", Rank: cluster.Rank{Tier: 10, Priority: 1}, State: cluster.Blocked}}},
		"without GPUs":   {func(j *slurmtest.Job) { j.Partition, j.TRESPerJob = "other", "" }, nil},
		"on other nodes": {func(j *slurmtest.Job) { j.Partition = "elsewhere" }, nil},
		"managed":        {func(*slurmtest.Job) {}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			d := wide(t)
			d.options.PilotUsers = []string{"alice"}
			j := d.Submit(c.edit)
			for i := range c.want {
				c.want[i].ID, c.want[i].Label, c.want[i].User, c.want[i].Queued = 1, "1", j.UserName, j.SubmitTime.Time()
			}
			if diff := cmp.Diff(c.want, d.snapshot(d.connect()).Outside, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestRunningOutsideJob(t *testing.T) {
	d := wide(t)
	c := d.connect()
	j := d.Submit(func(j *slurmtest.Job) { j.Partition, j.TRESPerJob, j.TimeLimit = "other", "gres/gpu:v100:3", rest.N(1) })
	snapshot := d.follow(c, 11, nil)
	if diff := cmp.Diff([]cluster.OutsideJob{{
		ID: 1, Label: "1", User: "alice", Partition: "other", Rank: cluster.Rank{Tier: 10, Priority: 1, Queued: j.SubmitTime.Time()},
		State: cluster.Running, CPUsPerNode: 1, Placement: on(d.Nodes[1], 3), TimeLeft: 50 * time.Second,
	}}, snapshot.Outside); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if v1 := snapshot.Nodes[1]; v1.GPUs["v100"] != 1 || v1.OutsideGPUs["v100"] != 3 {
		t.Errorf("%+v", v1)
	}
	j.End("COMPLETED")
	if snapshot = d.follow(c, 2, nil); len(snapshot.Outside) > 0 || snapshot.Nodes[1].OutsideGPUs != nil {
		t.Errorf("after its end: %+v on %+v", snapshot.Outside, snapshot.Nodes[1])
	}
}

func TestHeterogeneousJobIsListedOnce(t *testing.T) {
	d := wide(t)
	for _, request := range []string{"gres/gpu:k80:1", "", "gres/gpu:v100:2"} {
		d.Submit(func(j *slurmtest.Job) { j.HetJobID, j.TRESPerJob = rest.N(1), request })
	}
	if diff := cmp.Diff([]cluster.OutsideJob{{
		ID: 1, Label: "1", User: "alice", LeftToSlurm: "it is part of a heterogeneous job", Partition: "gpu", Rank: cluster.Rank{Tier: 1, Priority: 1, Queued: d.Clock},
		Needs: []cluster.Need{{GPUs: gpus{"k80": 1}, MinNodes: 1}, {GPUs: gpus{"v100": 2}, MinNodes: 1}},
	}}, d.snapshot(d.connect()).Outside, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
