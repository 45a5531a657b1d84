package sandbox

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestAmend(t *testing.T) {
	got := amend("KillWait=5\nNodeName=a CPUs=1\nNodeName=b CPUs=1\n", []string{"killwait=1", "NodeName=a", "NodeName=c CPUs=2"})
	if diff := cmp.Diff("killwait=1\nNodeName=b CPUs=1\nNodeName=c CPUs=2\n", got); diff != "" {
		t.Error(diff)
	}
}

func TestSandbox(t *testing.T) {
	t.Parallel()
	s := Start(t, Options{
		Bare:      true,
		Nodes:     []string{"v1", "k2"},
		JobSubmit: "function slurm_job_submit(job) job.comment = 'seen' return slurm.SUCCESS end\nfunction slurm_job_modify() return slurm.SUCCESS end",
		Files:     map[string]string{"/usr/local/bin/greet": "#!/bin/sh\necho hello $USER"},
		Mounts:    map[string]string{"/mnt/conf": "conf"},
	})
	t.Run("options", func(t *testing.T) {
		got := s.For(t).Run("alice", "greet; sinfo -h -o '%N %T'; ls /mnt/conf/gres.conf; stat -c %a /tmp /etc")
		if diff := cmp.Diff("hello alice\nk2,v1 idle\n/mnt/conf/gres.conf\n1777\n755", got); diff != "" {
			t.Error(diff)
		}
		if _, err := s.Try("root", "touch /mnt/conf/new"); err == nil {
			t.Error("a mount can be written to")
		}
	})
	t.Run("the trainer knows its device and outlasts restarts of Slurm", func(t *testing.T) {
		s := s.For(t)
		id := s.Sbatch("bob", "--gpus=p100:1", "--wrap", "trainer --until stop")
		s.Await("a step", func() bool { return s.Journal(id).Steps() > 0 })
		for _, daemon := range []string{"slurmctld", "slurmrestd", "k2"} {
			s.RestartDaemon(daemon)
		}
		s.WriteFile("bob", "stop", "")
		job, j := s.AwaitState(id, "COMPLETED"), s.Journal(id)
		if len(j) != 1 || j[0].GPUType != "p100" || j[0].Node != "k2" || job.Comment != "seen" {
			t.Errorf("journal %+v, job %s", j, job.Raw)
		}
	})
	t.Run("a process takes signals", func(t *testing.T) {
		p := s.For(t).Spawn("alice", "sleep", "600")
		p.Signal(syscall.SIGSTOP)
		p.Signal(syscall.SIGCONT)
		if got := p.Stop(); got != 128+int(syscall.SIGTERM) {
			t.Errorf("status %d", got)
		}
	})
	t.Run("slurmrestd answers on the host", func(t *testing.T) {
		response, err := http.Get(s.For(t).URL() + "/slurm/v0.0.42/ping/")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusUnauthorized {
			t.Errorf("without a token: %s", response.Status)
		}
	})
}

func TestCgroupsConfineAJob(t *testing.T) {
	t.Parallel()
	OnBothReleases(t, Options{Bare: true, Nodes: []string{"k2"}}.Production(), func(t *testing.T, s *Sandbox) {
		s.RestartDaemon("k2")
		id := s.Sbatch("bob", "--gpus=p100:1", "--wrap", "echo $CUDA_VISIBLE_DEVICES; find /dev/fakegpu[0-3] -readable; trainer --steps 1")
		s.AwaitState(id, "COMPLETED")
		if out, run := s.Output(id), s.Journal(id)[0]; !strings.HasPrefix(out, "0\n/dev/fakegpu2") || strings.Count(out, "fakegpu") != 1 ||
			run.GPUType != "p100" || !slices.Equal(run.Devices, []string{"2"}) {
			t.Errorf("the job printed %q, and ran as %+v", out, run)
		}
		s.AwaitState(s.Sbatch("bob", "--mem=50M", "--wrap", "head -c 200M /dev/zero | tail"), "OUT_OF_MEMORY")
	})
}

func TestPrologAndEpilogRun(t *testing.T) {
	t.Parallel()
	s := Start(t, Options{Bare: true, Nodes: []string{"v1"}, Prolog: time.Hour, Epilog: 2 * time.Hour})
	id := s.Sbatch("bob", "--wrap", "true")
	s.Await("the prolog", func() bool { _, err := s.Try("root", "pgrep -xf '/bin/sleep 3600'"); return err == nil })
	if got := s.Run("root", "scontrol show config | grep ^Epilog.*/; tail -n 1 /etc/slurm/epilog"); !strings.HasSuffix(got, "= /etc/slurm/epilog\nexec /bin/sleep 7200") {
		t.Errorf("the epilog: %s", got)
	}
	if job := s.Job(id); job.Ended() {
		t.Errorf("the job is %s before its prolog has ended", job.State)
	}
}

func TestUniversity(t *testing.T) {
	t.Parallel()
	OnBothReleases(t, Options{Bare: true, University: true, Cgroups: true}, func(t *testing.T, s *Sandbox) {
		got := s.Run("root", "sinfo -h -p v100,p100,k80 -o '%R %N %G %T' | sed 's/,shard[^ ]*//' | sort")
		if diff := cmp.Diff("k80 k[1-2] gpu:k80:4 idle\np100 p[1-2] gpu:p100:4 idle\nv100 v[1-2] gpu:v100:4 idle", got); diff != "" {
			t.Error(diff)
		}
		submit := func(user string, args ...string) string {
			return s.Sbatch(user, append(args, "--nodelist=v2", "--gpus=4", "--wrap", "sleep 600")...)
		}
		guest := submit("bob", "--partition=scavenger")
		s.AwaitState(guest, "RUNNING")
		running := submit("alice", "--partition=owner", "--account=prod")
		s.AwaitState(running, "RUNNING")
		if job := s.Job(guest); job.Restarts != 1 {
			t.Errorf("the scavenger is %s after %d restarts", job.State, job.Restarts)
		}
		normal, high, debug := submit("bob"), submit("bob", "--qos=high"), submit("bob", "--partition=debug")
		for _, next := range []string{debug, high, normal} {
			s.Run("root", "scancel "+running)
			s.AwaitState(next, "RUNNING")
			running = next
		}
	})
}
