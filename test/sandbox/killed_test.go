package sandbox

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestNothingOutlivesAKilledTest(t *testing.T) {
	t.Parallel()
	if os.Getenv("GAVEL_SANDBOX_VICTIM") != "" {
		s := Start(t, Options{Bare: true, Nodes: []string{"v1"}, Cgroups: true})
		s.AwaitState(s.Sbatch("bob", "--gpus=1", "--wrap", "sleep 600"), "RUNNING")
		fmt.Println("up", s.pid, s.state, strings.Join(s.cgroupDirs(), " "))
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
	if len(fields) < 4 || fields[0] != "up" {
		t.Fatalf("the victim said %q", line)
	}
	defer os.RemoveAll(fields[2])
	// The init of a process namespace is the last to go.
	if !within(patience, poll, func() bool { return !exists("/proc/" + fields[1]) }) {
		t.Error("the sandbox is still up")
	}
	if !within(patience, poll, func() bool { return !slices.ContainsFunc(fields[3:], exists) }) {
		t.Errorf("some of %v are left", fields[3:])
	}
}

func TestLeftoverCgroupsAreSwept(t *testing.T) {
	t.Parallel()
	s := Start(t, Options{Bare: true, Nodes: []string{"v1"}, Cgroups: true})
	run := func(script string) []string {
		out, _ := asRoot(Path("test/sandbox/cgroups"), cgroupVersion(), "sh", "-c", script).Output()
		return strings.Fields(string(out))
	}
	left := run(`cat "$GAVEL_CGROUPS"; kill -KILL $PPID`)
	if len(left) == 0 {
		t.Fatal("no cgroup was made")
	}
	run("true")
	if slices.ContainsFunc(left, exists) {
		t.Errorf("some of %v are left", left)
	}
	s.AwaitState(s.Sbatch("bob", "--gpus=1", "--wrap", "true"), "COMPLETED")
}

// cgroupDirs returns the host's directories of the sandbox's cgroups.
func (s *Sandbox) cgroupDirs() []string {
	const script = `cat /run/gavel-sandbox/"$(grep -om 1 'gavel-sandbox-\w*' /proc/$0/cgroup)"`
	return strings.Fields(s.output(asRoot("sh", "-c", script, s.pid), script))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
