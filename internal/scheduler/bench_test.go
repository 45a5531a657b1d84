package scheduler

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
)

// BenchmarkTick times one call of Decide, solve included, with 10,000 jobs of
// distinct speeds on 1,000 GPUs.
func BenchmarkTick(b *testing.B) {
	for _, event := range []struct {
		name  string
		apply func(*cluster.Snapshot)
	}{
		{"quiet", func(s *cluster.Snapshot) { s.Time = s.Time.Add(time.Millisecond) }},
		{"round-end", func(s *cluster.Snapshot) { s.Time = s.Time.Add(DefaultOptions().Round) }},
		{"arrival", func(s *cluster.Snapshot) { s.Jobs[len(s.Jobs)-1].ID++ }},
	} {
		b.Run(event.name, func(b *testing.B) {
			scheduler, err := New(DefaultOptions())
			if err != nil {
				b.Fatal(err)
			}
			snapshot := busyCluster(10_000, 1_000)
			tick := func() {
				event.apply(&snapshot)
				for i, d := range scheduler.Decide(b.Context(), snapshot).Decisions {
					job := &snapshot.Jobs[i]
					job.State, job.Placement = cluster.Running, d.Placement
					if d.Placement.IsZero() {
						job.State = cluster.Waiting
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
