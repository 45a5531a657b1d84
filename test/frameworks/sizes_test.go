package frameworks

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/scripted"
)

// Both scripts have ten epochs of 44 samples, in five steps of eight and one of four.
const (
	resizedSamples = 44
	resizedEpochs  = 10
	stepsInEpoch   = 6
)

const torchrun = `python -m torch.distributed.run --nnodes $SLURM_NNODES --nproc-per-node $SLURM_GPUS_ON_NODE ` +
	`--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:$((21000 + SLURM_JOB_ID)) --local-addr 127.0.0.1 --no-python `

// Each job goes from one GPU to four, to two, and to two nodes, by the controller's own enactment.
func TestResizedJobsTrainAsIfUninterrupted(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Mounts: map[string]string{
		"/opt/frameworks": frameworks(t), "/opt/site": sandbox.Path("contrib/python"), "/src": "testdata",
	}})
	controller := scripted.Start(t, s)
	for _, c := range []struct {
		name, options, alone, launcher, script string
		gpuType, node, nodes                   string
		// sizes are those of the runs on one node, and each the GPUs on each of the two.
		sizes []int
		each  int
	}{
		{"DistributedDataParallel", "--gpus=2 --ntasks=2", "srun ", "", "/src/resized_ddp.py", "p100", "p1", "p1,p2", []int{2, 1, 4, 2}, 2},
		{"Trainer", "--gpus=1", "", torchrun, "/src/resized_trainer.py", "v100", "v1", "v1,v2", []int{1, 4, 2}, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, options := s.For(t), strings.Fields(c.options)
			whole := submit(s, c.alone+"python "+c.script, options[1:]...)
			steps := strings.Join([]string{"2", "6", "1", "2"}[:len(c.sizes)], ",")
			id := submit(s, fmt.Sprintf("gavel-srun --sizes 1,2,4 --spread %spython /src/paced.py %s %s", c.launcher, steps, c.script), options...)

			for run, size := range c.sizes {
				controller.Place(id, c.gpuType, c.node, size)
				s.Await("a movable run", func() bool { job := controller.Seen(id); return job.Movable && job.Placement.GPUs() == size })
				line := fmt.Sprintf("run %d waits", run)
				s.AwaitJob(id, line, func(sandbox.Job) bool { return strings.Count(s.Output(id), line) == size })
				if status := s.Run("alice", "gavel-srun --status "+id); !strings.Contains(status, fmt.Sprintf(" %d now; ", size)) {
					t.Errorf("on %d GPUs, --status says:\n%s", size, status)
				}
			}
			controller.Place(id, c.gpuType, c.nodes, c.each)

			want, got := weights(t, s, whole), weights(t, s, id)
			if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-5)); diff != "" {
				t.Errorf("the weights (-uninterrupted +resized):\n%s", diff)
			}
			if job := s.Job(id); job.Restarts != len(c.sizes) || !strings.Contains(s.Run("alice", "sacct -nXj $1 -o nodelist", id), "[1-2]") {
				t.Errorf("after %d restarts it did not end on two nodes:\n%s", job.Restarts, s.Output(id))
			}
			samples := samplesByStep(t, s, id)
			if diff := cmp.Diff(samplesByStep(t, s, whole), samples); diff != "" {
				t.Errorf("the samples of each step (-uninterrupted +resized):\n%s", diff)
			}
			for epoch := range slices.Chunk(samples, stepsInEpoch) {
				if seen := slices.Sorted(slices.Values(slices.Concat(epoch...))); len(seen) != resizedSamples || len(slices.Compact(seen)) != resizedSamples {
					t.Errorf("an epoch does not have each sample once: %v", epoch)
				}
			}
		})
	}
}

func weights(t *testing.T, s *sandbox.Sandbox, id string) (values []float64) {
	t.Helper()
	s.AwaitState(id, "COMPLETED")
	if err := json.Unmarshal([]byte(s.Run("alice", "cat weights-"+id)), &values); err != nil || len(values) == 0 {
		t.Fatalf("job %s wrote no single result (%v):\n%s", id, err, s.Output(id))
	}
	return values
}

// samplesByStep returns what all ranks together have trained on, sorted within each step.
func samplesByStep(t *testing.T, s *sandbox.Sandbox, id string) [][]int {
	t.Helper()
	steps := make([][]int, resizedEpochs*stepsInEpoch)
	for line := range strings.Lines(s.Run("alice", "cat samples-"+id)) {
		var entry struct {
			Step    int
			Samples []int
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Step >= len(steps) {
			t.Fatalf("job %s noted %q: %v", id, line, err)
		}
		steps[entry.Step] = slices.Sorted(slices.Values(append(steps[entry.Step], entry.Samples...)))
	}
	return steps
}
