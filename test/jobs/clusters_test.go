package jobs

import (
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestAJobMovesBetweenTheTypesOfOneNodeBehindASlowEpilog(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{
		Nodes: []string{"k2"}, Conf: []string{"Epilog=/etc/slurm/epilog"},
		Files: map[string]string{"/etc/slurm/epilog": "#!/bin/sh\n/bin/sleep 4\n"},
	})
	s.StartController(shortRounds)
	blocker := training("blocker", "--gres=gpu:p100:2")
	blocker.Plain = true
	first := s.Submit(blocker)
	awaitSteps(s, first, "p100")
	id := s.Submit(training("all", "--gpus=2"))
	awaitSteps(s, id, "k80")
	finish(t, s, "blocker", first)
	awaitSteps(s, id, "p100")
	finish(t, s, "all", id)
}

func TestUntypedAndMIGDevicesAreScheduled(t *testing.T) {
	t.Parallel()
	const address = " NodeAddr=127.0.0.1 NodeHostname=ctl Port="
	s := sandbox.Start(t, sandbox.Options{
		Nodes: []string{"p1", "k1"},
		Conf:  []string{"NodeName=p1" + address + "17003 Gres=gpu:1g.10gb:2", "NodeName=k1" + address + "17005 Gres=gpu:2"},
		Files: map[string]string{"/etc/slurm/gres.conf": "AutoDetect=off\n" +
			"NodeName=p1 Name=gpu Type=1g.10gb File=/dev/fakegpu[0-1]\nNodeName=k1 Name=gpu File=/dev/fakegpu[0-1]\n"},
	})
	s.StartController(shortRounds)
	var ids []string
	for range 3 {
		ids = append(ids, s.Sbatch("alice", "--gpus=2", "--wrap", "gavel-srun --signal USR1 trainer --until /tmp/done-all"))
	}
	s.Await("Gavel to start a job on each node", func() bool {
		restartedOn := map[string]bool{}
		for _, j := range s.Journals(ids) {
			for _, run := range j {
				if run.Restart > 0 {
					restartedOn[run.Node] = true
				}
			}
		}
		return len(restartedOn) == 2
	})
	finish(t, s, "all", ids...)
}

func TestClosedNodesGetNoNewWorkAndKeepTheirJobs(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "v2", "k1"}})
	s.Run("root", "scontrol update NodeName=v2 State=DOWN Reason=test")
	s.StartController(shortRounds)
	stays := s.Submit(training("all", "--gpus=v100:1"))
	awaitSteps(s, stays, "v100")
	drain(s, "v1")
	later := s.Submit(training("all", "--gpus=1"))
	awaitSteps(s, later, "k80")
	s.AwaitRounds(3)
	finish(t, s, "all", stays, later)
	ranOnce(t, s, stays)
	ranOnce(t, s, later)
}

func TestAJobOfAnotherPartitionOnOurNodesIsWorkedAround(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1"}, Conf: []string{"PartitionName=other Nodes=v1"}})
	s.StartController(shortRounds)
	// It leaves three V100s free, but no CPU to drive them.
	outsider := s.Submit(training("outsider", "--gpus=1 -p other -c 16"))
	awaitSteps(s, outsider, "v100")
	id := s.Submit(training("all", "--gpus=1"))
	awaitSteps(s, id, "k80")
	s.AwaitRounds(3)
	ranOnce(t, s, id)
	finish(t, s, "outsider", outsider)
	awaitSteps(s, id, "v100")
	finish(t, s, "all", id)
	untouched(t, s, outsider)
}
