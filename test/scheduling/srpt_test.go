package scheduling

import (
	"slices"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestSRPTLetsAShortJobPassALongOne(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	s.StartController("policy: srpt")
	long := s.Submit(sandbox.Training{Model: steep, GPUs: 4, Steps: 1_000_000})
	awaitSteps(s, long)
	job := sandbox.Training{Model: steep, GPUs: 4, Steps: 150}
	short := s.Submit(job)
	// A fair policy would give each job half of the time.
	s.Await("the short job to be given all the time", func() bool {
		jobs := s.Status().Jobs
		return len(jobs) == 2 && slices.ContainsFunc(jobs, func(j status.Job) bool { return j.ID == short && j.Target.Total() > 0.99 })
	})
	s.AwaitState(short, "COMPLETED")
	if runs := s.Journal(short); len(runs) != 1 || runs.ExactlyOnce(job.Steps) != nil {
		t.Errorf("the short job did %d steps in %d runs", runs.Steps(), len(runs))
	}
	s.Await("the long job to go on", func() bool { return len(s.Journal(long)) > 1 })
}
