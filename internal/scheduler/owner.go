package scheduler

import (
	"cmp"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// leastScale is what is left of an owner's weight once its fixed jobs hold all that it is due.
const leastScale = 0.01

// An owner is a vertex of the tree that GPUs are divided by: an account under
// a policy that reads accounts, and otherwise a user.
type owner struct {
	name     string
	parent   *owner
	children []*owner
	weight   float64
	// policy is empty unless it takes all the jobs below as its own.
	policy string
	// demand counts the GPUs that all jobs below ask for, and fixed those that fixed jobs hold.
	demand, fixed float64
	// free is the part of a user's weight that comes from jobs which are not holding.
	free float64
	// scale is what is left of the weight after the fixed jobs have been counted.
	scale float64
	// due is the GPUs that it would get if no job were fixed.
	due  float64
	jobs []cluster.JobID
}

// divide splits GPUs among the owner's children by weight, giving none more
// than it asks for. Each then keeps the part of its weight that its fixed jobs
// have not used up.
func (o *owner) divide(gpus float64) {
	children := slices.SortedStableFunc(slices.Values(o.children), func(a, b *owner) int {
		return cmp.Compare(a.demand/a.weight, b.demand/b.weight)
	})
	weight := 0.0
	for _, child := range children {
		weight += child.weight
	}
	level := math.Inf(1)
	for _, child := range children {
		if child.demand*weight > gpus*child.weight {
			level = gpus / weight
			break
		}
		gpus, weight = gpus-child.demand, weight-child.weight
	}
	for _, child := range children {
		due := level * child.weight
		child.scale, child.due = 1, min(due, child.demand)
		if child.fixed > 0 {
			child.scale = max(1-child.fixed/due, leastScale)
		}
		child.divide(child.due)
	}
}
