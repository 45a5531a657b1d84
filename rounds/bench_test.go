package rounds

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler/clustertest"
)

// BenchmarkRound times the end of a round, from snapshot to plan, at two sizes
// ten times apart. It fails if the larger takes over 15 times the CPU time.
func BenchmarkRound(b *testing.B) {
	small, large := newCrowd(b, 10_000, 1_000), newCrowd(b, 100_000, 10_000)
	var smallTime, largeTime time.Duration
	for b.Loop() {
		for range 5 {
			smallTime += small.round()
		}
		for range 5 {
			largeTime += large.round()
		}
	}
	growth := float64(largeTime) / float64(smallTime)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(smallTime.Seconds()*1e3/float64(5*b.N), "ms/10k-jobs")
	b.ReportMetric(largeTime.Seconds()*1e3/float64(5*b.N), "ms/100k-jobs")
	b.ReportMetric(growth, "growth")
	if growth > 15 {
		b.Errorf("ten times the size takes %.1f times as long, want at most 15", growth)
	}
}

// A crowd is an overloaded cluster of 8-GPU nodes of three types, 32 to a
// switch, with jobs of 1 to 16 GPUs that all differ in speed and share.
type crowd struct {
	planner  *Planner
	snapshot cluster.Snapshot
	shares   []Share
}

func newCrowd(b *testing.B, jobs, gpus int) *crowd {
	random := rand.New(rand.NewPCG(1, 2))
	types := []string{"v100", "p100", "k80"}
	c := &crowd{planner: newPlanner(b, defaults, &fakeAdvisor{restartCost: 5 * time.Second})}
	c.snapshot.Time = clustertest.Epoch
	for i := range gpus / 8 {
		node := clustertest.Node(fmt.Sprintf("n%05d", i), types[i%3], 8)
		if i%32 == 0 {
			c.snapshot.Switches = append(c.snapshot.Switches, cluster.Switch{Name: node.Name})
		}
		leaf := &c.snapshot.Switches[i/32]
		leaf.Nodes, c.snapshot.Nodes = append(leaf.Nodes, node.Name), append(c.snapshot.Nodes, node)
	}
	sizes := []int{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 4, 4, 4, 8, 16}
	for i := range jobs {
		size := sizes[random.IntN(len(sizes))]
		job := cluster.Job{ID: cluster.JobID(i + 1), Movable: true}
		job.Request = cluster.Request{GPUs: size, MaxNodes: (size + 7) / 8, CPUsPerGPU: 1 + random.IntN(8)}
		job.Profile.Throughputs = map[string]float64{"v100": 2 + 8*random.Float64(), "p100": 1 + 3*random.Float64(), "k80": 1}
		c.snapshot.Jobs = append(c.snapshot.Jobs, job)
		fraction := 2 * random.Float64() * float64(gpus) / float64(jobs*size)
		c.shares = append(c.shares, Share{Job: job.ID, GPUType: types[random.IntN(3)], Fraction: fraction})
	}
	for range 12 { // until jobs take turns
		c.round()
	}
	return c
}

// round plans and enacts one round, and returns the CPU time of the planning.
func (c *crowd) round() time.Duration {
	before := clustertest.CPUTime()
	c.planner.Observe(c.snapshot)
	c.planner.Allot(c.shares)
	plan := c.planner.Plan()
	took := clustertest.CPUTime() - before
	for i, d := range plan.Decisions {
		job := &c.snapshot.Jobs[i]
		if d.Placement.IsZero() {
			job.State = cluster.Waiting
		} else if job.State != cluster.Running || &job.Placement.Slots[0] != &d.Placement.Slots[0] {
			job.State, job.Started, job.Run = cluster.Running, c.snapshot.Time, job.Run+1
		}
		job.Placement = d.Placement
	}
	c.snapshot.Time = c.snapshot.Time.Add(round)
	return took
}

// BenchmarkExchange times the end of a round in cooperative mode, on a full
// cluster whose jobs Slurm has placed with no regard to their speeds.
func BenchmarkExchange(b *testing.B) {
	for _, gpus := range []int{1_000, 10_000} {
		b.Run(fmt.Sprint(gpus, "-gpus"), func(b *testing.B) {
			c := newCrowd(b, gpus, gpus)
			c.snapshot.Jobs = slices.DeleteFunc(c.snapshot.Jobs, func(j cluster.Job) bool { return j.State != cluster.Running })
			options := defaults
			options.Mode, options.MaxSlowdown = cluster.Cooperative, 3
			for b.Loop() {
				p, snapshot := newPlanner(b, options, c.planner.advisor), c.snapshot
				for range 2 {
					p.Observe(snapshot)
					p.Plan()
					snapshot.Time = snapshot.Time.Add(round)
				}
			}
		})
	}
}
