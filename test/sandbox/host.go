package sandbox

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Path returns the absolute path of a file of this repository.
func Path(name string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", name)
}

func cache() string {
	return cmp.Or(os.Getenv("GAVEL_SANDBOX_CACHE"), "/var/cache/gavel-sandbox")
}

func asRoot(args ...string) *exec.Cmd {
	if os.Geteuid() != 0 {
		args = append([]string{"sudo", "--non-interactive"}, args...)
	}
	return exec.Command(args[0], args[1:]...)
}

// usable says why no sandbox can run here, if none can.
var usable = sync.OnceValue(func() error {
	if runtime.GOOS != "linux" {
		return errors.New("the Slurm sandbox needs Linux")
	}
	if asRoot("true").Run() != nil {
		return errors.New(`the Slurm sandbox needs root: run as root, or run "sudo -v" first`)
	}
	out, err := asRoot("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "true").CombinedOutput()
	if err != nil {
		return fmt.Errorf("the Slurm sandbox needs namespaces, which a container has only if it is privileged: %w: %s", err, bytes.TrimSpace(out))
	}
	return nil
})

// cgroupVersion is v1 on a hybrid host too, where slurmd refuses v2.
func cgroupVersion() string {
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		return "v2"
	}
	return "v1"
}

func rootFileSystem(release Release) (string, error) {
	suite, ok := suites[release]
	if !ok {
		return "", fmt.Errorf("there is no root file system with Slurm %s", release)
	}
	cmd := asRoot(Path("test/sandbox/root/make"), cache(), suite, os.Getenv("GAVEL_SANDBOX_MIRROR"))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("making the root file system: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// build runs a command in the repository, one at a time among test processes.
// Go leaves an up-to-date program alone, so only the first of them pays.
func build(args ...string) error {
	if err := os.MkdirAll(Path("bin"), 0o755); err != nil {
		return err
	}
	cmd := exec.Command("flock", append([]string{"bin"}, args...)...)
	cmd.Dir = Path(".")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return nil
}

var (
	buildGavel   = sync.OnceValue(func() error { return build("scripts/tree", "bin/sandbox/gavel") })
	buildTrainer = sync.OnceValue(func() error {
		return build("env", "CGO_ENABLED=0", "go", "build", "-buildvcs=false", "-o", "bin/sandbox/trainer", "./test/trainer")
	})
)

// programs builds the programs and returns the mounts that install them.
func programs(bare bool) ([]string, error) {
	mounts := []string{Path("bin/sandbox/trainer") + ":/usr/local/bin/trainer"}
	if bare {
		return mounts, buildTrainer()
	}
	return append(mounts, Path("bin/sandbox/gavel")+":/opt/gavel"), errors.Join(buildTrainer(), buildGavel())
}

// takeSlot waits until few enough sandboxes are up in our process group, which has
// all the tests of one command. A slot is an abstract socket, which dies with its process.
func takeSlot() (release func()) {
	limit, err := strconv.Atoi(os.Getenv("GAVEL_SANDBOX_LIMIT"))
	if err != nil || limit < 1 {
		limit = min(5*runtime.NumCPU(), 24) // a sandbox mostly waits
	}
	for {
		for slot := range limit {
			if l, err := net.Listen("unix", fmt.Sprintf("@gavel-sandbox-%d-%d", syscall.Getpgrp(), slot)); err == nil {
				return func() { _ = l.Close() }
			}
		}
		time.Sleep(poll)
	}
}
