package wrapper

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/scripted"
)

// nested has each task of its own srun say what it got, and then trains.
const nested = `#!/bin/sh
srun sh -c 'echo "on $GAVEL_GPUS: $SLURM_NTASKS tasks, $SLURM_NNODES nodes, $SLURM_GPUS_ON_NODE each"'
exec trainer
`

func TestAResizedJobsOwnSrunGetsAllOfIt(t *testing.T) {
	t.Parallel()
	sandbox.OnBothReleases(t, sandbox.Options{Nodes: []string{"v1", "v2"}}, func(t *testing.T, s *sandbox.Sandbox) {
		s.WriteFile("alice", "nested.sh", nested)
		controller := scripted.Start(t, s)
		for options, tasksByGPU := range map[string]bool{
			"--gpus=2": false,
			"--gpus-per-node=2 --ntasks-per-node=2 --mem=400": true,
			"--gpus-per-task=1 -n2 -c2":                       true,
		} {
			id := s.Sbatch("alice", append(strings.Fields(options), "--wrap", "gavel-srun --signal USR1 --sizes 1,2,8 sh nested.sh")...)
			for _, size := range []struct{ nodes, each int }{{1, 2}, {2, 4}, {1, 1}, {1, 2}} {
				gpus := size.nodes * size.each
				controller.Place(id, "v100", strings.Join([]string{"v1", "v2"}[:size.nodes], ","), size.each)
				s.Await(fmt.Sprintf("%s to train on %d GPUs", options, gpus), func() bool {
					runs := s.Journal(id)
					return len(runs) > 0 && runs[len(runs)-1].GPUs == gpus && runs[len(runs)-1].To > runs[len(runs)-1].From
				})
				tasks := map[bool]int{true: gpus, false: size.nodes}[tasksByGPU]
				said := strings.Split(s.Output(id), "gavel-srun: restart")
				if want := fmt.Sprintf("on %d: %d tasks, %d nodes, %d each\n", gpus, tasks, size.nodes, size.each); strings.Count(said[len(said)-1], want) != tasks {
					t.Errorf("%s: want %d times %q, and the output is:\n%s", options, tasks, want, s.Output(id))
				}
			}
			s.Run("alice", "scancel "+id)
		}
	})
}

// unwilling says at any other size than two that it can run only at that.
const unwilling = `#!/bin/sh
[ "$GAVEL_GPUS" = 2 ] && exec trainer
printf '2\nits state is sharded\n' >"$GAVEL_CONTROL_DIR/sizes"
sleep 999
`

func TestAJobGoesBackFromASizeThatItRefuses(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	s.WriteFile("alice", "unwilling.sh", unwilling)
	controller := scripted.Start(t, s)
	id := s.Sbatch("alice", "--gpus=2", "--wrap", "gavel-srun --signal USR1 --sizes 1,2,4 sh unwilling.sh")
	controller.Place(id, "v100", "v1", 1)
	s.Await("one size to be left", func() bool { return len(controller.Seen(id).Sizes) == 1 && s.Job(id).State == "PENDING" })
	if status := s.Run("alice", "gavel-srun --status "+id); !strings.Contains(status, "started on 1 GPU, and needs 2: its state is sharded") {
		t.Errorf("--status says:\n%s", status)
	}
	controller.Place(id, "v100", "v1", 2)
	s.Await("it to train", func() bool { return s.Journal(id).Steps() > 0 })
}
