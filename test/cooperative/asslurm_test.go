package cooperative

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// The same things are done on two clusters, of which one has Gavel. There a job
// moves off its k80; on the other it is cancelled, which frees the same GPU.
func TestTheQueueBehavesAsWithoutGavel(t *testing.T) {
	t.Parallel()
	for _, release := range []sandbox.Release{sandbox.Slurm2411, sandbox.Slurm2605} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			options := university("v1", "k1")
			options.Release = release
			var alone, with []string
			t.Run("alone", func(t *testing.T) { alone = queueStory(t, sandbox.Start(t, options), false) })
			t.Run("with Gavel", func(t *testing.T) { with = queueStory(t, sandbox.Start(t, options), true) })
			if diff := cmp.Diff(alone, with); diff != "" {
				t.Errorf("what users see (-Slurm alone +with Gavel):\n%s", diff)
			}
		})
	}
}

// view is what squeue and sprio say of the plain jobs. It leaves out the age and
// fair-share factors, which go by the clock.
const view = `
	squeue -h -S i -O name:12,state:10,reason:30,partition:10,nice:8,restartcnt:3,tres-per-job:20,reservation:8,admin_comment:20 |
		grep -v '^gainer' | sed -E 's/PENDING +(Resources|Priority|Nodes required.{16})/PENDING for GPUs/' | tr -s ' '
	sprio -h -S i -o '%i %r %u %Q %N' | tr -s ' '`

// passing matches the states and reasons that Slurm leaves behind by itself.
var passing = regexp.MustCompile(`PENDING None|Prolog|COMPLETING|ReqNodeNotAvail`)

// queueStory returns what users see after each event.
func queueStory(t *testing.T, s *sandbox.Sandbox, withGavel bool) (seen []string) {
	look := func(running ...string) {
		for _, id := range running {
			s.AwaitState(id, "RUNNING")
		}
		var text string
		s.Await("Slurm to look at every job", func() bool {
			text = s.Run("root", view)
			return !passing.MatchString(text)
		})
		seen = append(seen, text)
	}
	if withGavel {
		s.StartController(cooperative)
	}
	blocker := plain(s, "bob", "-J blocker -p v100 --gpus=4")
	s.AwaitState(blocker, "RUNNING")
	mover := run(s, sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p k80,v100"})
	s.AwaitState(plain(s, "bob", "-J long -p k80 --gpus=3"), "RUNNING")
	byOwner := plain(s, "alice", "-J own-hold -p k80 --gpus=1 --qos=high --nice=20000 --hold")
	byAdmin := plain(s, "bob", "-J admin-hold -p k80 --gpus=1 --qos=high --nice=40000")
	s.Run("root", "scontrol hold "+byAdmin)
	last := plain(s, "alice", "-J last -p k80 --gpus=1")
	plain(s, "alice", "-J never -p k80 --gpus=1 --nice=5000")
	nice := plain(s, "bob", "-J nice -p k80 --gpus=1 --qos=high --nice=60000")
	high := plain(s, "alice", "-J high -p k80 --gpus=1 --qos=high")
	debug := plain(s, "bob", "-J debug -p debug -x v1 --gpus=1")
	look()

	s.Run("root", "scancel "+blocker)
	if withGavel {
		awaitMove(s, mover, "v100")
		awaitNoGuard(s)
	} else {
		s.Run("root", "scancel "+mover)
	}
	look(debug)

	// One k80 passes from job to job.
	s.Run("root", "scancel "+debug)
	look(high)
	s.Run("alice", "scontrol release "+byOwner+"; scancel "+high)
	look(byOwner)
	s.Run("root", "scancel "+byOwner)
	look(nice)
	s.Run("root", "scontrol release "+byAdmin+"; scancel "+nice)
	look(byAdmin)
	s.Run("root", "scancel "+byAdmin)
	look(last)

	scavenger := plain(s, "bob", "-J scavenger -p scavenger -w v1 --gpus=3")
	look(scavenger)
	urgent := plain(s, "alice", "-J urgent -p v100 --gpus=3")
	s.AwaitJob(scavenger, "its pre-emption", func(j sandbox.Job) bool { return j.State == "PENDING" && j.Restarts == 1 })
	look(urgent)
	if withGavel {
		checkWrites(t, s, mover)
	}
	return seen
}

// A large job waits for v1, where one GPU is idle. Only a job that will be gone in time may have it.
func TestAJobForWhichNodesAreClearedStartsNoLater(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, university("v1", "k1"), func(t *testing.T, s *sandbox.Sandbox) {
		long := runIn(s, "v100", sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p k80,v100 -t 120"})[0]
		blocker := plain(s, "bob", "-p v100 --gpus=3 -t 60")
		s.AwaitState(blocker, "RUNNING")
		large := plain(s, "bob", "-p v100 --gpus=4 -t 60")
		plan := func() string { return s.Run("root", "squeue -h -o '%S %Y' -j "+large) }
		s.StartController(cooperative)
		var bySlurmAlone string
		s.Await("Slurm's plan", func() bool { bySlurmAlone = plan(); return strings.HasSuffix(bySlurmAlone, " v1") })
		s.AwaitRounds(3)

		short := runIn(s, "v100", sandbox.Training{Model: gainer, GPUs: 1, Sbatch: "-p k80,v100 -t 20"})[0]
		plain(s, "bob", "-J queue -p k80 --gpus=1 --array=1-8")
		awaitMove(s, short, "v100")
		awaitNoGuard(s)
		s.AwaitRounds(1)
		s.Await("the same plan as before", func() bool { return plan() == bySlurmAlone })

		s.Run("root", "scancel "+short)
		s.AwaitRounds(2)
		s.Run("root", "scancel "+blocker)
		s.AwaitState(large, "RUNNING")
		if job := s.Job(long); job.Restarts != 0 {
			t.Errorf("the long job was moved to %s", job.Nodes)
		}
		checkWrites(t, s, short)
	})
}
