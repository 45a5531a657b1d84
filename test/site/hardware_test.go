package site

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// unlike has a fast node with little else, and a slow one with a disk, two threads a core and a GRES.
// The fast node's GPUs are all near one of its two sockets.
func unlike() sandbox.Options {
	options := university("v1", "k1")
	options.Conf = append(options.Conf, "GresTypes=gpu,vram", "PartitionName=both Nodes=v1,k1 PriorityTier=10",
		"NodeName=v1 NodeAddr=127.0.0.1 NodeHostname=ctl Port=17001 Sockets=2 CoresPerSocket=8 Gres=gpu:v100:4",
		"NodeName=k1 NodeAddr=127.0.0.1 NodeHostname=ctl Port=17005 CPUs=32 ThreadsPerCore=2 TmpDisk=1000 Gres=gpu:k80:4,vram:64G")
	options.Files = map[string]string{"/etc/slurm/gres.conf": `AutoDetect=off
NodeName=v1 Name=gpu Type=v100 File=/dev/fakegpu[0-3] Cores=0-7
NodeName=k1 Name=gpu Type=k80 File=/dev/fakegpu[0-3]
NodeName=k1 Name=vram Count=64G Flags=CountOnly
`}
	return options
}

func TestNoJobIsStoppedForNodesThatLackWhatIsAsked(t *testing.T) {
	t.Parallel()
	asSlurm(t, unlike(), func(t *testing.T, s *sandbox.Sandbox, withGavel bool) (seen []string) {
		if withGavel {
			s.StartController(quickRounds + "partitions: [both, v100]")
		}
		bobs := s.Submit(sandbox.Training{User: "bob", Model: indifferent, GPUs: 2, Sbatch: "-p v100"})
		awaitTraining(s, bobs, "v100")
		requests := []string{"--gres=gpu:1,vram:48G", "--gpus=1 --tmp=500", "--gpus=1 --threads-per-core=2", "--gpus=1 -c 10 --gres-flags=enforce-binding"}
		ids := startOnIdleNodes(s, withGavel, func() (ids []string) {
			for _, request := range requests {
				ids = append(ids, s.Submit(sandbox.Training{Model: gainer, Sbatch: "-p both " + request}))
			}
			return ids
		})
		for i, id := range ids {
			seen = append(seen, requests[i]+" runs on "+s.AwaitState(id, "RUNNING").Nodes)
		}
		second := s.Submit(sandbox.Training{Model: gainer, Sbatch: "-p both " + requests[0]})
		if withGavel {
			awaitReason(t, s, second, "no node that it could use has gres/vram:48G to spare")
			s.AwaitRounds(6)
			checkNeverStopped(t, s, append(ids, bobs)...)
			checkNoMiss(t, s)
		}
		s.Run("alice", `scancel "$1"`, ids[0])
		return append(seen, "the second runs on "+s.AwaitState(second, "RUNNING").Nodes)
	})
}

func TestANodeRunsTheJobsOfOneUser(t *testing.T) {
	t.Parallel()
	options := university("v1", "k1")
	options.Conf = append(options.Conf, "PartitionName=k80 Nodes=k1 PriorityTier=10 ExclusiveUser=YES")
	asSlurm(t, options, func(t *testing.T, s *sandbox.Sandbox, withGavel bool) (seen []string) {
		if withGavel {
			s.StartController(quickRounds)
		}
		for _, kind := range []struct{ alice, bob string }{{"-p k80", "-p k80"}, {"-p v100 --exclusive=user", "-p v100"}} {
			alices := startOnIdleNodes(s, withGavel, func() []string {
				return []string{plain(s, "alice", "--gpus=1 "+kind.alice), plain(s, "alice", "--gpus=1 "+kind.alice)}
			})
			for _, id := range alices {
				s.AwaitState(id, "RUNNING")
			}
			bobs := plain(s, "bob", "--gpus=1 "+kind.bob)
			// It is short, so that it does not delay bob's.
			alices = append(alices, plain(s, "alice", "--gpus=1 -t 5 "+kind.alice))
			s.AwaitState(alices[2], "RUNNING")
			if withGavel {
				s.AwaitRounds(2)
				checkNoMiss(t, s)
			}
			seen = append(seen, fmt.Sprint(kind.alice, ": beside three of alice's, bob's is ", s.Job(bobs).State))
			s.Run("alice", `scancel "$@"`, alices...)
			s.AwaitState(bobs, "RUNNING")
		}
		return seen
	})
}

func TestJobsAndNodesOfRarerKinds(t *testing.T) {
	t.Parallel()
	options := university("v1", "p1", "k1")
	options.Conf = append(options.Conf, "ScronParameters=enable",
		"SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=100000", "SuspendTimeout=1", "ResumeTimeout=600")
	asSlurm(t, options, func(t *testing.T, s *sandbox.Sandbox, withGavel bool) (seen []string) {
		s.Run("root", `scontrol create reservation ReservationName=course Users=alice Nodes=v1 StartTime=now Duration=600 Flags=MAGNETIC
			scontrol update NodeName=p1 State=POWER_DOWN`)
		if withGavel {
			s.StartController(quickRounds)
		}
		// A begin time lets the controller see a job before Slurm can start it, also on a busy machine.
		begin := map[bool]string{true: "--begin=now+10 "}[withGavel]
		later := func(user, options string) string { return plain(s, user, "--gpus=1 -t 30 "+begin+options) }
		bobs, alices := later("bob", "-p v100"), later("alice", "-p v100")
		seen = append(seen, "drawn into a reservation on "+s.AwaitState(alices, "RUNNING").Nodes, "another user's is "+s.Job(bobs).State)
		if withGavel {
			awaitReason(t, s, bobs, "its nodes are in the reservation course")
		}

		s.Await("p1 to be down", func() bool { return s.Run("root", "sinfo -h -n p1 -p p100 -o %t") == "idle~" })
		for range 2 {
			id := later("alice", "-p p100 --gpus=2")
			job := s.AwaitJob(id, "a node", func(j sandbox.Job) bool { return j.Nodes != "" })
			seen = append(seen, "on a node that wakes, a job is "+job.State)
		}

		for _, state := range []string{"INACTIVE", "DRAIN"} {
			id := later("bob", "-p p100,k80")
			s.Run("root", `scontrol update PartitionName=p100 "State=$1"`, state)
			seen = append(seen, "beside a partition in "+state+", a job runs in "+s.AwaitState(id, "RUNNING").Partition)
			s.Run("root", `scontrol update PartitionName=p100 State=UP`)
		}

		s.Run("bob", `printf '#SCRON -p k80 --gpus=1 -J cron\n0 0 1 1 * true\n' | scrontab -`)
		cron := s.Run("bob", "squeue -h -n cron -o %i")
		if withGavel {
			awaitReason(t, s, cron, "scrontab")
			if i := slices.IndexFunc(s.Audit(), func(r sandbox.Request) bool { return r.Write && (r.Job == cron || r.Status >= 400) }); i >= 0 {
				t.Errorf("a write that cannot succeed: %s", s.Audit()[i].Line)
			}
		}
		return seen
	})
}
