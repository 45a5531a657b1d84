// Package cluster holds the data that passes between the parts of Gavel: a
// Snapshot of the cluster goes in, and a Plan comes out.
package cluster

import "time"

// Snapshot is the part of a cluster that Gavel schedules, at one instant.
// Whoever receives one treats it as read-only.
type Snapshot struct {
	Time time.Time
	// Nodes are the GPU nodes of the managed partitions, sorted by name.
	Nodes []Node
	// Jobs are the unfinished GPU jobs that Gavel manages, oldest first. In
	// cooperative mode those are the ones that run, or are in the middle of a move.
	Jobs []Job
	// Outside are the other GPU jobs that compete for Nodes, oldest first.
	Outside []OutsideJob
	// Accounts is the fair-share tree; empty if the site has none.
	Accounts []Account
	// AccountsRead is when the tree was read; zero stands for Time.
	AccountsRead time.Time
	// Multifactor says how much the site's priority goes by usage and by QOS.
	Multifactor Multifactor
	// Switches is the network tree; empty if it is unknown.
	Switches []Switch
}

// Node is what one machine offers to managed jobs. The amounts leave out what
// other jobs hold, and include what Snapshot.Jobs hold.
type Node struct {
	Name string
	// GPUs counts devices by type.
	GPUs map[string]int
	// OutsideGPUs counts, by type, the devices that GPUs leaves out. It is the
	// node's own figure, so it also covers jobs that Snapshot.Outside lacks.
	OutsideGPUs map[string]int
	// CPUs and MemoryMB matter only to jobs that ask for some.
	CPUs     int
	MemoryMB int64
	// Shards is the number of gres/shard on each GPU, by type. Two jobs can
	// share a GPU that has two or more.
	Shards map[string]int
	// Foreign is set while a job that is not in Snapshot.Jobs runs here, which rules
	// out a job that wants the node to itself.
	Foreign bool
	// Closed says why the node takes no new work; empty if it does. Jobs that
	// run on a closed node may stay.
	Closed string
	// PlannedAt is the earliest start that Slurm has planned here for a waiting
	// outside job; zero if there is none.
	PlannedAt time.Time
	// Weight is Slurm's, which fills the nodes of lower weight first.
	Weight int64
}

// Account is a vertex of the fair-share tree: a Slurm account, or one user
// within an account. Jobs belong to leaves.
type Account struct {
	// Name is unique in the tree: "vision" for an account, "vision/alice" for
	// a user in it.
	Name string
	// Parent is empty at the top of the tree.
	Parent string
	// Shares weighs the vertex against its siblings.
	Shares float64
	// Usage is the decayed usage of all below the vertex, in any one unit.
	Usage float64
}

// Switch is a vertex of the network tree. It joins nodes or other switches.
type Switch struct {
	Name     string
	Nodes    []string
	Switches []string
	// Bandwidth is that of one link to the switch, in bytes per second; 0 if unknown.
	Bandwidth float64
}
