package site

import (
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// runningOnceSeen lets a job start only when Gavel has it, since Slurm would otherwise pre-empt for it at once.
func runningOnceSeen(s *sandbox.Sandbox, withGavel bool, user, options string) string {
	first := plain(s, user, "--hold")
	id := plain(s, user, options+" --dependency=afterany:"+first)
	if withGavel {
		s.AwaitJob(id, "it to be parked", sandbox.Job.Parked)
	}
	s.Run(user, "scancel "+first)
	s.AwaitState(id, "RUNNING")
	return id
}

func TestTiersAndPreemptionHold(t *testing.T) {
	t.Parallel()
	tell := func(config string) story {
		return func(t *testing.T, s *sandbox.Sandbox, withGavel bool) (seen []string) {
			if withGavel {
				s.StartController(config)
			}
			scavenger := running(s, "bob", "-J scavenger -p scavenger --gpus=4")
			plain(s, "bob", "-J later -p scavenger --gpus=4")
			guest := runningOnceSeen(s, withGavel, "bob", "-J guest -p v100 --gpus=4")
			s.AwaitJob(scavenger, "its pre-emption", func(j sandbox.Job) bool { return j.State == "PENDING" && j.Restarts == 1 })
			seen = append(seen, s.Run("root", `squeue -h -S i -o '%j %T'; scancel -p scavenger`))

			const whole = " --gpus=4 -t 5"
			brief(s, "bob", "scavenger", "-p scavenger --qos=high"+whole)
			brief(s, "bob", "guest", "-p v100 --qos=high"+whole)
			brief(s, "bob", "debug", "-p debug"+whole)
			brief(s, "alice", "owner", "-p owner -A prod --nice=5000"+whole)
			settle(s, withGavel)
			got := startOrder(s, guest, 4)
			if want := []string{"owner", "debug", "guest", "scavenger"}; !slices.Equal(got, want) {
				t.Errorf("the jobs started in the order %v, want %v", got, want)
			}
			return append(seen, got...)
		}
	}
	for name, partitions := range map[string]string{"one partition managed": "v100", "all managed": "scavenger, v100, debug, owner"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			asSlurm(t, university("v2"), tell("partitions: ["+partitions+"]"))
		})
	}
}

func TestAJobStartsInAnyOfItsPartitionsAndMovesBetweenThem(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, university("v1", "k1"), func(t *testing.T, s *sandbox.Sandbox) {
		controller := s.StartController("")
		onV100, onK80 := running(s, "bob", "-p v100 --gpus=4"), running(s, "bob", "-p k80 --gpus=4")
		id := s.Submit(sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p v100,k80"})
		s.AwaitJob(id, "it to be parked", sandbox.Job.Parked)
		trains := func(partition string) {
			s.AwaitJob(id, "a run in "+partition, func(j sandbox.Job) bool { return j.State == "RUNNING" && j.Partition == partition })
			s.Await("its first step there", func() bool {
				runs := s.Journal(id)
				return len(runs) > 0 && runs[len(runs)-1].GPUType == partition && runs[len(runs)-1].To > runs[len(runs)-1].From
			})
		}
		s.Run("root", "scancel "+onK80)
		trains("k80")
		s.Run("root", "scancel "+onV100)
		trains("v100")
		releases := slices.DeleteFunc(s.Audit(), func(r sandbox.Request) bool { return r.Job != id || !strings.Contains(r.Reason, "start on") })
		if runs := s.Journal(id); len(releases) != 2 || runs.ExactlyOnce(runs.Steps()) != nil {
			t.Errorf("it was released %d times for the runs %+v", len(releases), runs)
		}

		t.Log("it gets all its partitions back")
		s.Run("root", `scontrol update node=v1,k1 state=drain reason=test; scontrol requeue "$1"`, id)
		s.AwaitState(id, "PENDING")
		controller.Stop()
		if job := s.Job(id); job.AdminComment != "" || !slices.Equal(slices.Sorted(strings.SplitSeq(job.Partition, ",")), []string{"k80", "v100"}) {
			t.Errorf("it is left as %s", job.Raw)
		}
	})
}

func TestAJobMovesToFasterGPUsThatItMayPreempt(t *testing.T) {
	t.Parallel()
	options := university("v1", "k1")
	options.Conf = append(options.Conf, "PartitionName=scavenger Nodes=v1 PriorityTier=1 PreemptMode=REQUEUE GraceTime=8")
	s := sandbox.Start(t, options)
	s.StartController("")
	inTheWay := running(s, "bob", "-p v100 --gpus=2")
	scavenger := running(s, "bob", "-p scavenger --gpus=2")
	s.Run("root", "scontrol update node=v1 state=drain reason=test")
	id := s.Submit(sandbox.Training{Model: gainer, GPUs: 2, Sbatch: "-p v100,k80"})
	s.AwaitState(id, "RUNNING")
	s.Run("root", "scontrol update node=v1 state=resume")
	job := s.AwaitJob(id, "its move", func(j sandbox.Job) bool { return j.State == "RUNNING" && j.Partition == "v100" })
	if victim, other := s.Job(scavenger), s.Job(inTheWay); job.Restarts != 1 || victim.Restarts != 1 || other.Restarts != 0 {
		t.Errorf("it had %d restarts, the scavenger %d and the other job %d", job.Restarts, victim.Restarts, other.Restarts)
	}
}

func TestAHighQOSPreempts(t *testing.T) {
	t.Parallel()
	options := university("v1")
	options.Conf = append(options.Conf, "PreemptType=preempt/qos")
	asSlurm(t, options, func(_ *testing.T, s *sandbox.Sandbox, withGavel bool) []string {
		s.Run("root", "sacctmgr -i modify qos high set preempt=normal")
		if withGavel {
			s.StartController("")
		}
		victim := running(s, "bob", "-J victim --gpus=4")
		plain(s, "bob", "-J normal --gpus=4")
		runningOnceSeen(s, withGavel, "alice", "-J high --gpus=4 --qos=high")
		s.AwaitJob(victim, "its pre-emption", func(j sandbox.Job) bool { return j.State == "PENDING" && j.Restarts == 1 })
		return []string{s.Run("root", `squeue -h -S i -o '%j %T'`)}
	})
}
