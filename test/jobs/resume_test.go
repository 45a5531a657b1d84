package jobs

import (
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// resumeWithV1Late queues a large fixed job and then two small ones on drained nodes. Until v1 is
// back, the large one and the second small one both need p1 and p2. It returns once one of them runs.
func resumeWithV1Late(t *testing.T, conf ...string) (s *sandbox.Sandbox, large string, small []string) {
	s = sandbox.Start(t, sandbox.Options{Nodes: fourNodes.Nodes, Conf: conf})
	drain(s, "v[1-2],p[1-2]")
	submit := func(name, request string) string {
		job := training(name, request)
		job.Plain = true
		return s.Submit(job)
	}
	large = submit("large", "--gpus=8")
	small = []string{submit("small", "--gpus=v100:2"), submit("small", "--gpus=2 -N2")}

	// The partition keeps Slurm from starting them until all three nodes have registered.
	s.Run("root", "scontrol update PartitionName=gpu State=DOWN")
	resume(s, "v2,p[1-2]")
	s.Await("the nodes to register", func() bool { return s.Run("root", "sinfo -h --dead -o %N") == "" })
	s.StartController(shortRounds)
	for _, id := range append(small, large) {
		s.AwaitJob(id, "it to be parked", sandbox.Job.Parked)
	}
	s.Run("root", "scontrol update PartitionName=gpu State=UP")
	awaitSteps(s, small[0], "v100")
	s.Await("a job on p1 and p2", func() bool { return s.Job(large).State == "RUNNING" || s.Job(small[1]).State == "RUNNING" })
	resume(s, "v1")
	return s, large, small
}

func TestALargeJobKeepsItsPriorityWhenANodeReturnsLate(t *testing.T) {
	t.Parallel()
	s, large, small := resumeWithV1Late(t, "PriorityWeightAge=1000")
	awaitSteps(s, large, "p100")
	awaitSteps(s, small[1], "v100")
	finish(t, s, "small", small...)
	finish(t, s, "large", large)
}

// With no priority weights the policy gives the order, and las prefers the small jobs.
func TestALargeJobThatIsPassedWhenANodeReturnsLateRunsNext(t *testing.T) {
	t.Parallel()
	s, large, small := resumeWithV1Late(t)
	finish(t, s, "small", small...)
	awaitSteps(s, large, "")
	finish(t, s, "large", large)
}
