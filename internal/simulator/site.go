package simulator

import (
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/simulator/workload"
)

// This file binds the jobs of a real site: to its nodes, its partitions and their time limits.

// admits reports whether a job may use a type, whatever its speed there.
func (b *binder) admits(job *workload.Job, gpuType string) bool {
	if len(job.Types) > 0 {
		return slices.Contains(job.Types, gpuType)
	}
	if b.site == nil {
		return true
	}
	ranOnSlice := slices.ContainsFunc(job.Runs, func(r workload.Run) bool { return workload.IsSlice(r.GPUType) })
	if workload.IsSlice(gpuType) && !ranOnSlice && b.site.GPUs[workload.Untyped] == 0 {
		return false
	}
	// GPUs that were recorded without a type may be any of those that the user has named.
	_, stillUntyped := b.empty.typeIndex[workload.Untyped]
	return b.site.Admits(job.Partition, gpuType) || job.Partition.Types[workload.Untyped] && !stillUntyped
}

// fitSiteNodes gives a task its partition's nodes, and splits it evenly over as many
// as it had. Slurm also splits jobs unevenly; those take the next number that works.
func (b *binder) fitSiteNodes(t *task) {
	if t.Partition != nil {
		t.onNodes = t.Partition.Nodes
	}
	had, most := max(t.Nodes, 1), min(t.GPUs, len(b.empty.nodes))
	fits := func(nodes int) bool {
		t.Nodes = nodes
		for i, gpuType := range b.empty.types {
			ranThere := t.Runs[len(t.Runs)-1].GPUType
			if (ranThere == gpuType || ranThere == "") && t.GPUs%nodes == 0 && len(b.empty.roomy(t, i, nodes)) >= nodes {
				return true
			}
		}
		return false
	}
	for step := range most {
		if fits((min(had, most)-1+step)%most + 1) {
			return
		}
	}
	t.Nodes = 1
}

// keepToLimit bars the types on which Slurm would end the job at its time limit, unless that is all of them.
func (t *task) keepToLimit() {
	if t.TimeLimit == 0 {
		return
	}
	var ran time.Duration
	for _, run := range t.Runs {
		ran += run.Time
	}
	// Each run of a requeued job had the limit anew, and a run may pass it by Slurm's KillWait.
	slowest := min(t.Steps/(max(t.TimeLimit, ran)+time.Millisecond).Seconds(), slices.Max(t.speeds))
	for i, speed := range t.speeds {
		if speed < slowest {
			t.speeds[i] = 0
		}
	}
}

// settleSiteTypes makes the task's request name the types that are left to it, and notes the one that it really got.
func (b *binder) settleSiteTypes(t *task) {
	t.keepToLimit()
	var types []string
	for i, speed := range t.speeds {
		if speed > 0 {
			types = append(types, b.empty.types[i])
		}
	}
	key := fmt.Sprintf("%q", types)
	if b.typeLists[key] == nil {
		b.typeLists[key] = types
	}
	t.Types = b.typeLists[key]
	if got := t.Runs[len(t.Runs)-1].GPUType; b.sameTypes && slices.Contains(types, got) {
		t.gotType = got
	}
}
