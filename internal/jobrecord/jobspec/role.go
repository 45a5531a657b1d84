package jobspec

// Role is the part that a call of gavel-srun was given on its command line.
type Role string

// The roles. Each but the first is also the name of a hidden option, which a
// running wrapper may pass to a later release.
const (
	// Ordinary calls find their part from where they run.
	Ordinary Role = ""
	// BatchScript is the lead around a whole batch script, put there by the SPANK plugin.
	BatchScript Role = "batch-script"
	// Task is a follower that a lead has started through srun.
	Task Role = "task"
	// Messenger signals the trainers on one node that the program started through srun.
	Messenger Role = "messenger"
)

// Roles lists the roles that have an option.
func Roles() []Role { return []Role{BatchScript, Task, Messenger} }
