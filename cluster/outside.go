package cluster

import "time"

// OutsideJob is a GPU job that Slurm schedules by itself, and that runs on the
// Snapshot's nodes or waits for them. It gets no Decision. Its strings may come
// from its owner, as a Job's may. A waiting Job that Slurm may also start in
// another partition is listed here too, with its needs there.
type OutsideJob struct {
	ID JobID
	// Label is the id as squeue prints it.
	Label string
	User  string
	// LeftToSlurm says why Gavel cannot place a job that is otherwise its to
	// manage. It is empty for a job of another partition, or outside the pilot,
	// and for one that waits in cooperative mode.
	// Once such a job runs on the Snapshot's nodes, it is a fixed Job.
	LeftToSlurm string

	// Partition is the one that the job runs in. Of several that it waits in,
	// it is the one with the highest tier.
	Partition string
	Rank
	Preemption Preemption

	// State is Running, Waiting if the job lacks nothing but resources, or else Blocked.
	State State
	// Placement is a Running job's GPUs on the Snapshot's nodes.
	Placement Placement
	// CPUsPerNode and MemoryMBPerNode are what it holds on each of those nodes.
	CPUsPerNode     int
	MemoryMBPerNode int64
	// TimeLeft is what remains of the time limit; 0 if there is none.
	TimeLeft time.Duration
	// Needs is what a Waiting job must have at once: one Need, or one for each
	// component of a heterogeneous job, which is listed once.
	Needs []Need
}

// Need is the least that an outside job asks for. Unlike a Request, it may mix
// GPU types and be split unevenly.
type Need struct {
	// GPUs counts devices by type; those under "" may be of any type.
	GPUs map[string]int
	// MaxNodes is 0 if Slurm may take as many nodes as the GPUs need.
	MinNodes, MaxNodes int
	// Nodes is the set of nodes allowed; nil allows all.
	Nodes map[string]bool
	// Required nodes must all be among those that it gets.
	Required []string
}
