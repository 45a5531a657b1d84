package clearing

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// pick returns whole nodes for all of a job's needs, those that are easiest to
// clear first, or nil if the cluster has too few. A failed attempt may have
// lacked CPUs, memory or features, so each failure adds a node.
func pick(nodes []cluster.Node, use usage, needs []cluster.Need, failures int) (picked []string) {
	for _, need := range needs {
		candidates := slices.DeleteFunc(slices.Clone(nodes), func(n cluster.Node) bool {
			return n.Closed != "" || need.Nodes != nil && !need.Nodes[n.Name] || slices.Contains(picked, n.Name)
		})
		slices.SortStableFunc(candidates, func(a, b cluster.Node) int {
			u, v := use[a.Name], use[b.Name]
			return cmp.Or(
				cmp.Compare(slices.Index(need.Required, b.Name), slices.Index(need.Required, a.Name)),
				cmp.Compare(u.fixedGPUs, v.fixedGPUs),
				cmp.Compare(total(b.GPUs)+total(b.OutsideGPUs), total(a.GPUs)+total(a.OutsideGPUs)),
				cmp.Compare(u.fixedFor, v.fixedFor),
				u.stoppableAt.Compare(v.stoppableAt))
		})
		gpus := map[string]int{}
		maps.Copy(gpus, need.GPUs)
		count := min(need.MinNodes+failures, max(len(candidates)/2, need.MinNodes))
		for _, n := range candidates {
			before := total(gpus)
			cover(gpus, n.GPUs)
			cover(gpus, n.OutsideGPUs)
			if total(gpus) < before || before == 0 && count > 0 {
				picked, count = append(picked, n.Name), count-1
			}
		}
		if total(gpus) > 0 || count > 0 {
			return nil
		}
	}
	return picked
}

// cover takes some GPUs off those needed.
func cover(needed, gpus map[string]int) {
	for gpuType, count := range gpus {
		typed := min(count, needed[gpuType])
		needed[gpuType] -= typed
		needed[""] -= min(count-typed, needed[""])
	}
}
