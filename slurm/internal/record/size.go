package record

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// A resize is a pin with another count of GPUs. Each GPU keeps the CPUs and memory that it had,
// and the job has either as many tasks for each GPU as before, or one for each node.

// GPUs is the size of the job's pin, or else the size that it asked for.
func (j *Job) GPUs() int {
	if j.Resized() {
		return j.Lease.GPUs
	}
	return j.Demand.GPUs
}

// Resized reports whether the job is pinned to another size than it asked for.
func (j *Job) Resized() bool { return j.Pinned() && j.Lease.GPUs != 0 }

// WhyRigid says why Slurm could not give the job another size; "" if it could.
func (j *Job) WhyRigid() string {
	switch d := j.Demand; {
	case d.Exclusive:
		return "it has its nodes to itself"
	case j.Asked.PerSocket != "":
		return "it asks for GPUs by the socket"
	case d.tasks > d.MinNodes && d.tasks%d.GPUs != 0 && d.gpusPerTask == 0:
		return "it has neither one task for each node, nor as many for each GPU"
	}
	return ""
}

// tasksFollowGPUs holds if the job has some tasks for each GPU, or some GPUs for each task.
func (j *Job) tasksFollowGPUs() bool {
	return j.Demand.tasks > j.Demand.MinNodes || j.Demand.gpusPerTask > 0 || j.Raw.TasksPerTRES.Int() > 0
}

// Resized returns the demand for another count of GPUs, on the fewest nodes that can hold
// them. The demand itself takes the given number of nodes.
func (d Demand) Resized(gpus, nodes int) Demand {
	each := d.GPUs / nodes
	d.cpusPerGPU = ceilDiv(CPUsOn(d.Request(nodes, 1), each), each)
	d.memoryPerGPU, d.memoryPerNode = d.memoryPerGPU+ceilDiv(d.memoryPerNode, int64(each)), 0
	d.Billing = d.Billing * int64(gpus) / int64(d.GPUs)
	d.GPUs, d.MinNodes, d.MaxNodes = gpus, max(len(SortedHosts(d.Required)), 1), 0
	return d
}

// Divides reports whether the job's GPUs can be split evenly over some nodes, with whole tasks on each.
func (d Demand) Divides(nodes int) bool { return d.GPUs%(nodes*max(d.gpusPerTask, 1)) == 0 }

// Resize returns a pin to a placement of another size. The demand is the job's at that size.
func (j *Job) Resize(p cluster.Placement, target Target, d Demand) jobrecord.Request {
	pin, nodes, each := j.PinToType(target), int64(len(p.Slots)), p.Slots[0].GPUs
	if perJob, _ := gres.Parse(pin.PerJob); perJob.Total(gres.GPU) > 0 {
		pin.PerJob = perJob.WithGPUs(gres.GPU, target.GPUType, d.GPUs)
	}
	if perNode, _ := gres.Parse(pin.PerNode); perNode.Total(gres.GPU) > 0 || nodes > 1 && d.gpusPerTask == 0 {
		pin.PerNode = perNode.WithGPUs(gres.GPU, target.GPUType, each)
	}
	pin.Nodes, pin.MinNodes, pin.MaxNodes = strings.Join(NodeNames(p), ","), nodes, nodes
	pin.CPUsPerNode = int64(each * d.cpusPerGPU)

	// Slurm finds more CPUs than the tasks have impossible, unless they go by the GPU.
	size, cpusByGPU := &pin.Size, j.Demand.cpusPerGPU > 0
	// On 24.11, it derives a task count that the owner left open from the first size's CPUs, and starts no smaller job.
	size.ExactTasks = size.ExactTasks || cpusByGPU && d.GPUs < j.Demand.GPUs
	switch {
	case j.tasksFollowGPUs():
		size.Tasks = size.Tasks * int64(d.GPUs) / int64(j.Demand.GPUs)
	case size.ExactTasks || size.TasksPerNode > 0:
		size.Tasks = nodes
	}
	switch {
	case cpusByGPU:
	case j.tasksFollowGPUs():
		pin.CPUsPerNode = size.Tasks / nodes * max(size.CPUsPerTask, 1)
	default:
		size.CPUsPerTask, pin.PerTask = pin.CPUsPerNode, withCPUs(pin.PerTask, pin.CPUsPerNode)
	}
	pin.CPUs = nodes * pin.CPUsPerNode
	if size.TasksPerNode > 0 {
		size.TasksPerNode = size.Tasks / nodes
	}
	if j.Demand.memoryPerNode > 0 {
		size.MemoryMB = int64(each) * d.memoryPerGPU
	}
	if j.Asked.TimeLimit > 0 {
		pin.TimeLimit = j.MinutesAt(d.GPUs)
	}
	return pin
}

// MinutesAt is the time limit of a run at some size that begins now; 0 if there is none.
// It is never above the owner's, so a shrunk job may need several runs to use its time.
func (j *Job) MinutesAt(gpus int) int64 {
	at := jobrecord.Lease{GPUs: gpus, AskedGPUs: j.Demand.GPUs}
	return min(ceilDiv(at.Stretch(j.unusedSeconds()), 60), j.Asked.TimeLimit)
}

// withCPUs changes the entry in which Slurm repeats --cpus-per-task, if there is one.
func withCPUs(perTask string, cpus int64) string {
	entries := strings.Split(perTask, ",")
	for i, entry := range entries {
		if strings.HasPrefix(entry, "cpu=") || strings.HasPrefix(entry, "cpu:") {
			entries[i] = entry[:len("cpu=")] + strconv.FormatInt(cpus, 10)
		}
	}
	return strings.Join(entries, ",")
}

func shownSize(raw *rest.Job) jobrecord.Size {
	return jobrecord.Size{
		Tasks: raw.Tasks.Int(), ExactTasks: raw.Flags.Has("EXACT_TASK_COUNT_REQUESTED"),
		TasksPerNode: raw.TasksPerNode.Int(), CPUsPerTask: raw.CPUsPerTask.Int(), MemoryMB: memoryPerNode(raw),
	}
}

// memoryPerNode is 0 for a job that sizes its memory by the CPU or by the GPU.
func memoryPerNode(raw *rest.Job) int64 {
	if raw.MemoryPerTRES != "" {
		return 0
	}
	return raw.MemoryPerNode.Int()
}

// withSize adds the changes between two sizes to an update, with all the counts that Slurm derives from them.
func withSize(u rest.JobUpdate, from, to jobrecord.Request) rest.JobUpdate {
	changed := func(from, to int64) *int64 {
		if from == to {
			return nil
		}
		return &to
	}
	u.Tasks, u.TasksPerNode = changed(from.Size.Tasks, to.Size.Tasks), changed(from.Size.TasksPerNode, to.Size.TasksPerNode)
	if to.Size.ExactTasks {
		u.Tasks = &to.Size.Tasks
	}
	u.CPUsPerTask = changed(from.Size.CPUsPerTask, to.Size.CPUsPerTask)
	if from.Size.MemoryMB != to.Size.MemoryMB {
		u.MemoryPerNode = new(rest.N(to.Size.MemoryMB))
	}
	if u.MaximumNodes == nil && to.MaxNodes > 1 {
		u.MaximumNodes = &to.MaxNodes
	}
	u.MinimumCPUs, u.MinimumCPUsPerNode = &to.CPUs, new(cmp.Or(to.CPUsPerNode, 1))
	return u
}
