package jobs

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestEachWayOfAskingForGPUsIsMoved(t *testing.T) {
	withAndWithoutLua(t, sandbox.Options{}, func(t *testing.T, s *sandbox.Sandbox) {
		// What the allocation must still have after the move.
		requests := map[string][2]string{
			"--gres=gpu:1":                             {"v100=1", "cpu=1,"},
			"--gpus=1 --mem=2G":                        {"v100=1", "mem=2G,"},
			"--gpus-per-node=1":                        {"v100=1", "node=1,"},
			"--gpus-per-task=1 -N1 -n2 -c2":            {"v100=2", "cpu=4,"},
			"--gpus-per-socket=1 --sockets-per-node=1": {"v100=1", "node=1,"},
			"--gpus=1 --cpus-per-gpu=3":                {"v100=1", "cpu=3,"},
			"--gres=gpu:1 --mem-per-gpu=1G":            {"v100=1", "mem=1G,"},
		}
		drain(s, "v[1-2]")
		s.StartController(shortRounds)
		ids := map[string]string{}
		for request := range requests {
			ids[request] = s.Submit(training("all", request))
		}
		for _, id := range ids {
			awaitSteps(s, id, "")
		}
		resume(s, "v[1-2]")
		for request, want := range requests {
			id := ids[request]
			awaitSteps(s, id, "v100")
			runs := s.Journal(id)
			tres := s.Run("root", `squeue -h -j "$1" -O tres-alloc:200`, id)
			if len(runs) < 2 || !strings.Contains(tres, want[0]) || !strings.Contains(tres, want[1]) {
				t.Errorf("%s: has %s after the runs %+v", request, tres, runs)
			}
		}
		for _, id := range ids {
			finish(t, s, "all", id)
		}
	})
}

// V100s stand idle, and each job would be faster there.
func TestTheOwnersChoiceOfHardwareBinds(t *testing.T) {
	conf := sandbox.Options{Conf: []string{"PartitionName=old Nodes=k1,p1", "PartitionName=pascal Nodes=p1"}}
	withAndWithoutLua(t, conf, func(t *testing.T, s *sandbox.Sandbox) {
		s.Run("root", `scontrol create reservation ReservationName=mine Nodes=p2 Users=alice StartTime=now Duration=60`)
		s.StartController(shortRounds + "partitions: [gpu, old, pascal]")
		allowed := map[string]string{
			"--gres=gpu:k80:1":                "k1 k2",
			"--gpus=k80:1":                    "k1 k2",
			"--gpus=1 --constraint=kepler":    "k1 k2",
			"--gpus=1 -C kepler&pascal":       "k2",
			"--gpus=1 --nodelist=k1":          "k1",
			"--gpus=1 --exclude=v[1-2],p1":    "k1 k2",
			"--gpus=1 --reservation=mine":     "p2",
			"--gpus=1 --partition=old,pascal": "k1 p1",
		}
		ids := map[string]string{}
		for request := range allowed {
			ids[request] = s.Submit(training("all", request))
		}
		for _, id := range ids {
			awaitSteps(s, id, "")
		}
		s.AwaitRounds(3)
		for request, id := range ids {
			finish(t, s, "all", id)
			for _, run := range s.Journal(id) {
				if !strings.Contains(allowed[request], run.Node) || (strings.Contains(request, "k80") && run.GPUType != "k80") {
					t.Errorf("%s: ran on a %s of %s", request, run.GPUType, run.Node)
				}
			}
		}
	}, `partitions = { "gpu" }`, `partitions = { "gpu", "old", "pascal" }`)
}

func TestAnExclusiveJobTakesTurnsWithTheOthers(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	s.StartController(shortRounds)
	small := s.Submit(training("all", "--gpus=1"))
	awaitSteps(s, small, "")
	whole := s.Submit(training("all", "--gpus=1 --exclusive"))
	awaitSteps(s, whole, "")
	s.Await("the small job's next turn", func() bool { return len(s.Journal(small)) > 1 })
	finish(t, s, "all", small, whole)
	for _, a := range s.Journal(small) {
		for _, b := range s.Journal(whole) {
			if a.Start.Before(b.End) && b.Start.Before(a.End) {
				t.Errorf("the runs %+v and %+v overlap", a, b)
			}
		}
	}
}

func TestAnArrayIsMovedTaskByTaskWithinItsThrottle(t *testing.T) {
	withAndWithoutLua(t, sandbox.Options{Nodes: []string{"v1", "k1"}}, func(t *testing.T, s *sandbox.Sandbox) {
		drain(s, "v1")
		s.StartController(shortRounds)
		array := s.Submit(sandbox.Training{Model: steep, GPUs: 1, Steps: 80, Sbatch: "--array=0-3%2"})
		s.Await("two tasks' first steps", func() bool {
			return s.Run("root", `grep -l stepped /var/journal/* 2>/dev/null | wc -l`) == "2"
		})
		resume(s, "v1")
		s.Await("the end of the array", func() bool { return s.Run("root", "squeue -h") == "" })

		tasks := s.Journals(strings.Fields(s.Run("root", "ls /var/journal")))
		moved := 0
		for _, task := range tasks {
			if err := task.ExactlyOnce(80); err != nil {
				t.Error(err)
			}
			moved += len(task) - 1
			for _, run := range task {
				together := 0
				for _, other := range tasks {
					for _, o := range other {
						if !o.Start.After(run.Start) && o.End.After(run.Start) {
							together++
						}
					}
				}
				if together > 2 {
					t.Errorf("%d tasks ran at %v", together, run.Start)
				}
			}
		}
		if len(tasks) != 4 || moved == 0 {
			t.Errorf("array %s had %d tasks and %d moves", array, len(tasks), moved)
		}
	})
}
