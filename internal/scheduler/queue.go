package scheduler

import (
	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// A queue is one snapshot with what the rounds make of it.
type queue struct {
	snapshot cluster.Snapshot
	// keptFree holds the nodes that the last plan cleared for an outside job.
	keptFree map[string]string
	capacity rounds.Capacity
	// These take an index into snapshot.Jobs.
	standing func(int) rounds.Standing
	choice   func(int) rounds.Choice
}

// available reports whether a node takes new work.
func (q *queue) available(node *cluster.Node) bool {
	_, cleared := q.keptFree[node.Name]
	return node.Closed == "" && !cleared
}

// takesShare is false for a job that cannot run, and for a fixed job that has its GPUs.
func takesShare(standing *rounds.Standing) bool { return standing.LeftOut == "" && !standing.Holding }
