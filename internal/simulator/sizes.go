package simulator

import (
	"fmt"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

func (t *task) request() cluster.Request {
	return cluster.Request{GPUs: t.GPUs, MinNodes: t.Nodes, MaxNodes: t.Nodes, Types: t.Types}
}

// scalingName is the model name of the resizable jobs that have the same speeds at every size.
func (t *task) scalingName() string {
	return fmt.Sprintf("%s/%s, %d GPUs on %d nodes", t.key.User, t.key.Model, t.GPUs, t.Nodes)
}

// speedsBySize returns the true speeds of the resizable jobs as a site's table, since an owner declares those at one size only.
func (s *Simulation) speedsBySize() (table throughput.Table) {
	for i := range s.tasks {
		t := &s.tasks[i]
		for _, size := range t.sizes {
			for gpuType, speed := range size.declared {
				table.SetAlone(throughput.Key{Model: t.scalingName(), GPUs: size.GPUs}, gpuType, speed)
			}
		}
	}
	return table
}
