package site

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// told waits until "gavel-srun --status" says something of one of alice's jobs, and returns all that it says.
func told(s *sandbox.Sandbox, id, part string) (status string) {
	s.Await("--status to say "+part, func() bool {
		status = s.Run("alice", `gavel-srun --status "$1"`, id)
		return strings.Contains(status, part)
	})
	return status
}

func TestWhatAnOwnerSeesAndMayDo(t *testing.T) {
	t.Parallel()
	options := university("v1")
	options.JobSubmit = parkingScript(t)
	s := sandbox.Start(t, options)
	s.Run("root", "sacctmgr -i modify qos high set MaxTRESPerUser=gres/gpu=1")
	s.StartController("{round: 3s, min_run: 1h}")
	running := s.Submit(sandbox.Training{Model: gainer, GPUs: 2, Sbatch: "--time=90", Trainer: "--save 1s"})
	told(s, running, "Movable:   yes")
	filler := plain(s, "bob", "--gpus=2 --time=2:00:00")
	s.AwaitState(filler, "RUNNING")
	parked := plain(s, "alice", "--gpus=4")
	refused := func(t *testing.T, script, id, why string) {
		t.Helper()
		if said, _ := s.For(t).Try("alice", script, id); !strings.Contains(said, why) {
			t.Errorf("alice's %q gave: %s", script, said)
		}
	}

	t.Run("a parked job has Gavel's reason and time, and stays parked", func(t *testing.T) {
		s := s.For(t)
		status := told(s, parked, "Expected:  to start at about")
		wait, err := time.ParseDuration(status[strings.LastIndex(status, " ")+1:])
		if err != nil || (wait-2*time.Hour).Abs() > 10*time.Minute || !strings.Contains(status, "is waiting: ") {
			t.Errorf("two hours before its start: %s", status)
		}
		s.Await("sacct to list it by its id", func() bool { return s.Run("alice", `sacct -XnP -o state -j "$1"`, parked) == "PENDING" })
		refused(t, `scontrol update job="$1" StartTime=now`, parked, "this job's begin time is Gavel's")
		if job := s.Job(parked); !job.Parked() {
			t.Errorf("it is no longer parked: %s", job.Raw)
		}
	})
	t.Run("root's pause binds a waiting job", func(t *testing.T) {
		s := s.For(t)
		s.Run("root", `gavel-srun --pause "$1"`, parked)
		if status := told(s, parked, "is paused, and held by an administrator"); strings.Contains(status, "Expected") {
			t.Error(status)
		}
		refused(t, `gavel-srun --resume "$1"`, parked, "an administrator holds it")
		refused(t, `scontrol release "$1"`, parked, "denied")
		s.AwaitRounds(1)
		told(s, parked, "is held by an administrator")
		s.Run("root", `gavel-srun --resume "$1"`, parked)
		told(s, parked, "is waiting: ")
		s.Run("alice", `scancel "$1"`, parked)
	})
	t.Run("root's pause binds a running job", func(t *testing.T) {
		s := s.For(t)
		s.Run("root", `gavel-srun --pause "$1"`, running)
		refused(t, `gavel-srun --resume "$1"`, running, "an administrator holds it")
		s.AwaitRounds(2)
		if job := s.Job(running); job.Reason != "JobHeldAdmin" || job.Restarts != 1 {
			t.Errorf("beside idle GPUs it is %s", job.Raw)
		}
		told(s, running, "is held by an administrator")
		s.Run("root", `gavel-srun --resume "$1"`, running)
		s.Await("its next run", func() bool { return len(s.Journal(running)) == 2 })
		if runs := s.Journal(running); runs[1].From != runs[0].To {
			t.Errorf("it lost work: %+v", runs)
		}
	})
	t.Run("an owner's pause is the owner's to end", func(t *testing.T) {
		s := s.For(t)
		told(s, running, "Movable:   yes")
		s.Run("alice", `gavel-srun --pause "$1"`, running)
		told(s, running, "is paused. To let it run")
		s.Run("alice", `gavel-srun --resume "$1"`, running)
		s.Await("its next run", func() bool { return len(s.Journal(running)) == 3 })
		s.Run("alice", `scancel "$1"`, running)
	})
	t.Run("a job beside outside ones stands by, and is told who is ahead", func(t *testing.T) {
		s := s.For(t)
		ahead := plain(s, "bob", "-p debug --gpus=3")
		id := plain(s, "alice", "--gpus=4")
		s.Await("explain to name the job ahead", func() bool {
			explained, _ := s.Try("gavel", `gavel-slurmctl explain "$1" --config `+sandbox.ConfigFile, id)
			return strings.Contains(explained, "1 waiting job: "+ahead+" (bob, outside)")
		})
		behind := plain(s, "bob", "-p scavenger --gpus=3")
		s.Run("bob", `scancel "$1"`, ahead)
		told(s, id, "it stands by in Slurm's own queue. Slurm's reason: ")
		s.Await("the status to show both", func() bool {
			status := s.Slurmctl("status")
			return strings.Contains(status, "standing by") && regexp.MustCompile(`\n`+behind+` +bob +scavenger +3 +waiting`).MatchString(status)
		})
		s.Run("root", `scancel "$@"`, id, behind)
	})
	t.Run("a job at a limit is not said to have its turn", func(t *testing.T) {
		s := s.For(t)
		s.AwaitState(plain(s, "alice", "--gpus=1 --qos=high"), "RUNNING")
		id := plain(s, "alice", "--gpus=1 --qos=high")
		told(s, id, "QOS")
		for range 3 {
			s.AwaitRounds(1)
			if status := told(s, id, "is waiting"); strings.Contains(status, "has its turn") || strings.Contains(status, "Expected") {
				t.Error(status)
			}
		}
	})
}
