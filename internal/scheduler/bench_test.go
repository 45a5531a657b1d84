package scheduler

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
)

// BenchmarkTick times one call of Decide, solve included, with 10,000 jobs of
// distinct speeds on 1,000 GPUs.
func BenchmarkTick(b *testing.B) { benchmarkTicks(b, "las", busyCluster) }

// BenchmarkTickResizing does the same under elastic, with four sizes for each job.
func BenchmarkTickResizing(b *testing.B) {
	benchmarkTicks(b, "elastic", func(jobs, gpus int) cluster.Snapshot {
		snapshot := busyCluster(jobs, gpus)
		for i := range snapshot.Jobs {
			clustertest.Sized(1, 2, 4, 8)(&snapshot.Jobs[i])
			snapshot.Jobs[i].Profile.Model = fmt.Sprint("m", i)
		}
		return snapshot
	})
}

// BenchmarkTickAtASite does the same with priorities, two tiers, and as many outside jobs waiting for a third of the nodes.
func BenchmarkTickAtASite(b *testing.B) {
	benchmarkTicks(b, "las", func(jobs, gpus int) cluster.Snapshot {
		snapshot, random, nodes := busyCluster(jobs, gpus), rand.New(rand.NewPCG(3, 4)), map[string]bool{}
		snapshot.Multifactor.Total = 1000
		for _, node := range snapshot.Nodes[:len(snapshot.Nodes)/3] {
			nodes[node.Name] = true
		}
		for i := range snapshot.Jobs {
			job := &snapshot.Jobs[i]
			job.Rank = cluster.Rank{Tier: random.IntN(50) / 49, Priority: random.Int64N(1000)}
			snapshot.Outside = append(snapshot.Outside, cluster.OutsideJob{
				ID: job.ID + 1_000_000, Rank: cluster.Rank{Priority: random.Int64N(500)},
				Needs: []cluster.Need{{GPUs: map[string]int{"": 1}, MinNodes: 1, Nodes: nodes}},
			})
		}
		return snapshot
	})
}

func benchmarkTicks(b *testing.B, policyName string, newCluster func(jobs, gpus int) cluster.Snapshot) {
	for _, event := range []struct {
		name  string
		apply func(*cluster.Snapshot)
	}{
		{"quiet", func(s *cluster.Snapshot) { s.Time = s.Time.Add(time.Millisecond) }},
		{"round-end", func(s *cluster.Snapshot) { s.Time = s.Time.Add(DefaultOptions().Round) }},
		{"arrival", func(s *cluster.Snapshot) { s.Jobs[len(s.Jobs)-1].ID++ }},
	} {
		b.Run(event.name, func(b *testing.B) {
			options := DefaultOptions()
			options.Policy = policyName
			scheduler, err := New(options)
			if err != nil {
				b.Fatal(err)
			}
			snapshot := newCluster(10_000, 1_000)
			tick := func() {
				event.apply(&snapshot)
				for i, d := range scheduler.Decide(b.Context(), snapshot).Decisions {
					job := &snapshot.Jobs[i]
					job.State, job.Placement = cluster.Running, d.Placement
					if d.Placement.IsZero() {
						job.State = cluster.Waiting
					} else if gpus := d.Placement.GPUs(); gpus != job.Request.GPUs {
						job.AskedGPUs, job.Request.GPUs = cmp.Or(job.AskedGPUs, job.Request.GPUs), gpus
					}
				}
			}
			tick()
			tick()
			before := clustertest.CPUTime()
			for b.Loop() {
				tick()
			}
			b.ReportMetric((clustertest.CPUTime()-before).Seconds()*1e3/float64(b.N), "cpu-ms/op")
		})
	}
}

func busyCluster(jobs, gpus int) cluster.Snapshot {
	random := rand.New(rand.NewPCG(1, 2))
	snapshot := cluster.Snapshot{Time: clustertest.Epoch}
	for i := range gpus / 8 {
		snapshot.Nodes = append(snapshot.Nodes, gpuNode(fmt.Sprintf("n%04d", i), []string{"v100", "p100", "k80"}[i%3], 8))
	}
	for i := range jobs {
		job := cluster.Job{ID: cluster.JobID(i + 1), User: fmt.Sprint("u", i%100), Submitted: snapshot.Time, Movable: true}
		job.Request.GPUs = 1 << max(random.IntN(10)-6, 0)
		job.Profile.Throughputs = map[string]float64{"v100": 2 + 8*random.Float64(), "p100": 1 + 3*random.Float64(), "k80": 1}
		snapshot.Jobs = append(snapshot.Jobs, job)
	}
	return snapshot
}
