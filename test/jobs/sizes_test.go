package jobs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
	"github.com/gavel-slurm/gavel-slurm/test/scripted"
)

// holding returns what Slurm has given a running job.
func holding(s *sandbox.Sandbox, id string) string {
	return s.Run("root", `scontrol show job "$1" | grep -oP 'AllocTRES=\S+|NumTasks=\d+' |
		grep -oP '(cpu|mem|node|gpu|Tasks)=\w+' | xargs`, id)
}

// request returns all that a resize may change in a waiting job.
func request(s *sandbox.Sandbox, id string) string {
	return s.Run("root", `scontrol show job "$1" |
		grep -oP '\b(NumCPUs|NumTasks|MinCPUsNode|CPUs/Task|NtasksPerN:B:S:C|MinMemory\w+|TresPer\w+|TimeLimit)=\S+' | xargs`, id)
}

func TestAResizeKeepsWhatEachGPUHas(t *testing.T) {
	t.Parallel()
	type form struct {
		options string
		// Each GPU has cpus and memory, in MB, and tasks; with no tasks, each node has one.
		cpus, memory, tasks int
	}
	for name, forms := range map[string][]form{
		"one task a node": {
			{"--gpus=1", 1, 100, 0},
			{"--gres=gpu:2 -c6 --mem=500", 3, 250, 0},
			{"--gpus=2 --cpus-per-gpu=2 --mem-per-gpu=120", 2, 120, 0},
			{"-N2 --gpus-per-node=1 --ntasks-per-node=1 -c2 --mem-per-cpu=50", 2, 100, 0},
		},
		"tasks by the GPU": {
			{"--gpus-per-task=1 -n2 -c2", 2, 200, 1},
			{"--gres=gpu:2 --ntasks-per-node=2 -c3 --mem=300", 3, 150, 1},
			{"--gpus=2 -n4", 2, 200, 2},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sandbox.OnBothReleases(t, sandbox.Options{Nodes: []string{"v1", "v2", "p1", "p2"}}, func(t *testing.T, s *sandbox.Sandbox) {
				drain(s, "v[1-2],p[1-2]")
				var ids, asked []string
				for _, f := range forms {
					job := training("all", f.options+" --time=100")
					job.Wrapper += " --sizes 1,2,4,8"
					id := s.Submit(job)
					ids, asked = append(ids, id), append(asked, request(s, id))
				}
				c := scripted.Start(t, s)
				for _, id := range ids {
					s.AwaitJob(id, "to be parked", sandbox.Job.Parked)
				}
				resume(s, "v[1-2],p[1-2]")
				resize := func(i int, gpuType, nodes string, each int) {
					t.Helper()
					count := strings.Count(nodes, ",") + 1
					f, gpus := forms[i], count*each
					c.Place(ids[i], gpuType, nodes, each)
					s.Await(fmt.Sprintf("%s on %d GPUs", f.options, gpus), func() bool {
						seen := c.Seen(ids[i])
						if seen.ID == 0 || strings.Contains(seen.Reason, "left to Slurm") {
							t.Fatalf("%s: Slurm would not start it on %d GPUs: %s", f.options, gpus, request(s, ids[i]))
						}
						return seen.State == cluster.Running && seen.Movable && seen.Placement.GPUs() == gpus
					})
					want := fmt.Sprintf("Tasks=%d cpu=%d mem=%dM node=%d gpu=%d", max(f.tasks*gpus, count), f.cpus*gpus, f.memory*gpus, count, gpus)
					if got := holding(s, ids[i]); got != want {
						t.Errorf("%s: has %s, want %s", f.options, got, want)
					}
				}
				for i := range forms {
					gpuType, first, both := "v100", "v1", "v1,v2"
					resize(i, gpuType, both, 4)
					resize(i, gpuType, first, 1)
					resize(i, gpuType, first, 4)
					c.Place(ids[i], "", "", 0)
					s.Await("the job to wait", func() bool { return c.Seen(ids[i]).State == cluster.Waiting && s.Job(ids[i]).RequiredNodes == "" })
					if got := request(s, ids[i]); got != asked[i] {
						t.Errorf("%s: asks for\n%s, and was submitted with\n%s", forms[i].options, got, asked[i])
					}
				}
			})
		})
	}
}
