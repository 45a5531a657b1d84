package scheduling

import (
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// P100s are on k2 and p2 under one leaf switch, and on p1 under the other.
func TestATwoNodeJobStaysUnderOneLeafWhenItCan(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"p1", "p2", "k2"}, JobSubmit: sandbox.GavelJobSubmit(t)})
	s.StartController("")
	run := func() string {
		id := s.Submit(sandbox.Training{Model: flat, Steps: 10, Sbatch: "--nodes 2 --gpus-per-node p100:2"})
		job := s.AwaitState(id, "COMPLETED")
		if job.RequiredNodes != job.Nodes {
			t.Errorf("the job was pinned to %q, and ran on %q", job.RequiredNodes, job.Nodes)
		}
		if err := s.Journal(id).ExactlyOnce(10); err != nil {
			t.Error(err)
		}
		return job.Nodes
	}
	if nodes := run(); nodes != "k2,p2" {
		t.Errorf("on an idle cluster the job ran on %s", nodes)
	}
	s.Run("root", "scontrol update node=p2 state=drain reason=test")
	if nodes := run(); nodes != "k2,p1" {
		t.Errorf("without p2 the job ran on %s", nodes)
	}
}
