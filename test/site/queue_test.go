package site

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const startsFile = "/tmp/starts"

// brief submits a job that notes its name when it starts, and ends a second later.
func brief(s *sandbox.Sandbox, user, name, options string) string {
	return s.Sbatch(user, append(strings.Fields(options), "-J", name, "--wrap", "echo "+name+" >>"+startsFile+"; sleep 1")...)
}

// startOrder cancels a job, and returns the names of the next n brief jobs to start.
func startOrder(s *sandbox.Sandbox, blocker string, n int) (names []string) {
	s.Run("root", `: >"$1"; chmod 666 "$1"; scancel "$2"`, startsFile, blocker)
	s.AwaitFor(5*time.Minute, fmt.Sprint(n, " jobs to start"), func() bool {
		names = strings.Fields(s.ReadFile(startsFile))
		return len(names) >= n
	})
	return names
}

func running(s *sandbox.Sandbox, user, options string) string {
	id := plain(s, user, options)
	s.AwaitState(id, "RUNNING")
	return id
}

// settle gives the controller, if there is one, the time to see the queue.
func settle(s *sandbox.Sandbox, withGavel bool) {
	if withGavel {
		s.AwaitRounds(2)
	}
}

func TestJobsStartInSlurmsOrder(t *testing.T) {
	t.Parallel()
	options := university("v1")
	options.Conf = append(options.Conf, "PartitionName=other Nodes=v1 PriorityTier=10")
	asSlurm(t, options, func(t *testing.T, s *sandbox.Sandbox, withGavel bool) []string {
		// Slurm works out the fair-share factors when it starts, and then every five minutes.
		used := s.Sbatch("bob", "--gpus=4", "-c16", "--wrap", "sleep 2")
		s.AwaitState(used, "COMPLETED")
		s.RestartDaemon("slurmctld")
		s.Await("bob to count as the heavy user", func() bool {
			factors := strings.Fields(s.Run("root", `for u in alice bob; do sshare -nP -U -u $u -A prod,nlp -o fairshare; done`))
			return len(factors) == 2 && factors[0] > factors[1]
		})
		if withGavel {
			s.StartController("")
		}
		blocker := running(s, "bob", "--gpus=4")
		const whole = "--gpus=4 -t 5 "
		brief(s, "bob", "heavy", whole)
		brief(s, "alice", "nice", whole+"--nice=50000 --qos=high")
		brief(s, "alice", "light", whole+"-A prod")
		top := brief(s, "alice", "top", whole+"-A prod")
		brief(s, "bob", "high", whole+"--qos=high")
		direct := brief(s, "bob", "direct", whole)
		brief(s, "bob", "deadline", whole+"--nice=200 --deadline=now+30days")
		brief(s, "bob", "two-partitions", whole+"--nice=400 -p v100,other")
		settle(s, withGavel)
		s.Run("root", `scontrol top "$1"; scontrol update "job=$2" Priority=1000000`, top, direct)
		settle(s, withGavel)

		got := startOrder(s, blocker, 8)
		if want := []string{"direct", "high", "nice", "top", "light", "heavy", "deadline", "two-partitions"}; !slices.Equal(got, want) {
			t.Errorf("the jobs started in the order %v, want %v", got, want)
		}
		return got
	})
}

func TestNoFlagEscapesTheCapOnFixedJobs(t *testing.T) {
	t.Parallel()
	options := university("v1", "k1")
	options.JobSubmit = sandbox.GavelJobSubmit(t)
	s := sandbox.Start(t, options)
	s.StartController("partitions: [v100]\nmax_fixed_share: 0.5")
	first := running(s, "bob", "-p v100 --gpus=2")
	inTheWay := running(s, "bob", "-p k80 --gpus=4")
	s.Run("root", "scontrol update partition=v100 state=down")
	deadline, either := plain(s, "bob", "-p v100 --gpus=2 -t 60 --deadline=now+30days"), plain(s, "bob", "-p v100,k80 --gpus=2")
	s.AwaitRounds(1)
	s.Run("root", "scontrol update partition=v100 state=up")
	s.AwaitRounds(3)
	for _, id := range []string{deadline, either} {
		if job := s.Job(id); job.State != "PENDING" {
			t.Errorf("job %s is %s on %s, beyond the cap", id, job.State, job.Nodes)
		}
	}

	t.Log("each runs once there is room, in Gavel's partition or in Slurm's")
	s.Run("root", "scancel "+inTheWay)
	if job := s.AwaitState(either, "RUNNING"); job.Partition != "k80" {
		t.Errorf("it runs in %s", job.Partition)
	}
	s.Run("root", "scancel "+first)
	s.AwaitState(deadline, "RUNNING")
}

func TestHoldsBindAndSqueueTellsTheTruth(t *testing.T) {
	t.Parallel()
	asSlurm(t, university("v1"), func(_ *testing.T, s *sandbox.Sandbox, withGavel bool) (seen []string) {
		if withGavel {
			s.StartController("")
		}
		blocker := running(s, "bob", "--gpus=4 -t 120")
		byRoot := plain(s, "alice", "--gpus=4 -t 60")
		s.Await("a start in two hours", func() bool {
			start, _ := strconv.ParseInt(s.Run("alice", `SLURM_TIME_FORMAT=%s squeue --start -h -o %S -j "$1"`, byRoot), 10, 64)
			return (time.Until(time.Unix(start, 0)) - 2*time.Hour).Abs() < 5*time.Minute
		})
		byOwner, last := plain(s, "alice", "--gpus=4 -t 60"), plain(s, "alice", "--gpus=4 -t 60")
		settle(s, withGavel)
		look := func(next string) {
			s.AwaitState(next, "RUNNING")
			settle(s, withGavel)
			seen = append(seen, s.Run("root", `squeue -h -S i -o '%i %T %r'`))
		}
		s.Run("root", "scontrol hold "+byRoot)
		s.Run("alice", "scontrol hold "+byOwner)
		s.Run("root", "scancel "+blocker)
		look(last)

		_, err := s.Try("alice", "scontrol release "+byRoot)
		seen = append(seen, fmt.Sprint("the owner is refused: ", err != nil))
		s.Run("alice", `scontrol release "$1"; scancel "$2"`, byOwner, last)
		look(byOwner)
		s.Run("root", `scontrol release "$1"; scancel "$2"`, byRoot, byOwner)
		look(byRoot)
		return seen
	})
}

func neverParked(t *testing.T, s *sandbox.Sandbox, id string) {
	t.Helper()
	for _, request := range s.Audit() {
		if request.Job == id && strings.Contains(request.Body, `"begin_time"`) {
			t.Errorf("job %s left Slurm's queue: %s", id, request.Line)
		}
	}
}

// Gavel keeps a node for a large job, until Slurm backfills an outside job there.
func TestALargeJobStaysInSlurmsQueueWhenAnOutsideJobFillsIn(t *testing.T) {
	t.Parallel()
	options := university("v1")
	options.Conf = append(options.Conf, "PartitionName=other Nodes=v1 PriorityTier=10")
	s := sandbox.Start(t, options)
	s.StartController("")
	blocker := running(s, "bob", "--gpus=1 -t 10")
	large := plain(s, "bob", "--gpus=4 -t 60")
	requires := func(nodes string) func() bool {
		return func() bool { return s.Run("root", `squeue -h -o %n -j "$1"`, large) == nodes }
	}
	s.Await("the pin", requires("v1"))
	outside := running(s, "bob", "-p other --gpus=1 -t 2")
	s.Await("the pin to come off", requires(""))
	neverParked(t, s, large)
	s.Run("root", `scancel "$1" "$2"`, blocker, outside)
	s.AwaitState(large, "RUNNING")
}

// Three GPUs are idle beside a job that ends in ten minutes, and a large job waits for all four.
func TestGPUsStayKeptForALargeJob(t *testing.T) {
	t.Parallel()
	asSlurm(t, university("v1"), func(t *testing.T, s *sandbox.Sandbox, withGavel bool) (seen []string) {
		if withGavel {
			s.StartController("")
		}
		blocker := running(s, "bob", "--gpus=1 -t 10")
		large := plain(s, "bob", "-J large --gpus=4 -t 60")
		s.Await("Slurm to keep the node for it", func() bool { return s.Run("root", `squeue -h -o %Y -j "$1"`, large) == "v1" })

		s.Spawn("bob", "salloc", "-J", "terminal", "--gpus=1", "-t", "2-0", "sleep", "3000")
		plain(s, "bob", "-J long --gpus=1 -t 2-0")
		short := running(s, "bob", "-J short --gpus=1 -t 2")
		s.Await("the salloc to arrive", func() bool { return s.Run("root", "squeue -h -n terminal") != "" })
		settle(s, withGavel)
		const view = `squeue -h -n large,terminal,long -S j -o '%j %T'`
		seen = append(seen, s.Run("root", view))
		if withGavel {
			neverParked(t, s, large) // The salloc could have come in that moment.
		}
		s.Run("root", `scancel "$1" "$2"`, blocker, short)
		s.AwaitState(large, "RUNNING")
		return append(seen, s.Run("root", view))
	})
}
