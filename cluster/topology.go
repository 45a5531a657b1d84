package cluster

// Topology is a rule of Slurm's on which nodes one job may combine. Unlike
// Snapshot.Switches, which says what is best, it says what is possible. It has
// no bearing on a job that uses none of its nodes.
type Topology struct {
	// Levels have the smallest blocks first. A job lies in one block of the first
	// level that is large enough for it, if any is. Of the level before that, it
	// uses no more blocks than its size calls for.
	Levels []BlockLevel
}

// BlockLevel is the blocks of one size under topology/block, or the trees that have no switch in common.
type BlockLevel struct {
	// Size is the most nodes of a job that the level is for; 0 if it is for all.
	Size int
	// Blocks are sets of nodes.
	Blocks []map[string]bool
}
