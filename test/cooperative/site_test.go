package cooperative

import (
	"flag"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var full = flag.Bool("full", false, "make over 100 hand-overs, and kill the controller in each phase of one")

const (
	cooperative = "mode: cooperative"
	swapping    = cooperative + "\nmax_slowdown: 1.5"
)

var (
	gainer      = sandbox.Model{Name: "gainer", V100: 8, P100: 4, K80: 1}
	indifferent = sandbox.Model{Name: "indifferent", V100: 2.2, P100: 1, K80: 2}
)

// university has the given nodes. Its backfill scheduler runs often, so that it
// gets many chances to take a GPU in the middle of a hand-over.
func university(nodes ...string) sandbox.Options {
	return sandbox.Options{University: true, Nodes: nodes, Conf: []string{"SchedulerParameters=batch_sched_delay=0,bf_interval=2"}}.Production()
}

// plain submits a job without gavel-srun that runs until it is cancelled.
func plain(s *sandbox.Sandbox, user, options string) string {
	return s.Sbatch(user, append(strings.Fields(options), "--wrap", "exec sleep 3000")...)
}

// run submits a job and waits for it to run.
func run(s *sandbox.Sandbox, job sandbox.Training) string {
	id := s.Submit(job)
	s.AwaitState(id, "RUNNING")
	return id
}

// runIn has Slurm start jobs in one of the partitions that they name, by closing the others meanwhile.
func runIn(s *sandbox.Sandbox, closed string, jobs ...sandbox.Training) []string {
	const set = `for p in $1; do scontrol update partition=$p state=$2; done`
	s.Run("root", set, closed, "down")
	var ids []string
	for _, job := range jobs {
		ids = append(ids, s.Submit(job))
	}
	for _, id := range ids {
		s.AwaitState(id, "RUNNING")
	}
	s.Run("root", set, closed, "up")
	return ids
}

// awaitMove waits until a job trains on a GPU type, and nothing is left of its move but the pin.
func awaitMove(s *sandbox.Sandbox, id, gpuType string) sandbox.Job {
	job := s.AwaitJob(id, "a move to "+gpuType, func(j sandbox.Job) bool {
		return j.State == "RUNNING" && j.GPUType() == gpuType && j.Nice == 0 && !strings.Contains(j.AdminComment, `"move"`)
	})
	s.Await("its first step there", func() bool {
		runs := s.Journal(id)
		return len(runs) > 0 && runs[len(runs)-1].GPUType == gpuType && runs[len(runs)-1].To > runs[len(runs)-1].From
	})
	return job
}

func guards(s *sandbox.Sandbox) int {
	return strings.Count(s.Run("root", "scontrol --oneliner show reservation"), "State=ACTIVE")
}

func awaitNoGuard(s *sandbox.Sandbox) {
	s.Await("the guards to come down", func() bool { return guards(s) == 0 })
}

// checkWrites fails the test on a hold, and on a write to any job but the given ones.
func checkWrites(t *testing.T, s *sandbox.Sandbox, movable ...string) {
	t.Helper()
	for _, request := range s.Audit() {
		if request.Write && (!slices.Contains(movable, request.Job) || strings.Contains(request.Body, `"hold"`)) {
			t.Errorf("the controller sent %s", request.Line)
		}
	}
}

func checkEachStepOnce(t *testing.T, s *sandbox.Sandbox, ids ...string) {
	t.Helper()
	for i, runs := range s.Journals(ids) {
		if err := runs.ExactlyOnce(runs.Steps()); err != nil || runs.Steps() == 0 {
			t.Errorf("job %s, after %d steps: %v", ids[i], runs.Steps(), err)
		}
	}
}

func waitingJobs(t *testing.T, s *sandbox.Sandbox, name string) int {
	t.Helper()
	n, err := strconv.Atoi(s.Run("root", `squeue -h -r -t pending -n "$1" | wc -l`, name))
	if err != nil {
		t.Fatal(err)
	}
	return n
}
