package scheduler

import (
	"bytes"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/google/go-cmp/cmp"
)

func TestEstimatesHoldTheSitesSpeedsAndThoseMeasured(t *testing.T) {
	const site = `model,gpus,gpu_type,steps_per_second,spread,partner,partner_steps_per_second,user
bert,1,v100,12,,,,
gan,2,v100,31,yes,,,
bert,1,v100,9,,lstm,70,
`
	options := DefaultOptions()
	var err error
	if options.Throughputs, err = throughput.Parse("site", []byte(site)); err != nil {
		t.Fatal(err)
	}
	s := newSite(t, options).Scheduler
	snapshot := cluster.Snapshot{Time: time.Unix(1e9, 0), Nodes: []cluster.Node{{GPUs: map[string]int{"v100": 1}}}}
	for i, model := range []string{"bert", " "} {
		snapshot.Jobs = append(snapshot.Jobs, cluster.Job{
			ID: cluster.JobID(i + 1), User: "ada", Request: cluster.Request{GPUs: 1}, Profile: cluster.Profile{Model: model},
			Progress: cluster.Progress{GPUType: "v100", RunSteps: 1500, RunSeconds: 100},
		})
	}
	s.updateEstimates(snapshot)

	var text bytes.Buffer
	if err := throughput.Write(&text, s.Estimates()); err != nil {
		t.Fatal(err)
	}
	got, err := throughput.Parse("export", text.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	want, _ := throughput.Parse("site", []byte(site+"bert,1,v100,15,,,,ada\n"))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// On a busy node a job runs slower than its owner said, which casts doubt on its other speeds.
func TestNoTrialBuysAStepThatIsDeclaredDearer(t *testing.T) {
	for policyName, want := range map[string]string{"min-cost-slo": "", "las": "v100"} {
		options := siteOptions(policyName)
		s := newSite(t, options).Scheduler
		now := time.Unix(1e9, 0)
		job := cluster.Job{
			ID: 1, User: "ada", Request: cluster.Request{GPUs: 1}, Movable: true, State: cluster.Running,
			Submitted: now.Add(-time.Hour), Started: now.Add(-time.Hour),
			Placement: cluster.Placement{GPUType: "k80", Slots: []cluster.Slot{{Node: "k", GPUs: 1}}},
			Profile:   cluster.Profile{Model: "m", Steps: 1e6, Throughputs: map[string]float64{"v100": 10, "k80": 3}},
			Progress:  cluster.Progress{GPUType: "k80", Steps: 1000, RunSteps: 1000, RunSeconds: 1000},
		}
		s.updateEstimates(cluster.Snapshot{Time: now, Nodes: []cluster.Node{gpuNode("k", "k80", 1), gpuNode("v", "v100", 1)}, Jobs: []cluster.Job{job}})
		if got := s.advisor.Traits(&job, []string{"k80", "v100"}).Trial; got != want {
			t.Errorf("under %s the trial is on %q, want %q", policyName, got, want)
		}
	}
}
