package scale

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func count(audit []sandbox.Request, holds func(sandbox.Request) bool) int {
	return len(slices.DeleteFunc(slices.Clone(audit), func(r sandbox.Request) bool { return !holds(r) }))
}

func checkNeverReadWhole(t *testing.T, s *sandbox.Sandbox, array string) {
	t.Helper()
	for _, r := range s.Audit() {
		if !r.Write && strings.HasSuffix(r.Path, "/job/"+array) {
			t.Errorf("the array is read whole: %s", r.Line)
		}
	}
}

func TestALongQueueIsTakenOverFromOneListing(t *testing.T) {
	const gpuJobs = 100
	options := sandbox.Options{Nodes: []string{"k1"}, Conf: []string{CPUPartition}}
	sandbox.OnBothReleases(t, options, func(t *testing.T, s *sandbox.Sandbox) {
		array := s.Sbatch("alice", "--array=1-2", "--gpus=2", "--wrap", "sleep 3600")
		s.Await("the GPUs to fill", func() bool { return Started(s) == 2 })
		submit := func(options ...string) string {
			return s.Sbatch("alice", append(options, "--gpus=1", "--wrap", "true")...)
		}
		const odd = "two\nlines|~ and (null)"
		for range 10 {
			submit()
		}
		named, held, late, noted := submit("--job-name", odd, "--comment", odd), submit("--hold"), submit("--begin=now+1hour"), submit()
		s.Run("root", `scontrol update "JobId=$1" "AdminComment=the site's"`, noted)
		Submit(s, "alice", gpuJobs, "true", `{"tres_per_job": "gres/gpu:1"}`)
		SubmitCPUJobs(s, 400)    // so many that only the running jobs are watched at each tick
		queue := func() string { // An erased comment is empty, and one that was never set is "(null)".
			return s.Run("root", "squeue -h -t PD -S i -O 'JobId:|,Name:|,admin_comment:|,Nice:|,tres-per-job' | sed 's/|(null)//g; s/||*/|/g'")
		}
		before, begin := queue(), s.Run("root", `squeue -h -j "$1" -O EligibleTime`, late)

		controller := s.StartController("round: 1m")
		s.Await("the queue to be parked", func() bool {
			return count(s.Audit(), func(r sandbox.Request) bool { return strings.HasPrefix(r.Reason, "park:") }) >= gpuJobs+12
		})
		read := map[string]bool{}
		for _, r := range s.Audit() {
			if _, id, ok := strings.Cut(r.Path, "/job/"); ok && !r.Write && strings.HasPrefix(r.Reason, "it is new") {
				read[id] = true
			}
		}
		if len(read) > 30 {
			t.Errorf("%d new jobs were read one by one", len(read))
		}
		jobs := map[string]status.Job{}
		s.Await("all jobs in the status", func() bool {
			for _, j := range s.Status().Jobs {
				jobs[j.ID] = j
			}
			return len(jobs) == gpuJobs+16
		})
		if jobs[named].Name != odd || !strings.Contains(jobs[held].Reason, "held by its owner") || !strings.Contains(jobs[late].Reason, "may not begin") {
			t.Errorf("the status has %+v, %+v and %+v", jobs[named], jobs[held], jobs[late])
		}
		s.Await("the last task to be watched by itself", func() bool {
			return count(s.Audit(), func(r sandbox.Request) bool { return strings.Contains(r.Path, "job_id="+array+"_2") && r.Status == 200 }) > 1
		})
		checkNeverReadWhole(t, s, array)

		controller.Kill()
		s.Slurmctl("release", "--all")
		if diff := cmp.Diff(before, queue()); diff != "" {
			t.Errorf("the queue (-before +after):\n%s", diff)
		}
		if parked := s.Run("root", "squeue -h -t PD -O EligibleTime | grep -c Unknown || true"); parked != "0" {
			t.Errorf("%s jobs are still parked", parked)
		}
		if now := s.Run("root", `squeue -h -j "$1" -O EligibleTime`, late); now != begin {
			t.Errorf("an owner's begin time of %s has become %s", begin, now)
		}
	})
}

func TestShortTasksAreLeftToSlurmUntilAnotherJobIsNext(t *testing.T) {
	sandbox.OnBothReleases(t, sandbox.Options{Nodes: []string{"k1"}}, func(t *testing.T, s *sandbox.Sandbox) {
		controller := s.StartController("priority: gavel")
		array := s.Sbatch("alice", "--array=1-1000", "--gpus=1", "--output=/dev/null", "--wrap", "sleep 1")
		standsBy := func() bool {
			return s.Run("root", `squeue -h -j "$1_1000" -O admin_comment:500 | grep -c '"standby":true' || true`, array) == "1"
		}
		s.Await("the array to stand by", standsBy)
		s.AwaitState(s.Sbatch("bob", "--gpus=4", "--wrap", "true"), "COMPLETED")
		s.Await("the array to stand by again", standsBy)

		// The tasks that were split off come first.
		awaitStarts := func(n int) {
			until := Started(s) + n
			s.Await(fmt.Sprint(n, " more starts"), func() bool { return Started(s) >= until })
		}
		awaitStarts(12)
		mark := len(s.Audit())
		awaitStarts(12)
		if i := slices.IndexFunc(s.Audit()[mark:], func(r sandbox.Request) bool { return r.Write && r.Job != array }); i >= 0 {
			t.Errorf("a task is written to: %s", s.Audit()[mark+i].Line)
		}
		checkNeverReadWhole(t, s, array)
		controller.Stop()
		if marked := s.Run("root", "squeue -h -t PD -O admin_comment | grep -c gavel || true"); marked != "0" {
			t.Errorf("%s waiting records keep a lease", marked)
		}
	})
}

func TestALargeArrayStartsOnIdleNodesOfItsFastestType(t *testing.T) {
	t.Parallel()
	const tasks = 150
	options := Cloud(80)
	options.JobSubmit = sandbox.GavelJobSubmit(t)
	options.Conf = append(options.Conf, "SchedulerParameters=batch_sched_delay=0,sched_interval=1,default_queue_depth=200")
	s := sandbox.Start(t, options)
	// The first reading of the array uses up a tick's time, as on a busy slurmctld. Its script must be read all the same.
	s.WriteFile("gavel", "/home/gavel/slow/scontrol", "#!/bin/sh\nexec scontrol \"$@\"\n")
	s.WriteFile("gavel", "/home/gavel/slow/squeue", `#!/bin/sh
case $1 in --json*) mkdir /home/gavel/slow/once 2>/dev/null && sleep 1 ;; esac
exec squeue "$@"
`)
	s.StartController("slurm: {scontrol: /home/gavel/slow/scontrol}")
	array := s.Sbatch("alice", fmt.Sprint("--array=1-", tasks), "--gpus=1", "--wrap", "gavel-srun --signal USR1 --throughputs v100=4,k80=1 sleep 3600")
	s.Await("all tasks to start", func() bool { return Started(s) == tasks })
	if types := s.Run("root", "squeue -h -o %N | cut -d- -f1 | sort -u"); types != "v100" {
		t.Errorf("they run on %q", types)
	}
	if writes := count(s.Audit(), func(r sandbox.Request) bool { return r.Write }); writes > tasks/5 {
		t.Errorf("%d writes", writes)
	}
	s.Await("the controller to see them all run", func() bool {
		jobs := s.Status().Jobs
		return len(jobs) == tasks && !slices.ContainsFunc(jobs, func(j status.Job) bool { return j.State != "running" })
	})
	checkNeverReadWhole(t, s, array)
}
