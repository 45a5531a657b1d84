package record

import (
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// PinUpdate turns an owner's request into a pin. It is zero if there is nothing to change.
func PinUpdate(asked, pin jobrecord.Request) rest.JobUpdate {
	return withCounts(rewrite(asked, pin), asked, pin)
}

// withCounts adds what Slurm works out anew as it goes, between two requests of a lease.
func withCounts(u rest.JobUpdate, from, to jobrecord.Request) rest.JobUpdate {
	if u = withNodeCount(u, from, to); from.Size == (jobrecord.Size{}) {
		return u
	}
	return withSize(u, from, to)
}

// UnpinUpdate gives a pinned job its owner's request back, however much of the
// pin Slurm has taken. It is zero if there is nothing to change.
func UnpinUpdate(j *Job) rest.JobUpdate {
	u := rewrite(Shown(&j.Raw), j.Asked)
	if j.Asked.TimeLimit == 0 && j.Raw.TimeLimit.Int() > 0 {
		u.TimeLimit = &rest.Number{Infinite: true}
	}
	return withCounts(u, *j.Lease.Pinned, j.Asked)
}

// rewrite returns the update that turns one request into another.
func rewrite(from, to jobrecord.Request) rest.JobUpdate {
	var u rest.JobUpdate
	for i, field := range []**string{&u.TRESPerJob, &u.TRESPerNode, &u.TRESPerSocket, &u.TRESPerTask} {
		if want := *gpuFields(&to)[i]; !sameGPUs(*gpuFields(&from)[i], want) {
			*field = &want
		}
	}
	if !sameNodes(from.Nodes, to.Nodes) {
		// Only a list of one empty name clears the field.
		u.RequiredNodes = &rest.Words{to.Nodes}
	}
	if to.Partition != "" && !SamePartitions(from.Partition, to.Partition) {
		u.Partition = &to.Partition
	}
	if from.Nice != to.Nice {
		u.Nice = &to.Nice
	}
	if from.TimeLimit != to.TimeLimit && to.TimeLimit > 0 {
		u.TimeLimit = new(rest.N(to.TimeLimit))
	}
	if from.TimeMin != to.TimeMin && to.TimeMin > 0 {
		u.TimeMinimum = new(rest.N(to.TimeMin))
	}
	return u
}

// withNodeCount adds the change of node count between two requests, if there is one.
// A minimum makes Slurm count the CPUs anew, and only ever upwards, so they go with it.
func withNodeCount(u rest.JobUpdate, from, to jobrecord.Request) rest.JobUpdate {
	if from.MinNodes == to.MinNodes && from.MaxNodes == to.MaxNodes {
		return u
	}
	u.MaximumNodes = &to.MaxNodes
	if from.MinNodes != to.MinNodes {
		u.MinimumNodes = &to.MinNodes
	}
	if to.MaxNodes == 1 && from.MaxNodes > 1 && from.MinNodes > 1 {
		// Slurm showed this 1 for a job that named no maximum.
		u.MaximumNodes = new(int64(0))
	}
	if u.MinimumNodes != nil || from.CPUs != to.CPUs || from.CPUsPerNode != to.CPUsPerNode {
		u.MinimumCPUs, u.MinimumCPUsPerNode = &to.CPUs, &to.CPUsPerNode
	}
	return u
}

// TasksToKeep returns the task count that an update to the job must repeat, or nil.
// Slurm would otherwise put --ntasks-per-gpu or --ntasks-per-node times the nodes in
// its place: at a change of node count, and before 25.11 at any update at all.
func (j *Job) TasksToKeep() *int64 {
	if raw := &j.Raw; raw.TasksPerTRES.Int() > 0 || raw.TasksPerNode.Int() > 0 && raw.Flags.Has("EXACT_TASK_COUNT_REQUESTED") {
		return new(raw.Tasks.Int())
	}
	return nil
}

// InParts returns the requests in which Slurm takes all of an update.
func InParts(u rest.JobUpdate) []rest.JobUpdate {
	if u.MinimumCPUs == nil {
		return []rest.JobUpdate{u}
	}
	// Beside a change of GPUs, Slurm drops a total that the job has already, and
	// then derives one from the CPUs per node.
	total := rest.JobUpdate{MinimumCPUs: u.MinimumCPUs}
	if u.MinimumCPUs = nil; u.Tasks != nil {
		// Beside a change of tasks, 26.05 does the same to the most nodes.
		total.MaximumNodes = u.MaximumNodes
	}
	return []rest.JobUpdate{u, total}
}

// UpdatesSafely reports whether OnlyIfPending can make the job's updates safe without a fence.
func (j *Job) UpdatesSafely() bool { return j.Raw.ExcludedNodes == "" && !j.Unsplit() }

// OnlyIfPending makes Slurm refuse all of an update if the job has started. It clears
// the excluded nodes, which Slurm looks at before the node list, and so is for a job that has none.
func OnlyIfPending(u rest.JobUpdate) rest.JobUpdate {
	u.ExcludedNodes = &rest.Words{""}
	return u
}

// Shows reports whether Slurm has taken all of a request but its counts, which it
// works out anew as it goes, and its nice value, which it ignores after `Priority=`.
func (j *Job) Shows(want jobrecord.Request) bool {
	want.Nice = j.Raw.Nice
	return rewrite(Shown(&j.Raw), want) == rest.JobUpdate{}
}

// ShowsCounts reports whether Slurm has taken the counts that were just sent. It
// may add CPUs, as it does for memory.
func (j *Job) ShowsCounts(sent rest.JobUpdate) bool {
	now := Shown(&j.Raw)
	is := func(sent *int64, shown int64) bool { return sent == nil || *sent == shown }
	has := func(sent *int64, shown int64) bool { return sent == nil || *sent <= shown }
	// For no maximum, Slurm shows a guess of its own. It lowers one that is above the GPUs.
	hasMaximum := is(sent.MaximumNodes, now.MaxNodes) || *sent.MaximumNodes == 0 || now.MaxNodes == min(*sent.MaximumNodes, int64(j.Demand.GPUs))
	return is(sent.MinimumNodes, now.MinNodes) && hasMaximum &&
		is(sent.Tasks, now.Size.Tasks) && is(sent.TasksPerNode, now.Size.TasksPerNode) && is(sent.CPUsPerTask, now.Size.CPUsPerTask) &&
		(sent.MemoryPerNode == nil || sent.MemoryPerNode.Int() == now.Size.MemoryMB) &&
		has(sent.MinimumCPUs, now.CPUs) && has(sent.MinimumCPUsPerNode, now.CPUsPerNode)
}

// Predict returns the job as Slurm will show it after an update.
func Predict(raw rest.Job, u rest.JobUpdate) rest.Job {
	assign(&raw.AdminComment, u.AdminComment)
	assign(&raw.EligibleTime, u.BeginTime)
	assign(&raw.MemoryPerNode, u.MemoryPerNode)
	assign(&raw.Nice, u.Nice)
	assign(&raw.Partition, u.Partition)
	assign(&raw.ResvName, u.Reservation)
	assign(&raw.TimeLimit, u.TimeLimit)
	assign(&raw.TimeMinimum, u.TimeMinimum)
	assign(&raw.TRESPerJob, u.TRESPerJob)
	assign(&raw.TRESPerNode, u.TRESPerNode)
	assign(&raw.TRESPerSocket, u.TRESPerSocket)
	assign(&raw.TRESPerTask, u.TRESPerTask)
	for field, value := range map[*rest.Number]*int64{&raw.Tasks: u.Tasks, &raw.TasksPerNode: u.TasksPerNode, &raw.CPUsPerTask: u.CPUsPerTask} {
		if value != nil {
			*field = rest.N(*value)
		}
	}
	if u.RequiredNodes != nil {
		raw.RequiredNodes = strings.Join(*u.RequiredNodes, ",")
	}
	if u.Hold != nil {
		if raw.Priority, raw.StateReason = rest.N(1), "None"; *u.Hold {
			raw.Priority, raw.StateReason = rest.N(0), "JobHeldAdmin"
		}
	}
	return raw
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
