package clustertest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// This file is Slurm's own part in a World: it starts outside jobs and those
// that stand by, strictly by rank and each on one node, and it pre-empts.

// SubmitOutside adds a waiting outside job that needs GPUs of any type on one node, and returns its id.
func (w *World) SubmitOutside(gpus int, edits ...func(*cluster.OutsideJob)) cluster.JobID {
	id := cluster.JobID(len(w.records) + 1) //nolint:gosec // tests have few jobs
	job := cluster.OutsideJob{ID: id, Label: fmt.Sprint(id), Rank: cluster.Rank{Queued: w.Time}}
	job.Needs = []cluster.Need{{GPUs: map[string]int{"": gpus}, MinNodes: 1, MaxNodes: 1}}
	for _, edit := range edits {
		edit(&job)
	}
	w.Outside = append(w.Outside, job)
	w.records[id] = &Record{changed: w.Time, outside: true}
	return id
}

// OutsideJob returns an unfinished outside job, or nil.
func (w *World) OutsideJob(id cluster.JobID) *cluster.OutsideJob {
	if i := slices.IndexFunc(w.Outside, func(j cluster.OutsideJob) bool { return j.ID == id }); i >= 0 {
		return &w.Outside[i]
	}
	return nil
}

// A pending job is one in Slurm's queue.
type pending struct {
	id    cluster.JobID
	rank  cluster.Rank
	gpus  int
	takes func(node, gpuType string) bool
}

func (w *World) pending() (queue []pending) {
	for _, j := range w.Outside {
		if r := w.records[j.ID]; r == nil || !r.outside || j.State != cluster.Waiting {
			continue
		}
		need := j.Needs[0]
		for wanted, gpus := range need.GPUs {
			queue = append(queue, pending{j.ID, j.Rank, gpus, func(node, gpuType string) bool {
				return (need.Nodes == nil || need.Nodes[node]) && cmp.Or(wanted, gpuType) == gpuType
			}})
		}
	}
	for _, d := range w.Plan.Decisions {
		if j := w.Job(d.Job); d.StandBy && j != nil && j.State == cluster.Waiting {
			queue = append(queue, pending{j.ID, j.Rank, j.Request.GPUs, func(node, gpuType string) bool {
				return (j.Request.Nodes == nil || j.Request.Nodes[node]) && cmp.Or(d.Kept.GPUType, gpuType) == gpuType &&
					(d.Kept.IsZero() || d.Kept.Slots[0].Node == node)
			}})
		}
	}
	slices.SortFunc(queue, func(a, b pending) int { return cmp.Or(a.rank.Compare(b.rank), cmp.Compare(a.id, b.id)) })
	return queue
}

// RunSlurm makes one pass of Slurm's main scheduler. A job that cannot start closes its nodes to those behind it.
func (w *World) RunSlurm() {
	closed := map[string]bool{}
	for _, p := range w.pending() {
		var wanted []string
		var at cluster.Placement
		for _, node := range w.Nodes {
			for _, gpuType := range slices.Sorted(maps.Keys(node.GPUs)) {
				if !p.takes(node.Name, gpuType) || node.Closed != "" || closed[node.Name] {
					continue
				}
				if wanted = append(wanted, node.Name); at.IsZero() && w.unguarded(node, gpuType) >= p.gpus {
					at = w.ifItFits(p.id, cluster.Placement{GPUType: gpuType, Slots: []cluster.Slot{{Node: node.Name, GPUs: p.gpus}}})
				}
			}
		}
		if !at.IsZero() {
			w.startBySlurm(p.id, at)
			continue
		}
		for _, name := range wanted {
			closed[name] = true
		}
	}
}

// ifItFits returns a placement, or the zero one if it is against the request of a job of Gavel's or lacks more than GPUs.
func (w *World) ifItFits(id cluster.JobID, at cluster.Placement) cluster.Placement {
	job := w.Job(id)
	if job == nil {
		return at
	}
	placementOf := func(i int) cluster.Placement {
		if other := &w.Jobs[i]; other != job {
			return other.Placement
		}
		return at
	}
	if honours(w.Snapshot, job, at) != nil || overflow(w.Snapshot, nil, placementOf, at.Slots) != nil {
		return cluster.Placement{}
	}
	return at
}

// unguarded counts the GPUs that none of Gavel's jobs holds or was promised.
func (w *World) unguarded(node cluster.Node, gpuType string) int {
	count := func(p cluster.Placement) (gpus int) {
		for _, slot := range p.Slots {
			if slot.Node == node.Name && p.GPUType == gpuType {
				gpus += slot.GPUs
			}
		}
		return gpus
	}
	held, promised := 0, 0
	for i := range w.Jobs {
		held += count(w.Jobs[i].Placement)
	}
	for _, d := range w.Plan.Decisions {
		if j := w.Job(d.Job); j != nil && !samePlacement(j.Placement, d.Placement) {
			promised += count(d.Placement)
		}
	}
	return node.GPUs[gpuType] - held - promised
}

func (w *World) startBySlurm(id cluster.JobID, at cluster.Placement) {
	r := w.records[id]
	if r.Runs = append(r.Runs, 0); r.FirstStart.IsZero() {
		r.FirstStart = w.Time
	}
	if j := w.Job(id); j != nil {
		j.State, j.Placement, j.Started = cluster.Running, at, w.Time
		return
	}
	j := w.OutsideJob(id)
	j.State, j.Placement, j.Needs = cluster.Running, at, nil
	w.Nodes = withOutside(w.Nodes, at, 1)
}

// withOutside returns the nodes after an outside job has come (1) or gone (-1).
func withOutside(nodes []cluster.Node, at cluster.Placement, sign int) []cluster.Node {
	nodes = slices.Clone(nodes)
	for _, slot := range at.Slots {
		n := &nodes[slices.IndexFunc(nodes, func(n cluster.Node) bool { return n.Name == slot.Node })]
		outside := map[string]int{}
		maps.Copy(outside, n.OutsideGPUs)
		n.GPUs, n.OutsideGPUs = maps.Clone(n.GPUs), outside
		n.GPUs[at.GPUType] -= sign * slot.GPUs
		n.OutsideGPUs[at.GPUType] += sign * slot.GPUs
		n.Foreign = slices.ContainsFunc(slices.Collect(maps.Values(outside)), func(gpus int) bool { return gpus > 0 })
	}
	return nodes
}

// EndOutside removes an outside job.
func (w *World) EndOutside(id cluster.JobID) {
	w.Nodes = withOutside(w.Nodes, w.OutsideJob(id).Placement, -1)
	w.Outside = slices.DeleteFunc(slices.Clone(w.Outside), func(j cluster.OutsideJob) bool { return j.ID == id })
}

// runOutside lets a tick pass for the outside jobs.
func (w *World) runOutside() {
	for _, j := range w.Outside {
		if r := w.records[j.ID]; r != nil && r.outside && j.State == cluster.Running {
			if r.Ran += w.Tick; r.Length > 0 && r.Ran >= r.Length {
				w.EndOutside(j.ID)
			}
		}
	}
}

// preempt cancels the outside jobs among some victims, and requeues the others.
func (w *World) preempt(victims []cluster.JobID) {
	for _, id := range victims {
		if j := w.Job(id); j != nil && !j.Placement.IsZero() {
			w.requeue(j)
		} else if w.OutsideJob(id) != nil {
			w.EndOutside(id)
		}
	}
}

// withoutVictims returns a snapshot as it will be once some jobs have been pre-empted.
func withoutVictims(snapshot cluster.Snapshot, victims []cluster.JobID) cluster.Snapshot {
	for _, j := range snapshot.Outside {
		if slices.Contains(victims, j.ID) {
			snapshot.Nodes = withOutside(snapshot.Nodes, j.Placement, -1)
		}
	}
	return snapshot
}
