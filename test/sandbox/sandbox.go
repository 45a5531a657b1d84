// Package sandbox runs a real Slurm cluster with fake GPUs on this machine, in
// namespaces of its own, with Gavel's programs and the trainer installed.
//
// The nodes are v1 and v2 (4 v100 each), p1 and p2 (4 p100), k1 (4 k80) and k2
// (2 k80, 2 p100), all in the partition "gpu". The switch leaf1 joins v1, p1 and
// k1, and leaf2 the others. The users are alice (accounts research/vision and
// prod), bob (research/nlp) and gavel, the administrator who runs the controller.
//
// It needs Linux, and root or sudo. docs/sandbox.md lists the GAVEL_SANDBOX_*
// variables that it reads.
package sandbox

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// T is the part of testing.TB that a sandbox needs. Main offers it to programs.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Options change the cluster before it starts.
type Options struct {
	// Release is 24.11 if empty. GAVEL_SANDBOX_PRODUCTION=1 applies Production to
	// every sandbox, and so makes it 26.05.
	Release Release
	// Cgroups tracks a job's processes by cgroup, and confines its devices and
	// memory. A job gets 100 MB for each CPU unless it asks for more.
	Cgroups bool
	// Prolog and Epilog are how long those scripts take on each node. 0 is none.
	Prolog, Epilog time.Duration
	// University replaces the partition "gpu" by v100, p100 and k80, which Configure
	// then names, and by scavenger below them and debug and owner above. Priority is
	// multifactor, the QOS are normal and high, and k2 has 4 k80.
	University bool
	// Conf holds lines for slurm.conf. Each replaces the line with its key (for
	// a node or partition, its name) or is added. "NodeName=k2" alone removes one.
	Conf []string
	// Nodes, if set, keeps only these nodes. A small cluster is cheaper to fill.
	Nodes []string
	// Files maps paths inside to contents. Those that begin with "#!" can be run.
	Files map[string]string
	// JobSubmit is the text of a job_submit.lua to turn on.
	JobSubmit string
	// Mounts maps paths inside to the host's files or folders, shown read-only.
	Mounts map[string]string
	// Clocks gives daemons, named as for StopDaemon, clocks of their own that are so far ahead of the machine's.
	Clocks map[string]time.Duration
	// Bare leaves out gavel-slurmctl and gavel-srun.
	Bare bool
}

// Sandbox is a running cluster. Its methods end the test when they fail, so a
// subtest calls them on For(t).
type Sandbox struct {
	t T
	*instance
}

// instance is what all views of a sandbox share.
type instance struct {
	options Options

	pid    string // of its init, on the host
	state  string // a folder on the host
	client *http.Client
	token  string // root's

	mu        sync.Mutex
	processes int
	// steps sums the calls of StepClock, by daemon.
	steps map[string]time.Duration
}

// Start boots a cluster, which lasts until the end of the test. Where it cannot
// run it skips the test, or fails it if CI is "true".
func Start(t T, options Options) *Sandbox {
	t.Helper()
	if err := usable(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("%v", err)
		}
		t.Skipf("%v", err)
	}
	options = options.withDefaults()
	s := &Sandbox{t: t, instance: &instance{options: options, steps: map[string]time.Duration{}}}
	root, err := rootFileSystem(options.Release)
	s.must(err)
	mounts, err := programs(options.Bare)
	s.must(err)
	for inside, host := range options.Mounts {
		host, err := filepath.Abs(host)
		s.must(err)
		mounts = append(mounts, host+":"+inside)
	}
	t.Cleanup(takeSlot())

	s.state, err = os.MkdirTemp("", "gavel-sandbox-")
	s.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(s.state) })
	s.must(s.prepare())
	s.must(s.boot(root, mounts))
	t.Cleanup(s.dumpOnFailure)
	s.connect()
	if _, isProgram := t.(*program); !isProgram {
		t.Logf("%s", s.Run("root", "sinfo -V")) // Debian's testing suite moves on
	}
	return s
}

// For returns a view of the sandbox that reports to t, a subtest.
func (s *Sandbox) For(t T) *Sandbox {
	return &Sandbox{t: t, instance: s.instance}
}

func (s *Sandbox) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("sandbox: %v", err)
	}
}

// prepare fills the state folder as the boot script expects.
func (s *Sandbox) prepare() error {
	files, err := s.options.files()
	if err != nil {
		return err
	}
	for path, text := range files {
		path = filepath.Join(s.state, "files", path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
		if err := os.Chmod(path, modeOf(text)); err != nil {
			return err
		}
	}
	rest := filepath.Join(s.state, "rest")
	if err := os.Mkdir(rest, 0o700); err != nil {
		return err
	}
	return os.Chmod(rest, 0o777) // slurmrestd runs as a user of the sandbox
}

func modeOf(text string) os.FileMode {
	if strings.HasPrefix(text, "#!") {
		return 0o755
	}
	return 0o644
}

func (s *Sandbox) boot(root string, mounts []string) error {
	args, cgroups := []string{"unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child"}, "none"
	if s.options.Cgroups {
		cgroups = cgroupVersion()
		args = append([]string{Path("test/sandbox/cgroups"), cgroups}, args...)
	}
	args = append(args, Path("test/sandbox/boot"), root, filepath.Join(cache(), "mnt"), s.state, cgroups)
	cmd := asRoot(append(args, mounts...)...)
	// Ctrl-C must reach only us, or the cluster would vanish under our clean-up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: os.Geteuid() == 0}
	var log bytes.Buffer
	cmd.Stderr = &log
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the cluster did not start: %w\n%s", cmd.Wait(), &log)
	}
	s.pid = strings.TrimSpace(line)
	s.t.Cleanup(func() {
		_ = lifeline.Close()
		_ = cmd.Wait()
	})
	return nil
}

// dumpOnFailure logs what one would look at first, before it is gone.
func (s *Sandbox) dumpOnFailure() {
	if !s.t.Failed() {
		return
	}
	out, _ := s.Try("root", `exec 2>&1; set +e
		timeout 5 sinfo -o '%N %T %E'
		timeout 5 squeue -t all -O jobarrayid:8,name:14,state:11,reason:20,restartcnt:4,nodelist:9,admin_comment:200 | sed 's/ *$//' | head -n 30
		tail -v -n 30 /var/log/gavel/* | cut -c -300
		echo '==> the last writes and errors in the audit log <=='
		jq -r 'select(.write or .error) | "\(.time[11:23]) job \(.job) \(.status) \(.reason) \(.error // "")"' /var/lib/gavel/audit.log | tail -n 50
		echo '==> slurmctld <=='
		grep -vE '_update_job|update_job: complete' /var/log/slurm/slurmctld.log | tail -n 30 | cut -c -200
		grep -H error /var/log/slurm/[vpk][0-9].log | tail -n 20
		ls -t /home/*/slurm-*.out | head -n 8 | xargs -r tail -v -n 8`)
	s.t.Logf("the sandbox at the end:\n%s", out)
}
