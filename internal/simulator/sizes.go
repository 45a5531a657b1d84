package simulator

import (
	"fmt"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

func (t *task) request() cluster.Request {
	return cluster.Request{GPUs: t.GPUs, MinNodes: t.Nodes, MaxNodes: t.mostNodes(), Types: t.Types, Nodes: t.onNodes, Interactive: t.Interactive}
}

func (t *task) mostNodes() int {
	if t.Scatters {
		return t.GPUs
	}
	return t.Nodes
}

// scalingName tells apart the models that the true speeds list for different users.
func (t *task) scalingName() string {
	return fmt.Sprintf("%s/%s", t.key.User, t.key.Model)
}

// speedsBySize returns the true speeds of resized jobs as a site's table, since an owner declares only those at the size asked for.
func (s *Simulation) speedsBySize() (table throughput.Table) {
	for i := range s.tasks {
		t := &s.tasks[i]
		for _, size := range t.sizes {
			for gpuType, speed := range size.declared {
				if size.GPUs != t.GPUs {
					table.SetAlone(throughput.Key{Model: t.scalingName(), GPUs: size.GPUs, AskedGPUs: t.GPUs}, gpuType, speed)
				}
			}
		}
	}
	return table
}
