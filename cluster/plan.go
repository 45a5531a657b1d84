package cluster

import "time"

// Plan says where every job should be now. It is a state to reach, not a list
// of steps, so enacting it twice does no harm.
type Plan struct {
	// Decisions has one entry for each of Snapshot.Jobs, in the same order.
	Decisions []Decision
	// KeptFree holds the nodes that get no new work so that an outside job can
	// start, each with the reason. The Decisions already respect it.
	KeptFree map[string]string
}

// Decision is the wanted state of one job. A running job whose Placement
// differs is stopped first; a waiting one starts once its GPUs are free.
type Decision struct {
	Job JobID
	// Placement is zero if the job should not run. In cooperative mode that
	// means that its move has found no GPUs, so Slurm must start it again.
	// Its GPUs add up to those of the job's Request, or of one of its Sizes.
	Placement Placement
	// Reason is a short phrase that the job's owner can read.
	Reason string
	// Expected is when a job that is to wait should next run; zero if unknown.
	Expected time.Time

	// Preempts lists the jobs, outside or not, that hold GPUs of Placement and that
	// Slurm is to pre-empt for this one. Gavel does not stop them.
	Preempts []JobID
	// StandBy has a job without a Placement wait in Slurm's own queue, at its own
	// Rank, where Slurm may start it and keeps GPUs for it as for any other.
	StandBy bool
	// Kept narrows where it may start meanwhile: to a GPUType, or also to Slots.
	Kept Placement
}

// Placement is where one whole job runs.
type Placement struct {
	// GPUType is empty only in the zero Placement.
	GPUType string
	// Slots are sorted by node.
	Slots []Slot
	// Partner is the job that shares this job's one GPU; 0 if there is none.
	// Both jobs list the GPU, and it counts once.
	Partner JobID
}

// Slot is a job's GPUs on one node.
type Slot struct {
	Node string
	GPUs int
	// GPUType is set only where it differs from the Placement's: Slurm can
	// give a mix of types to a job that started without Gavel.
	GPUType string
}

// IsZero reports whether p places nothing.
func (p Placement) IsZero() bool { return len(p.Slots) == 0 }

// GPUs is the total over all nodes.
func (p Placement) GPUs() int {
	total := 0
	for _, slot := range p.Slots {
		total += slot.GPUs
	}
	return total
}
