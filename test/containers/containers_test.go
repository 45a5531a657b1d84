// Package containers moves programs that run under the real Apptainer and bubblewrap, on a real Slurm.
package containers

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/container"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/test/byhand"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var (
	//go:embed testdata/train.py
	trainer string
	//go:embed testdata/images.sh
	makeImages string
)

const (
	path = "PATH=/opt/containers/bin:/usr/local/bin:/usr/sbin:/usr/bin"
	// No container sees this directory unless it is bound.
	environment = "export " + path + " GAVEL_CHECKPOINT_ROOT=/scratch APPTAINER_BIND=/usr\n"
	bwrap       = "bwrap --dev-bind / / --unshare-pid --die-with-parent"
)

// runtimes returns the prefix in which Apptainer and bubblewrap are installed.
func runtimes(t *testing.T) string {
	t.Helper()
	setup := exec.CommandContext(t.Context(), "./setup.sh")
	var log bytes.Buffer
	setup.Stderr = &log
	prefix, err := setup.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 3 && os.Getenv("CI") != "true" {
		t.Skip("installing Apptainer needs micromamba, mamba or conda")
	}
	if err != nil {
		t.Fatalf("setup.sh: %v\n%s", err, &log)
	}
	return strings.TrimSpace(string(prefix))
}

type cluster struct {
	*sandbox.Sandbox
	byhand.Controller
	t *testing.T
}

func TestContainers(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	s := sandbox.Start(t, sandbox.Options{
		Cgroups: true,
		Mounts:  map[string]string{"/opt/containers": runtimes(t), shared: shared},
		Files:   map[string]string{"/usr/local/bin/train.py": trainer, "/usr/local/bin/make-images": makeImages},
	})
	s.Run("root", "mkdir -m 1777 /scratch /images /elsewhere")
	s.Run("alice", path+" make-images")

	cases := map[string]func(cluster){
		"own PIDs, USR1":                 moves("USR1", "apptainer exec --pid /images/plain"),
		"an image file, TERM":            moves("TERM", "apptainer exec /images/plain.sif"),
		"containall, markers":            moves("markers", "apptainer exec --containall /images/plain.sif"),
		"cleanenv, the owner's srun":     moves("USR1", "srun apptainer exec --cleanenv --pid /images/plain"),
		"cleanenv, the wrapper's srun":   moves("USR1", "--checkpoint-dir '/elsewhere/a,b:c $d' -n1 -- apptainer exec --cleanenv /images/plain"),
		"bwrap, TERM":                    moves("TERM", bwrap),
		"bwrap, markers":                 moves("markers", bwrap),
		"a cancel, with an init":         cancels("apptainer exec --pid /images/plain.sif"),
		"a cancel, with a shell as init": cancels(bwrap + " --as-pid-1"),
		"SIGCONT all through a save":     ignoresSIGCONT,
		"a save runs out of memory":      diesSaving("greedy", "-n1 -- apptainer exec --pid /images/plain", "memory"),
		"a save crashes":                 diesSaving("crashing", "srun apptainer exec /images/plain", "SIGABRT"),
		"PYTHONPATH":                     func(c cluster) { pythonPath(c, shared) },
	}
	// They mostly wait, so more run at once than t.Parallel would allow on a small machine.
	var group errgroup.Group
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		group.Go(func() error {
			t.Run(name, func(t *testing.T) { cases[name](cluster{s.For(t), byhand.New(t, s), t}) })
			return nil
		})
	}
	_ = group.Wait()
}

// start submits a script of the trainer and a next line under a launcher, and waits for the trainer.
func (c cluster) start(how, launcher string) string {
	c.t.Helper()
	option := ""
	if signal, _, _ := strings.Cut(how, " "); signal != "markers" {
		option = "--signal " + signal
	}
	id := c.Sbatch("alice", "--gres=gpu:v100:1", "--mem=300", "--wrap", environment+
		fmt.Sprintf("exec gavel-srun %s %s bash -c 'python3 /usr/local/bin/train.py %s; echo event: next'", option, launcher, how))
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("job %s wrote:\n%s", id, c.Output(id))
		}
		_, _ = c.Try("alice", `scancel "$1"`, id)
	})
	c.AwaitMovable(id)
	c.AwaitJob(id, "the trainer", func(sandbox.Job) bool { return len(c.events(id)) > 0 })
	return id
}

func (c cluster) events(id string) (events []string) {
	for _, match := range regexp.MustCompile(`(?m)^event: (.*)$`).FindAllStringSubmatch(c.Output(id), -1) {
		events = append(events, match[1])
	}
	return events
}

func (c cluster) expect(id string, events ...string) {
	c.t.Helper()
	if diff := cmp.Diff(events, c.events(id)); diff != "" {
		c.t.Errorf("events (-want +got):\n%s", diff)
	}
}

// died returns what the tasks of a job that has been stopped have told their lead.
func (c cluster) died(id string) string {
	c.t.Helper()
	c.AwaitState(id, "PENDING")
	return c.Run("alice", `find /scratch/"$1" -name gavel-died -exec cat {} +`, id)
}

func moves(how, launcher string) func(cluster) {
	return func(c cluster) {
		id := c.start(how, launcher)
		c.Order(id)
		if death := c.died(id); death != "" {
			c.t.Errorf("a good save is said to have died of %s", death)
		}
		c.Place(id, "p100", 1, "p1")
		c.AwaitState(id, "COMPLETED")
		c.expect(id, slices.DeleteFunc([]string{"ready", how, "saved", "resumed on p100", "next"}, func(e string) bool { return e == "markers" })...)
		if output := c.Output(id); regexp.MustCompile(`WARNING|INFO: +Environment`).MatchString(output) {
			c.t.Error("Apptainer complains")
		}
	}
}

// The controller repeats its SIGCONT, and Apptainer passes each on to the frozen script.
func ignoresSIGCONT(c cluster) {
	id := c.start("USR1", "srun apptainer exec --pid /images/plain")
	c.Order(id)
	c.AwaitJob(id, "the requeue", func(job sandbox.Job) bool {
		_, _ = c.Try("alice", `for _ in $(seq 20); do scancel --signal=CONT "$1".0; done`, id) // the step may have ended
		return job.State == "PENDING"
	})
	c.expect(id, "ready", "USR1", "saved")
}

func cancels(launcher string) func(cluster) {
	return func(c cluster) {
		id := c.start("TERM", launcher)
		c.Run("alice", `scancel "$1"`, id)
		c.AwaitState(id, "CANCELLED")
		c.expect(id, "ready", "TERM", "saved")
		var end string
		c.Await("the script's end in sacct", func() bool {
			end = c.Run("alice", `sacct -nP -j "$1".batch -o State,ExitCode | tail -n 1`, id)
			return end != "" && !strings.HasPrefix(end, "RUNNING")
		})
		if strings.HasSuffix(end, ":9") {
			c.t.Errorf("the wrapper did not end until Slurm killed it: %s", end)
		}
	}
}

func diesSaving(way, launcher, want string) func(cluster) {
	return func(c cluster) {
		id := c.start("USR1 "+way, launcher)
		c.Order(id)
		if death := c.died(id); death != want {
			c.t.Errorf("the task has told its lead %q, want %s", death, want)
		}
		c.expect(id, "ready", "USR1")
	}
}

// pythonPath runs Apptainer with the variables that the wrapper makes. dir is the same inside the sandbox.
func pythonPath(c cluster, dir string) {
	adapter := filepath.Join(dir, "adapter")
	for _, test := range []struct{ variable, arguments, want string }{
		{"", "/images/plain", ""},
		{"", "--cleanenv /images/python", ":/of/image"},
		{"PYTHONPATH=/of/job", "/images/plain", ":/of/job"},
		{"PYTHONPATH=/of/job", "--cleanenv /images/plain", ""},
		{"PYTHONPATH=/of/job", "/images/python", ":/of/image"},
		{"APPTAINERENV_PYTHONPATH=/of/owner:$PYTHONPATH", "--cleanenv /images/python", ":/of/owner:/of/image"},
		{"", "--env PYTHONPATH=/of/owner /images/python", ":/of/owner"},
		{"", "--containall --no-eval /images/python", ":/of/image"},
		{"", "--cleanenv /images/plain.sif", ""},
		{"", "--writable /images/plain", ""},
	} {
		env := jobenv.Env(strings.Fields(path + " APPTAINER_MOUNT=type=bind,src=/usr,dst=/usr,ro " + test.variable))
		command := "apptainer --silent exec " + test.arguments + " printenv PYTHONPATH"
		added := []string{"_GAVEL_ADAPTER=" + adapter}
		vars, err := container.Apptainer(env, added, command, dir)
		if (err != nil) != strings.Contains(command, "--writable") {
			c.t.Errorf("%s: the error is %v", command, err)
		}
		got, _ := c.Try("alice", `exec env "$@"`, slices.Concat(container.TaskEnv(env.With(added...).With(vars...)), strings.Fields(command))...)
		if got != adapter+test.want {
			c.t.Errorf("%s %s: got %q, want %q", test.variable, command, got, adapter+test.want)
		}
	}
}
