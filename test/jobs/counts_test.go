package jobs

import (
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// Slurm works out a job's tasks and CPUs anew when its request is changed.

var fourNodes = sandbox.Options{Nodes: []string{"v1", "v2", "p1", "p2"}}

// A counted job knows the counts that it was submitted with.
type counted struct{ request, id, counts string }

func submitCounted(s *sandbox.Sandbox, plain bool, requests ...string) (jobs []counted) {
	for _, request := range requests {
		job := training("all", request)
		job.Plain = plain
		id := s.Submit(job)
		jobs = append(jobs, counted{request, id, counts(s, id)})
	}
	return jobs
}

func counts(s *sandbox.Sandbox, id string) string {
	return s.Run("root", `scontrol show job "$1" | grep -oE '\b(NumCPUs|NumTasks|MinCPUsNode|CPUs/Task)=[0-9]+' | xargs`, id)
}

func tasks(s *sandbox.Sandbox, id string) string {
	return s.Run("root", `squeue -h -j "$1" -O numtasks`, id)
}

// releaseAndRun requeues pinned jobs with no controller, and checks that
// "release --all" gives each its own counts back, with which it runs.
func releaseAndRun(t *testing.T, s *sandbox.Sandbox, jobs []counted) {
	t.Helper()
	drain(s, "v[1-2],p[1-2]")
	for _, job := range jobs {
		s.Run("root", `scontrol requeue "$1"`, job.id)
		s.AwaitState(job.id, "PENDING")
	}
	s.Slurmctl("release", "--all")
	for _, job := range jobs {
		if got := counts(s, job.id); got != job.counts {
			t.Fatalf("%s: asks for %s, and was submitted with %s", job.request, got, job.counts)
		}
	}
	s.Run("root", "touch /tmp/done-all")
	resume(s, "v[1-2],p[1-2]")
	for _, job := range jobs {
		s.AwaitState(job.id, "COMPLETED")
	}
}

func TestCountsOutlastAMoveAndARelease(t *testing.T) {
	t.Parallel()
	for name, requests := range map[string][]string{
		"one node":            {"--gpus=2 -n2", "--gpus=2 -n2 -N1-2", "--gpus=1 -n3 -c2", "--gpus=1 --mincpus=3 -N1-2"},
		"two nodes":           {"--gpus=8 -n8"},
		"two nodes, one task": {"--gpus=8 -c3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sandbox.OnBothReleases(t, fourNodes, func(t *testing.T, s *sandbox.Sandbox) {
				drain(s, "v[1-2],p[1-2]")
				jobs := submitCounted(s, false, requests...)
				// The first runs are Slurm's own.
				resume(s, "p[1-2]")
				before := map[string]string{}
				for _, job := range jobs {
					awaitSteps(s, job.id, "p100")
					before[job.id] = tasks(s, job.id)
				}
				controller := s.StartController(shortRounds)
				resume(s, "v[1-2]")
				for _, job := range jobs {
					awaitSteps(s, job.id, "v100")
					if got := tasks(s, job.id); got != before[job.id] {
						t.Errorf("%s: %s tasks after a move, and %s before", job.request, got, before[job.id])
					}
				}
				controller.Stop()
				releaseAndRun(t, s, jobs)
			})
		})
	}
}

func TestTasksByTheGPUOrNodeOutlastAStartAndARelease(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, fourNodes, func(t *testing.T, s *sandbox.Sandbox) {
		drain(s, "v[1-2],p[1-2]")
		startOn := func(nodes string, requests ...string) []counted {
			jobs := submitCounted(s, true, requests...)
			controller := s.StartController(shortRounds)
			for _, job := range jobs {
				s.AwaitJob(job.id, "it to be parked", sandbox.Job.Parked)
			}
			resume(s, nodes)
			for _, job := range jobs {
				awaitSteps(s, job.id, "")
			}
			controller.Stop()
			return jobs
		}
		// These jobs neither end nor move, so a small one on each type would keep the large one out.
		jobs := startOn("p[1-2]", "--gpus=8 --ntasks-per-gpu=1")
		jobs = append(jobs, startOn("v[1-2]", "--gpus=2 --ntasks-per-gpu=2", "--gpus=2 -N2 -n3 --ntasks-per-node=2")...)
		for i, want := range []string{"8", "4", "3"} {
			if got := tasks(s, jobs[i].id); got != want {
				t.Errorf("%s: runs %s tasks", jobs[i].request, got)
			}
		}
		releaseAndRun(t, s, jobs)
	})
}

func TestTasksByTheGPUOutlastTheSplitOfAnArray(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	drain(s, "v1")
	s.StartController(shortRounds)
	array := s.Sbatch("alice", "--array=1-3", "--gpus=2", "--ntasks-per-gpu=2", "--wrap", "echo $SLURM_NTASKS $SLURM_CPUS_ON_NODE")
	s.Await("the split", func() bool { return s.Run("root", "scontrol -o show job | wc -l") == "3" })
	resume(s, "v1")
	for _, task := range []string{"_1", "_2", "_3"} {
		if s.AwaitState(array+task, "COMPLETED"); s.Output(array+task) != "4 4" {
			t.Errorf("%s had the tasks and CPUs %q", array+task, s.Output(array+task))
		}
	}
}
