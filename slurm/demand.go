package slurm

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

// demand is an owner's request in numbers. Like jobs have equal demands.
type demand struct {
	place
	// required is a host list.
	required string
	gpus     int
	gpuType  string
	// maxNodes is 0 where Slurm would take as many nodes as the GPUs need.
	minNodes, maxNodes int
	// spread is set if the job may use more nodes than it needs.
	spread bool

	// cpus is the total on minNodes. It is divided among the nodes if the job
	// has several tasks; otherwise each further node gets a task of its own.
	cpus, cpusPerNode, cpusPerGPU, tasks int
	// Memory is in MB, and at most one of the three is set.
	memoryPerCPU, memoryPerNode, memoryPerGPU int64
	exclusive                                 bool
}

// wantsGPUs also holds for a request that cannot be read.
func wantsGPUs(raw *rest.Job, asked jobrecord.Request) bool {
	return slices.ContainsFunc([]string{asked.PerJob, asked.PerNode, asked.PerSocket, asked.PerTask, raw.TRESReqStr}, func(text string) bool {
		list, err := gres.Parse(text)
		return list.Total(gres.GPU) > 0 || err != nil && strings.Contains(text, gres.GPU)
	})
}

// decodeDemand fails, with words for the owner, on what Gavel leaves to Slurm.
func decodeDemand(raw *rest.Job, asked jobrecord.Request, settings config, defaults string) (demand, error) {
	required, requiredErr := hostlist.Expand(asked.Nodes)
	_, excludedErr := hostlist.Expand(raw.ExcludedNodes)
	_, featuresErr := feature.Parse(raw.Features)
	d := demand{
		place:    place{raw.Partition, raw.Features, raw.ExcludedNodes, raw.ResvName},
		required: asked.Nodes,
		minNodes: max(int(asked.MinNodes), len(required), 1),
		cpus:     int(asked.CPUs), cpusPerNode: int(asked.CPUsPerNode), tasks: int(raw.Tasks.Int()),
		exclusive: raw.Shared.Has("none", "user", "mcs", "topo"),
	}
	if err := cmp.Or(requiredErr, excludedErr, featuresErr, d.countGPUs(raw, asked)); err != nil {
		return d, err
	}
	if d.minNodes > 1 && strings.Contains(raw.Features, "[") {
		return d, errors.New("its constraint ties its nodes to one another")
	}
	// A pin to several nodes adds tasks to a job that named none.
	d.tasks = min(d.tasks, d.cpus/max(int(raw.CPUsPerTask.Int()), 1))
	// A waiting job's record does not show the defaults that go by the GPU.
	defaults += "," + settings["JobDefaults"]
	if d.cpusPerGPU = int(perGPU(raw.CPUsPerTRES)); d.cpusPerGPU == 0 && !raw.Flags.Has("EXACT_CPU_COUNT_REQUESTED") {
		cpus, _ := rest.Option(defaults, "DefCpuPerGPU")
		d.cpusPerGPU = int(cpus)
	}
	if settings == nil || settings.countsMemory() {
		d.countMemory(raw, defaults)
	}
	// Asking for no memory means asking for all of it.
	d.exclusive = d.exclusive || settings.countsMemory() && d.memoryPerCPU+d.memoryPerNode+d.memoryPerGPU == 0
	return d, nil
}

func (d *demand) countMemory(raw *rest.Job, defaults string) {
	explicit := raw.Flags.Has("EXACT_MEMORY_REQUESTED")
	byDefault, _ := rest.Option(defaults, "DefMemPerGPU")
	switch byGPU := cmp.Or(perGPU(raw.MemoryPerTRES), byDefault); {
	case byGPU > 0 && !explicit:
		d.memoryPerGPU = byGPU
	case raw.MemoryPerTRES != "":
		// Once the job has run, the default per GPU shows in place of its own figure.
		totals, _ := gres.Parse(raw.TRESReqStr)
		d.memoryPerNode = (totals.Total("mem") >> 20) / int64(d.minNodes)
	default:
		d.memoryPerCPU, d.memoryPerNode = raw.MemoryPerCPU.Int(), raw.MemoryPerNode.Int()
	}
}

// countGPUs reads the four fields in which GPUs can be asked for. Where
// several are set, they describe the same GPUs.
func (d *demand) countGPUs(raw *rest.Job, asked jobrecord.Request) error {
	var counts [4]int
	for i, text := range []string{asked.PerJob, asked.PerNode, asked.PerSocket, asked.PerTask} {
		list, err := gres.Parse(text)
		if err != nil {
			return err
		}
		types := list.ByType(gres.GPU)
		for gpuType, count := range types {
			if len(types) > 1 || gpuType != "" && cmp.Or(d.gpuType, gpuType) != gpuType {
				return errors.New("it asks for several GPU types at once")
			}
			d.gpuType, counts[i] = cmp.Or(d.gpuType, gpuType), int(min(count, 1<<20))
		}
	}
	total, perNode := cmp.Or(counts[0], counts[3]*d.tasks), cmp.Or(counts[1], counts[2]*int(raw.SocketsPerNode.Int()))
	perNode = cmp.Or(perNode, counts[3]*int(raw.TasksPerNode.Int()))
	switch tasksPerNode := int(raw.TasksPerNode.Int()); {
	case total > 0 && perNode > 0:
		d.minNodes = max(d.minNodes, total/perNode)
		d.maxNodes = d.minNodes
	case perNode > 0:
		total, d.maxNodes = perNode*d.minNodes, d.minNodes
	case total == 0:
		return errors.New("the number of its GPUs follows from other options")
	case tasksPerNode > 0:
		d.minNodes = max(d.minNodes, d.tasks/tasksPerNode)
		d.maxNodes = d.minNodes
	case asked.MaxNodes > 1 || asked.MinNodes > 1:
		// Slurm shows a maximum of 1 for a job that named none.
		d.maxNodes = max(int(asked.MaxNodes), d.minNodes)
	}
	d.gpus = total
	return nil
}

// perGPU reads cpus_per_tres or memory_per_tres.
func perGPU(text string) int64 {
	list, _ := gres.Parse(text)
	return list.Total(gres.GPU)
}

// request sizes the demand for a number of nodes. Slurm hands out whole cores
// of the given number of threads.
func (d demand) request(nodes, threads int) cluster.Request {
	r := cluster.Request{GPUs: d.gpus, MinNodes: nodes, MaxNodes: nodes, Exclusive: d.exclusive}
	switch {
	case d.cpusPerGPU > 0:
		r.CPUsPerGPU = d.cpusPerGPU
	case d.tasks > d.minNodes && d.cpus%d.gpus == 0:
		r.CPUsPerGPU = d.cpus / d.gpus
	case d.tasks > d.minNodes:
		r.CPUsPerNode = max(ceilDiv(d.cpus, nodes), d.cpusPerNode)
	default:
		r.CPUsPerNode = max(ceilDiv(d.cpus, d.minNodes), d.cpusPerNode)
	}
	if cpus := cpusOn(r, d.gpus/nodes); threads > 1 {
		r.CPUsPerNode += ceilDiv(cpus, threads)*threads - cpus
	}
	r.MemoryMBPerNode = d.memoryPerNode + d.memoryPerCPU*int64(r.CPUsPerNode)
	r.MemoryMBPerGPU = d.memoryPerGPU + d.memoryPerCPU*int64(r.CPUsPerGPU)
	return r
}

func cpusOn(r cluster.Request, gpus int) int { return r.CPUsPerNode + gpus*r.CPUsPerGPU }

func memoryOn(r cluster.Request, gpus int) int64 {
	return r.MemoryMBPerNode + int64(gpus)*r.MemoryMBPerGPU
}

func ceilDiv[T int | int64](a, b T) T { return (a + b - 1) / b }

// fit is a demand on the fewest nodes of this site that can hold it.
type fit struct {
	request cluster.Request
	// types are those on which it can.
	types []string
}

// fit finds no types for a demand that even an idle cluster could not meet with
// GPUs of one type, split evenly. Such a job would wait for ever if Gavel held it.
func (s *site) fit(d demand) fit {
	if f, ok := s.fits[d]; ok {
		return f
	}
	var f fit
	nodes := s.matching(d.place)
	required, _ := hostlist.Expand(d.required)
	most := min(cmp.Or(d.maxNodes, d.gpus), len(nodes))
	for n := d.minNodes; n <= most && (f.types == nil || d.spread); n++ {
		if d.gpus%n != 0 {
			continue
		}
		request := d.request(n, s.threads)
		request.Required = required
		for _, gpuType := range s.types {
			if cmp.Or(d.gpuType, gpuType) != gpuType || !holds(nodes, request, gpuType) {
				continue
			}
			if f.types == nil {
				f.request = request
			}
			if f.request.MaxNodes = n; !slices.Contains(f.types, gpuType) {
				f.types = append(f.types, gpuType)
			}
		}
	}
	if d.gpuType != "" {
		f.request.Types = f.types
	}
	if len(s.fits) > 20_000 {
		s.forget()
	}
	s.fits[d] = f
	return f
}

// holds reports whether idle nodes have room for a request on one GPU type.
func holds(nodes []*node, r cluster.Request, gpuType string) bool {
	each, found, required := r.GPUs/r.MinNodes, 0, 0
	for _, n := range nodes {
		if n.gpus[gpuType] >= each && int(n.EffectiveCPUs) >= cpusOn(r, each) && n.memoryMB() >= memoryOn(r, each) {
			found++
			if slices.Contains(r.Required, n.Name) {
				required++
			}
		}
	}
	return found >= r.MinNodes && required == len(r.Required)
}
