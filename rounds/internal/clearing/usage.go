package clearing

import (
	"cmp"
	"math"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// usage says, by node, what stands in the way of clearing it.
type usage map[string]nodeUse

type nodeUse struct {
	// fixedGPUs are those that Gavel cannot free, and fixedFor the longest time limit among their jobs.
	fixedGPUs int
	fixedFor  time.Duration
	// stoppableAt is when all other jobs there can be stopped.
	stoppableAt time.Time
}

func usageOf(t Tick) usage {
	u := make(usage, len(t.Snapshot.Nodes))
	for _, n := range t.Snapshot.Nodes {
		u[n.Name] = nodeUse{fixedGPUs: total(n.OutsideGPUs)}
	}
	for i := range t.Snapshot.Outside {
		j := &t.Snapshot.Outside[i]
		for _, slot := range j.Placement.Slots {
			u.addFixed(slot.Node, 0, j.TimeLeft) // the node has counted its GPUs
		}
	}
	for i := range t.Snapshot.Jobs {
		j := &t.Snapshot.Jobs[i]
		for _, slot := range j.Placement.Slots {
			if j.State == cluster.Running && !j.Movable {
				u.addFixed(slot.Node, slot.GPUs, j.TimeLeft)
			} else {
				use := u[slot.Node]
				use.stoppableAt = later(use.stoppableAt, t.StoppableAt(i))
				u[slot.Node] = use
			}
		}
	}
	return u
}

func (u usage) addFixed(node string, gpus int, timeLeft time.Duration) {
	use := u[node]
	use.fixedGPUs, use.fixedFor = use.fixedGPUs+gpus, max(use.fixedFor, cmp.Or(timeLeft, math.MaxInt64))
	u[node] = use
}

// canClear reports whether every job on some nodes can be stopped now.
func (u usage) canClear(nodes map[string]string, now time.Time) bool {
	for name := range nodes {
		if u[name].fixedGPUs > 0 || u[name].stoppableAt.After(now) {
			return false
		}
	}
	return true
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}
