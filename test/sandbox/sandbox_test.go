package sandbox

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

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

func TestNothingOutlivesAKilledTest(t *testing.T) {
	t.Parallel()
	if os.Getenv("GAVEL_SANDBOX_VICTIM") != "" {
		s := Start(t, Options{Bare: true, Nodes: []string{"v1"}})
		fmt.Println("up", s.pid, s.state)
		s.Spawn("root", "sleep", "600").Wait()
	}
	if err := usable(); err != nil {
		t.Skip(err)
	}
	victim := exec.Command(os.Args[0], "-test.run", t.Name())
	victim.Env = append(os.Environ(), "GAVEL_SANDBOX_VICTIM=1")
	out, err := victim.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := victim.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	_ = victim.Process.Kill()
	_ = victim.Wait()
	fields := strings.Fields(line)
	if len(fields) != 3 || fields[0] != "up" {
		t.Fatalf("the victim said %q", line)
	}
	defer os.RemoveAll(fields[2])
	// The init of a process namespace is the last to go.
	if !within(patience, func() bool { _, err := os.Stat("/proc/" + fields[1]); return err != nil }) {
		t.Error("the sandbox is still up")
	}
}
