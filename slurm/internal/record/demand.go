package record

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/feature"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Demand is an owner's request in numbers. Like jobs have equal demands.
type Demand struct {
	Place Place
	// Required is a host list.
	Required string
	GPUs     int
	GPUType  string
	// MaxNodes is 0 where Slurm would take as many nodes as the GPUs need.
	MinNodes, MaxNodes int
	// Exclusive jobs share their nodes with no job, and OneUser ones with none of another user.
	Exclusive, OneUser bool
	// BoundToGPUs is set if the job may use only CPUs that are near GPUs.
	BoundToGPUs bool
	// Billing is the least that Slurm will count.
	Billing int64
	// Spread is set if the job may use more nodes than it needs. The wrapper says so, not Slurm.
	Spread bool

	// cpus is the total on MinNodes. It is divided among the nodes if the job
	// has several tasks; otherwise each further node gets a task of its own.
	cpus, cpusPerNode, cpusPerGPU, tasks, gpusPerTask int
	// Memory is in MB, and at most one of the three is set.
	memoryPerCPU, memoryPerNode, memoryPerGPU int64
}

// Place is the part of a request that rules nodes in or out, as Slurm spells it.
type Place struct {
	Partitions, Features, Excluded, Reservations string
	// Attracted lists the magnetic reservations that the job may use without naming them.
	Attracted string
	Hardware
}

// Hardware is what each of a job's nodes must have, beside GPUs, CPUs and memory.
type Hardware struct {
	// GRES is a list, without GPUs.
	GRES                                    string
	TmpMB                                   int64
	Sockets, CoresPerSocket, ThreadsPerCore int
}

func decodeHardware(raw *rest.Job, asked jobrecord.Request) Hardware {
	var others []string
	for _, text := range []string{asked.PerNode, asked.PerSocket, asked.PerTask} {
		list, _ := gres.Parse(text)
		if text := list.Others(); text != "" {
			others = append(others, text)
		}
	}
	return Hardware{
		GRES: strings.Join(others, ","), TmpMB: raw.MinimumTmpDiskPerNode.Int(),
		Sockets: int(raw.SocketsPerNode.Int()), CoresPerSocket: int(raw.CoresPerSocket.Int()), ThreadsPerCore: int(raw.ThreadsPerCore.Int()),
	}
}

// wantsGPUs also holds for a request that cannot be read.
func wantsGPUs(raw *rest.Job, asked jobrecord.Request) bool {
	return slices.ContainsFunc([]string{asked.PerJob, asked.PerNode, asked.PerSocket, asked.PerTask, raw.TRESReqStr}, func(text string) bool {
		list, err := gres.Parse(text)
		return list.Total(gres.GPU) > 0 || err != nil && strings.Contains(text, gres.GPU)
	})
}

// decodeDemand fails, with words for the owner, on what Gavel leaves to Slurm.
func decodeDemand(raw *rest.Job, asked jobrecord.Request, settings rest.Settings, defaults string) (Demand, error) {
	required, requiredErr := hostlist.Expand(asked.Nodes)
	_, excludedErr := hostlist.Expand(raw.ExcludedNodes)
	_, featuresErr := feature.Parse(raw.Features)
	d := Demand{
		Place: Place{
			Partitions: raw.Partition, Features: raw.Features, Excluded: raw.ExcludedNodes, Reservations: raw.ResvName,
			Hardware: decodeHardware(raw, asked),
		},
		Required: asked.Nodes,
		MinNodes: max(int(asked.MinNodes), len(required), 1),
		cpus:     int(asked.CPUs), cpusPerNode: int(asked.CPUsPerNode), tasks: int(asked.Size.Tasks),
		Exclusive: raw.Shared.Has("none", "mcs", "topo"), OneUser: raw.Shared.Has("user"), BoundToGPUs: raw.Flags.Has("GRES_BINDING_ENFORCED"),
	}
	totals, _ := gres.Parse(raw.TRESReqStr)
	// Each partition has its own weights, and Slurm shows the sum for one.
	if d.Billing = totals.Total("billing"); strings.Contains(raw.Partition, ",") {
		d.Billing = min(d.Billing, 1)
	}
	if _, isGuard := GuardedJob(raw.ResvName); isGuard {
		d.Place.Reservations = ""
	}
	if err := cmp.Or(requiredErr, excludedErr, featuresErr, d.countGPUs(raw, asked), slurmsOwn(raw)); err != nil {
		return d, err
	}
	if d.MinNodes > 1 && strings.Contains(raw.Features, "[") {
		return d, errors.New("its constraint ties its nodes to one another")
	}
	// A pin to several nodes adds tasks to a job that named none.
	d.tasks = min(d.tasks, d.cpus/max(int(asked.Size.CPUsPerTask), 1))
	// A waiting job's record does not show the defaults that go by the GPU.
	defaults += "," + settings["JobDefaults"]
	if d.cpusPerGPU = int(perGPU(raw.CPUsPerTRES)); d.cpusPerGPU == 0 && !raw.Flags.Has("EXACT_CPU_COUNT_REQUESTED") {
		cpus, _ := rest.Option(defaults, "DefCpuPerGPU")
		d.cpusPerGPU = int(cpus)
	}
	if settings == nil || settings.CountsMemory() {
		d.countMemory(raw, asked, defaults)
	}
	// Asking for no memory means asking for all of it.
	d.Exclusive = d.Exclusive || settings.CountsMemory() && d.memoryPerCPU+d.memoryPerNode+d.memoryPerGPU == 0
	return d, nil
}

// slurmsOwn refuses the jobs whose start is more than a matter of free GPUs.
func slurmsOwn(raw *rest.Job) error {
	switch {
	case raw.Flags.Has("CRON_JOB"):
		return errors.New("it is a job of scrontab, which nobody may change")
	case raw.SegmentSize > 0:
		return errors.New("it asks for its nodes in segments")
	case raw.BurstBuffer != "":
		return errors.New("its burst buffer is staged only while it waits in Slurm's queue")
	}
	return nil
}

func (d *Demand) countMemory(raw *rest.Job, asked jobrecord.Request, defaults string) {
	explicit := raw.Flags.Has("EXACT_MEMORY_REQUESTED")
	byDefault, _ := rest.Option(defaults, "DefMemPerGPU")
	switch byGPU := cmp.Or(perGPU(raw.MemoryPerTRES), byDefault); {
	case byGPU > 0 && !explicit:
		d.memoryPerGPU = byGPU
	case raw.MemoryPerTRES != "":
		// Once the job has run, the default per GPU shows in place of its own figure.
		totals, _ := gres.Parse(raw.TRESReqStr)
		d.memoryPerNode = (totals.Total("mem") >> 20) / int64(d.MinNodes)
	default:
		d.memoryPerCPU, d.memoryPerNode = raw.MemoryPerCPU.Int(), asked.Size.MemoryMB
	}
}

// countGPUs reads the four fields in which GPUs can be asked for. Where
// several are set, they describe the same GPUs.
func (d *Demand) countGPUs(raw *rest.Job, asked jobrecord.Request) error {
	var counts [4]int
	for i, text := range []string{asked.PerJob, asked.PerNode, asked.PerSocket, asked.PerTask} {
		list, err := gres.Parse(text)
		if err != nil {
			return err
		}
		types := list.ByType(gres.GPU)
		for gpuType, count := range types {
			if len(types) > 1 || gpuType != "" && cmp.Or(d.GPUType, gpuType) != gpuType {
				return errors.New("it asks for several GPU types at once")
			}
			d.GPUType, counts[i] = cmp.Or(d.GPUType, gpuType), int(min(count, 1<<20))
		}
	}
	total, perNode := cmp.Or(counts[0], counts[3]*d.tasks), cmp.Or(counts[1], counts[2]*int(raw.SocketsPerNode.Int()))
	perNode = cmp.Or(perNode, counts[3]*int(asked.Size.TasksPerNode))
	d.gpusPerTask = counts[3]
	switch tasksPerNode := int(asked.Size.TasksPerNode); {
	case total > 0 && perNode > 0:
		d.MinNodes = max(d.MinNodes, total/perNode)
		d.MaxNodes = d.MinNodes
	case perNode > 0:
		total, d.MaxNodes = perNode*d.MinNodes, d.MinNodes
	case total == 0:
		return errors.New("the number of its GPUs follows from other options")
	case tasksPerNode > 0:
		d.MinNodes = max(d.MinNodes, d.tasks/tasksPerNode)
		d.MaxNodes = d.MinNodes
	case asked.MaxNodes > 1 || asked.MinNodes > 1:
		// Slurm shows a maximum of 1 for a job that named none.
		d.MaxNodes = max(int(asked.MaxNodes), d.MinNodes)
	}
	d.GPUs = total
	return nil
}

// perGPU reads cpus_per_tres or memory_per_tres.
func perGPU(text string) int64 {
	list, _ := gres.Parse(text)
	return list.Total(gres.GPU)
}

// HasMemoryPerNode reports whether the job's memory would not follow its GPUs or CPUs by itself.
func (d Demand) HasMemoryPerNode() bool { return d.memoryPerNode > 0 }

// Pairable reports whether the job could run on half a GPU. Slurm refuses
// shards to a job that sizes its CPUs or memory by the GPU.
func (d Demand) Pairable() bool {
	return d.GPUs == 1 && d.cpusPerGPU == 0 && d.memoryPerGPU == 0 && !d.Exclusive && !d.OneUser
}

// Request sizes the demand for a number of nodes. Slurm hands out whole cores
// of the given number of threads.
func (d Demand) Request(nodes, threads int) cluster.Request {
	r := cluster.Request{GPUs: d.GPUs, MinNodes: nodes, MaxNodes: nodes, Exclusive: d.Exclusive}
	switch {
	case d.cpusPerGPU > 0:
		r.CPUsPerGPU = d.cpusPerGPU
	case d.tasks > d.MinNodes && d.cpus%d.GPUs == 0:
		r.CPUsPerGPU = d.cpus / d.GPUs
	case d.tasks > d.MinNodes:
		r.CPUsPerNode = max(ceilDiv(d.cpus, nodes), d.cpusPerNode)
	default:
		r.CPUsPerNode = max(ceilDiv(d.cpus, d.MinNodes), d.cpusPerNode)
	}
	cpus, used := CPUsOn(r, d.GPUs/nodes), max(min(cmp.Or(d.Place.ThreadsPerCore, threads), threads), 1)
	cores := ceilDiv(cpus, used)
	r.CPUsPerNode += cores*used - cpus
	r.MemoryMBPerNode = d.memoryPerNode + d.memoryPerCPU*int64(r.CPUsPerNode)
	r.MemoryMBPerGPU = d.memoryPerGPU + d.memoryPerCPU*int64(r.CPUsPerGPU)
	// The threads that it leaves unused are taken all the same, but bring no memory.
	r.CPUsPerNode += cores * max(threads-used, 0)
	return r
}

// CPUsOn is what a request takes on a node where it has some GPUs.
func CPUsOn(r cluster.Request, gpus int) int { return r.CPUsPerNode + gpus*r.CPUsPerGPU }

// MemoryOn is like CPUsOn, in MB.
func MemoryOn(r cluster.Request, gpus int) int64 {
	return r.MemoryMBPerNode + int64(gpus)*r.MemoryMBPerGPU
}

func ceilDiv[T int | int64](a, b T) T { return (a + b - 1) / b }
