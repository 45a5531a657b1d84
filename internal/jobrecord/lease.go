package jobrecord

// Lease is the controller's record in a job's admin_comment, which only
// administrators can write. Times are Unix seconds.
type Lease struct {
	// Job and Run name the task ("12" or "12_3") and the restart count that
	// the record is about. Array tasks inherit their array's text, and the
	// text outlives a requeue.
	Job string `json:"job"`
	Run int    `json:"run"`
	// GPUType is the type that the run was placed on.
	GPUType string `json:"type,omitempty"`
	// GPUMemory is the bytes of one GPU of that type, by the config; 0 if it is not known.
	GPUMemory float64 `json:"gpu_mem,omitempty"`
	// GPUs is the size of the pin, and AskedGPUs the owner's. Both are 0 if those are the same.
	GPUs      int `json:"gpus,omitempty"`
	AskedGPUs int `json:"asked_gpus,omitempty"`
	// Shared is set if the run was placed on a GPU beside another job.
	Shared bool `json:"shared,omitempty"`
	// StopUntil orders the run to checkpoint and requeue itself. The order
	// lapses at that time, so nobody stops for a controller that is gone.
	StopUntil int64 `json:"stop_until,omitempty"`
	// Exempt is set if the controller has written this run's time limit. That exempts the
	// job from MaxWall and MaxTime, until the wrapper writes it again as the job's owner.
	Exempt bool `json:"exempt,omitempty"`
	// RoundSeconds is the length of a round, which paces the wrapper's reports.
	RoundSeconds float64 `json:"round,omitempty"`
	// Reason and Expected tell the owner why the job waits, and until about when.
	Reason   string `json:"why,omitempty"`
	Expected int64  `json:"expected,omitempty"`

	// The rest is the controller's own. It is written before the change that it
	// describes and erased after the change is undone, so whenever the controller
	// dies, the lease is enough to set the job free.

	// Held is set if the job's hold is Gavel's. Slurm does not record who made one.
	Held bool `json:"held,omitempty"`
	// Parked is a begin time that Gavel set, as opposed to the owner. WasParked
	// is the one that it replaces, and Begin the owner's own, if that was yet to come.
	Parked    int64 `json:"parked,omitempty"`
	WasParked int64 `json:"was_parked,omitempty"`
	Begin     int64 `json:"begin,omitempty"`
	// StandBy is set while the job waits in Slurm's own queue, where Slurm may start it.
	StandBy bool `json:"standby,omitempty"`
	// Asked is the owner's request, and Pinned what Gavel made of it to place
	// this run. A field that shows neither was edited by the owner.
	Asked  *Request `json:"asked,omitempty"`
	Pinned *Request `json:"pinned,omitempty"`
	// Preempting is when the jobs that this run is to pre-empt should have left its GPUs.
	Preempting int64 `json:"preempting,omitempty"`
	// Ignored is when this run let an order to stop lapse.
	Ignored int64 `json:"ignored,omitempty"`
	// Revoked is the latest time known of the run before. It is set only if Slurm's clock has gone back behind it.
	Revoked int64 `json:"revoked,omitempty"`
	// Given is where Slurm started a job that cooperative mode has moved since, or is moving.
	Given Place `json:"given,omitzero"`
	Move  Move  `json:"move,omitzero"`

	// Submitted is the first submission, Started the start of this run, and
	// UsedSeconds the length of the runs before. A requeue makes Slurm forget them.
	Submitted   int64 `json:"submitted,omitempty"`
	Started     int64 `json:"started,omitempty"`
	UsedSeconds int64 `json:"used,omitempty"`

	// Controller wrote the lease at the time Beat: together, its heartbeat. It has been running since Since.
	Controller string `json:"by,omitempty"`
	Beat       int64  `json:"at,omitempty"`
	Since      int64  `json:"since,omitempty"`
}

// Place is where a job runs.
type Place struct {
	GPUType   string `json:"type"`
	Partition string `json:"partition"`
	// Nodes is a host list.
	Nodes string `json:"nodes"`
}

// Move is what a cooperative move has put on a job, until that is taken off again.
type Move struct {
	Stage Stage `json:"stage"`
	From  Place `json:"from,omitzero"`
	To    Place `json:"to,omitzero"`
	// Guard names the reservation that keeps the job's next GPUs for it.
	Guard string `json:"guard,omitempty"`
	// WideGuard names a second, which covers whole partitions while Slurm starts the job.
	WideGuard string `json:"wide_guard,omitempty"`
	// Until is when the move is given up.
	Until int64 `json:"until,omitempty"`
	// Nice is the owner's value. The job has another, which puts it first in the queue.
	Nice int64 `json:"nice,omitempty"`
}

// Stage is how far a move has come.
type Stage string

// The stages of a move.
const (
	// Planned means that the job has not been told to stop yet.
	Planned Stage = "planned"
	// Underway lasts from the order to stop until the job runs again.
	Underway Stage = "underway"
	// Lost means that the job did not get its GPUs, and waits for Slurm to start it.
	Lost Stage = "lost"
	// Overtaken means that Slurm has requeued or started the job by itself.
	Overtaken Stage = "overtaken"
)

// Request holds the fields of a job that Gavel may rewrite, as Slurm spells them.
type Request struct {
	PerJob    string `json:"per_job,omitempty"`
	PerNode   string `json:"per_node,omitempty"`
	PerSocket string `json:"per_socket,omitempty"`
	PerTask   string `json:"per_task,omitempty"`
	// Nodes is the host list of required nodes.
	Nodes       string `json:"nodes,omitempty"`
	MinNodes    int64  `json:"min_nodes,omitempty"`
	MaxNodes    int64  `json:"max_nodes,omitempty"`
	CPUs        int64  `json:"cpus,omitempty"`
	CPUsPerNode int64  `json:"node_cpus,omitempty"`
	Nice        int64  `json:"nice,omitempty"`
	// TimeLimit and TimeMin are in minutes; 0 if there is none.
	TimeLimit int64 `json:"time,omitempty"`
	TimeMin   int64 `json:"time_min,omitempty"`
	// Partition may list several. A lease has it only if the pin changes it.
	Partition string `json:"partition,omitempty"`
	// Size is in a lease only if the pin changes the count of GPUs.
	Size Size `json:"size,omitzero"`
}

// Size holds the fields that only a resize rewrites.
type Size struct {
	Tasks int64 `json:"tasks,omitempty"`
	// ExactTasks is set if Tasks was asked for, and is not Slurm's guess.
	ExactTasks   bool  `json:"exact_tasks,omitempty"`
	TasksPerNode int64 `json:"node_tasks,omitempty"`
	CPUsPerTask  int64 `json:"task_cpus,omitempty"`
	// MemoryMB is for each node; 0 if memory goes by the CPU or by the GPU.
	MemoryMB int64 `json:"node_mem,omitempty"`
}
