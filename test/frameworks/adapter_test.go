package frameworks

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/test/byhand"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const (
	lightning = "/src/lightning_script.py hydra.job.chdir=true +devices="
	trainer   = "/src/trainer_script.py"
)

func withScripts(t *testing.T) *sandbox.Sandbox {
	return sandbox.Start(t, sandbox.Options{Mounts: map[string]string{"/opt/frameworks": frameworks(t), "/src": "testdata"}})
}

// Each script is moved twice, and must end as it does with no wrapper.
func TestUnchangedScripts(t *testing.T) {
	t.Parallel()
	s := withScripts(t)
	var all sync.WaitGroup
	for _, c := range []struct {
		name, alone, twoRanks string
		nodes                 [3]string
	}{
		{"Lightning", "python " + lightning + "1", "python " + lightning + "2", [3]string{"v1", "k1", "p1"}},
		{"Trainer", "python " + trainer, "python -m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2 " + trainer, [3]string{"p2", "v2", "k2"}},
	} {
		all.Go(func() {
			t.Run(c.name+" as an array in one directory", func(t *testing.T) { moveTwice(t, s.For(t), c.alone, c.nodes, "_0", "_1") })
			t.Run(c.name+" on two ranks", func(t *testing.T) { moveTwice(t, s.For(t), c.twoRanks, c.nodes, "") })
		})
	}
	all.Wait()
	if left := s.Run("alice", "find . -name 'hpc_ckpt*' -o -name 'ckpt-*'"); left != "" {
		t.Errorf("checkpoints are left behind:\n%s", left)
	}
}

func moveTwice(t *testing.T, s *sandbox.Sandbox, command string, nodes [3]string, tasks ...string) {
	options := []string{"--gres=gpu:1"}
	if len(tasks) > 1 {
		options = append(options, "--array=0-1")
	}
	whole := submit(s, command, slices.Concat(options[1:], []string{"-w", nodes[0]})...)
	moved := submit(s, "gavel-srun "+command, append(options, "-w", nodes[0])...)
	controller := byhand.New(t, s)
	for run, node := range nodes[1:] {
		for _, task := range tasks {
			line := fmt.Sprintf("run %d is under way", run)
			controller.AwaitMovable(moved + task) // far cheaper than reading the output all through start-up
			s.AwaitJob(moved+task, line, func(sandbox.Job) bool { return strings.Contains(s.Output(moved+task), line) })
			controller.Move(moved+task, map[byte]string{'v': "v100", 'p': "p100", 'k': "k80"}[node[0]], node)
		}
	}
	var results []string
	for _, task := range tasks {
		s.WriteFile("alice", fmt.Sprintf("hurry-%d-2", s.Job(moved+task).ID), "")
	}
	for _, task := range tasks {
		want, got := result(s, whole+task), result(s, moved+task)
		if len(want) != 1 || !slices.Equal(want, got) || slices.Contains(results, want[0]) {
			t.Errorf("job %s printed %q, and %q with no wrapper:\n%s", moved+task, got, want, s.Output(moved+task))
		}
		if resumed := numbers(s.Output(moved+task), `resumed after step (\d+)`); len(resumed) != 2 || resumed[0] >= resumed[1] {
			t.Errorf("job %s resumed after steps %v", moved+task, resumed)
		}
		results = append(results, want...)
	}
}

func result(s *sandbox.Sandbox, id string) []string {
	s.AwaitState(id, "COMPLETED")
	return regexp.MustCompile(`result: .*`).FindAllString(s.Output(id), -1)
}

// The real controller moves each job twice, as faster nodes come into service.
func TestUnchangedScriptsUnderTheController(t *testing.T) {
	t.Parallel()
	s := withScripts(t)
	s.Run("root", "scontrol update node=v[1-2],p[1-2],k2 state=drain reason=later")
	s.StartController("estimator: {speed_factors: {k80: 1, p100: 3, v100: 9}}")
	var scripts, wholes []string
	for _, command := range []string{"python " + lightning + "1", "python -m accelerate.commands.launch --cpu " + trainer} {
		// The work that is left has to repay the moves, and on a busy machine a start takes over a minute.
		scripts, wholes = append(scripts, submit(s, "SLOWDOWN=3 gavel-srun "+command, "--gpus=1")), append(wholes, submit(s, command))
	}
	function := s.Run("alice", environment+"\npython /src/submitit_script.py")
	for _, stage := range []struct{ gpuType, next string }{{"k80", "p1"}, {"p100", "v1"}} {
		for _, id := range append(scripts, function) {
			s.Await("a measured speed of job "+id, func() bool {
				return slices.ContainsFunc(s.Status().Jobs, func(job status.Job) bool {
					return job.ID == id && job.Speeds[stage.gpuType].Source == "measured"
				})
			})
			if explained := s.Slurmctl("explain", id); !strings.Contains(explained, "measured") {
				t.Errorf("explain shows no measured speed:\n%s", explained)
			}
		}
		s.Run("root", "scontrol update node="+stage.next+" state=resume")
	}
	for _, id := range append(scripts, function) {
		s.AwaitJob(id, "its second move", func(job sandbox.Job) bool { return job.Restarts >= 2 })
		s.Run("alice", `touch hurry-$1-{2..30}`, id)
	}
	for i, id := range scripts {
		if want, got := result(s, wholes[i]), result(s, id); len(want) != 1 || !slices.Equal(want, got) {
			t.Errorf("job %s printed %q, and %q with no wrapper:\n%s", id, got, want, s.Output(id))
		}
	}
	s.AwaitState(function, "COMPLETED")
	if log := s.Run("alice", "cat logs/*_log.out"); !strings.Contains(log, "run 3 of the function") || strings.Contains(log, "has timed out") {
		t.Errorf("submitit's log is:\n%s", log)
	}
}

func TestSubmititsOwnRequeuesGetAFreshLimit(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}, Mounts: map[string]string{"/opt/frameworks": frameworks(t), "/src": "testdata"}})
	s.StartController("")
	id := s.Run("alice", environment+"\npython /src/submitit_timeouts.py")
	for run := range 2 {
		s.AwaitJob(id, "its requeue", func(job sandbox.Job) bool { return job.Restarts > run })
	}
	job := s.AwaitState(id, "COMPLETED")
	if limit := s.Run("alice", "squeue -h -t all -o %l -j "+id); job.Restarts != 2 || limit != "2:00" || strings.Contains(job.AdminComment, `"used"`) {
		t.Errorf("after %d restarts its limit is %s, and its lease %s", job.Restarts, limit, job.AdminComment)
	}
}
