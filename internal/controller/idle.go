package controller

import (
	"cmp"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// maxWanters bounds the waiting jobs that are held against each idle node.
const maxWanters = 1000

// A wanter is a waiting job that fits on one node, with the GPU types and nodes that it may use; nil allows all.
type wanter struct {
	gpus  int
	types []string
	nodes map[string]bool
}

// idleBesideWaiting counts, by type, the idle GPUs of the nodes that have GPUs enough for some waiting job.
func idleBesideWaiting(snapshot cluster.Snapshot, plan cluster.Plan) map[string]int {
	type devices struct{ node, gpuType string }
	busy := map[devices]int{}
	for i := range snapshot.Jobs {
		p := snapshot.Jobs[i].Placement
		for _, slot := range p.Slots {
			if p.Partner < snapshot.Jobs[i].ID {
				busy[devices{slot.Node, cmp.Or(slot.GPUType, p.GPUType)}] += slot.GPUs
			}
		}
	}
	wanters, idle := wantersOf(snapshot, plan), map[string]int{}
	for _, node := range snapshot.Nodes {
		for gpuType, count := range node.GPUs {
			free := count - busy[devices{node.Name, gpuType}]
			if free > 0 && node.Closed == "" && slices.ContainsFunc(wanters, func(w wanter) bool {
				return w.gpus <= free && (w.nodes == nil || w.nodes[node.Name]) && (len(w.types) == 0 || slices.Contains(w.types, gpuType))
			}) {
				idle[gpuType] += free
			}
		}
	}
	return idle
}

func wantersOf(snapshot cluster.Snapshot, plan cluster.Plan) (wanters []wanter) {
	for i := range snapshot.Jobs {
		job := &snapshot.Jobs[i]
		if r := &job.Request; job.State == cluster.Waiting && plan.Decisions[i].Placement.IsZero() && r.MinNodes <= 1 && len(wanters) < maxWanters {
			wanters = append(wanters, wanter{r.GPUs, r.Types, r.Nodes})
		}
	}
	for i := range snapshot.Outside {
		job := &snapshot.Outside[i]
		if job.State != cluster.Waiting || len(job.Needs) != 1 || job.Needs[0].MinNodes > 1 || len(job.Needs[0].GPUs) != 1 || len(wanters) == 2*maxWanters {
			continue
		}
		for gpuType, count := range job.Needs[0].GPUs {
			w := wanter{gpus: count, nodes: job.Needs[0].Nodes}
			if gpuType != "" {
				w.types = []string{gpuType}
			}
			wanters = append(wanters, w)
		}
	}
	return wanters
}
