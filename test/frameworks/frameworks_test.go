// Package frameworks moves programs on the real PyTorch, Lightning, Trainer and
// submitit between the GPU types of the sandbox.
package frameworks

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/test/byhand"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// Every example takes 64 steps an epoch.
const epochs = 5

// The nodes share one network and two cores.
const environment = `export PATH=/opt/frameworks/bin:$PATH PYTHONPATH=/opt/site
	export OMP_NUM_THREADS=1 MASTER_ADDR=127.0.0.1 GLOO_SOCKET_IFNAME=lo`

// frameworks returns the prefix in which PyTorch is installed.
func frameworks(t *testing.T) string {
	t.Helper()
	setup := exec.CommandContext(t.Context(), "./setup.sh")
	var log bytes.Buffer
	setup.Stderr = &log
	prefix, err := setup.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 3 && os.Getenv("CI") != "true" {
		t.Skip("installing PyTorch needs micromamba, mamba or conda")
	}
	if err != nil {
		t.Fatalf("setup.sh: %v\n%s", err, &log)
	}
	return strings.TrimSpace(string(prefix))
}

func TestPythonPackage(t *testing.T) {
	t.Parallel()
	tests := exec.CommandContext(t.Context(), frameworks(t)+"/bin/python", "-m", "unittest")
	tests.Dir = sandbox.Path("contrib/python")
	// Linux shares the CPU by session, and every daemon of every sandbox has its own.
	tests.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if out, err := tests.CombinedOutput(); err != nil || bytes.Contains(out, []byte("skipped")) {
		t.Fatalf("python -m unittest: %v\n%s", err, out)
	}
}

// A stay is one run of a job, which is moved after so many steps.
type stay struct {
	steps   int
	gpuType string
	nodes   []string
}

func TestExamples(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Mounts: map[string]string{
		"/opt/frameworks": frameworks(t),
		"/src/python":     sandbox.Path("contrib/python"),
		"/src/testdata":   "testdata",
	}})
	s.Run("root", environment+`
		cp -r --no-preserve=mode /src/python /src/testdata/paced.py /opt
		python -m pip install --quiet --no-index --no-build-isolation --target /opt/site /opt/python`)

	t.Run("plain PyTorch ends with the same weights", func(t *testing.T) {
		t.Parallel()
		s := s.For(t)
		example := fmt.Sprintf("/opt/python/examples/plain.py --epochs %d --output", epochs)
		whole := submit(s, "python "+example+" plain-whole.pt", "--gres=gpu:1")
		// The stops fall in mid-epoch, on an epoch's last step, and in a resumed run's second epoch.
		output := moveThrough(t, s, example+" plain-moved.pt",
			stay{20, "v100", []string{"v1"}}, stay{44, "k80", []string{"k1"}}, stay{70, "p100", []string{"p1"}}, stay{0, "v100", []string{"v2"}})
		if diff := cmp.Diff([]int{20, 64, 134}, numbers(output, `resumed after step (\d+)`)); diff != "" {
			t.Errorf("steps at which it resumed (-want +got):\n%s", diff)
		}
		compare(t, s, whole, output, "plain")
	})

	t.Run("two-node DDP ends with the same weights", func(t *testing.T) {
		t.Parallel()
		s := s.For(t)
		example := fmt.Sprintf("/opt/python/examples/ddp.py --epochs %d --output", epochs)
		whole := submit(s, "srun python "+example+" ddp-whole.pt", "--gres=gpu:1", "--nodes=2", "--ntasks=2")
		output := moveThrough(t, s, example+" ddp-moved.pt",
			stay{20, "p100", []string{"p1", "p2"}}, stay{50, "v100", []string{"v1", "v2"}},
			stay{10, "k80", []string{"k1", "k2"}}, stay{0, "p100", []string{"p1", "p2"}})
		if resumed := numbers(output, `resumed after step (\d+)`); len(resumed) != 3 {
			t.Errorf("resumed at steps %v, want three of them", resumed)
		}
		compare(t, s, whole, output, "ddp")
	})
}

func submit(s *sandbox.Sandbox, command string, options ...string) string {
	return s.Sbatch("alice", append(options, "--wrap", environment+"\n"+command)...)
}

// moveThrough runs a script under the wrapper, through the stays to its end, and returns its output.
func moveThrough(t *testing.T, s *sandbox.Sandbox, script string, stays ...stay) string {
	t.Helper()
	var limits []string
	for _, stay := range stays[:len(stays)-1] {
		limits = append(limits, strconv.Itoa(stay.steps))
	}
	nodes := strconv.Itoa(len(stays[0].nodes))
	id := submit(s, fmt.Sprintf("gavel-srun python /opt/paced.py %s %s", strings.Join(limits, ","), script),
		"--hold", "--gres=gpu:1", "--nodes="+nodes, "--ntasks="+nodes)

	controller := byhand.New(t, s)
	controller.Place(id, stays[0].gpuType, 1, stays[0].nodes...)
	for run, next := range stays[1:] {
		controller.AwaitMovable(id) // far cheaper than reading the output all through start-up
		line := fmt.Sprintf("run %d waits on %s", run, stays[run].gpuType)
		s.AwaitJob(id, line, func(sandbox.Job) bool { return strings.Contains(s.Output(id), line) })
		controller.Move(id, next.gpuType, next.nodes...)
	}
	if job := s.AwaitState(id, "COMPLETED"); job.Restarts != len(limits) {
		t.Errorf("the job restarted %d times, want %d", job.Restarts, len(limits))
	}
	return s.Output(id)
}

// compare checks a moved job's losses and weights against those of an uninterrupted job.
func compare(t *testing.T, s *sandbox.Sandbox, whole, movedOutput, name string) {
	t.Helper()
	s.AwaitState(whole, "COMPLETED")
	losses := regexp.MustCompile(`epoch \d+: loss \S+`)
	want, got := losses.FindAllString(s.Output(whole), -1), losses.FindAllString(movedOutput, -1)
	if len(want) != epochs || !slices.Equal(want, got) {
		t.Errorf("the moved job printed %q, and the uninterrupted one %q", got, want)
	}
	// A PyTorch file is a zip archive with the raw bytes of each tensor under data/.
	const tensors = `python3 -c 'import sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
print(*(archive.read(name).hex() for name in archive.namelist() if "/data/" in name))' "$1"`
	if want := s.Run("alice", tensors, name+"-whole.pt"); want == "" || want != s.Run("alice", tensors, name+"-moved.pt") {
		t.Error("the moved job's weights differ from the uninterrupted one's")
	}
}

// numbers returns what the pattern's group matches in the output.
func numbers(output, pattern string) []int {
	var found []int
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(output, -1) {
		number, _ := strconv.Atoi(match[1])
		found = append(found, number)
	}
	return found
}
