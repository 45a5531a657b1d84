package record

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// A pin is a request narrowed to one placement. A job goes from its owner's
// request to a pin and back, never from one pin to the next, so a field that
// shows neither of the two in the lease can only be the owner's edit.

// Target is the GPUs of a placement, as a request must name them.
type Target struct {
	// GPUType and ShardType are empty where Slurm knows the resource by no type.
	GPUType, ShardType string
	// Shards is the number on each GPU.
	Shards int
}

// PinToType narrows a job's request to a GPU type, and to the time that it has left. The
// type goes into each field that the owner filled, since a typed request in another would add to it.
func (j *Job) PinToType(target Target) jobrecord.Request {
	pin := j.Asked
	for _, field := range gpuFields(&pin) {
		if list, _ := gres.Parse(*field); list.Total(gres.GPU) > 0 {
			*field = list.WithGPUs(gres.GPU, target.GPUType, int(list.Total(gres.GPU)))
		}
	}
	if left := j.MinutesLeft(); left > 0 {
		// A limit below the minimum is refused.
		pin.TimeLimit, pin.TimeMin = left, min(pin.TimeMin, left)
	}
	return pin
}

// PinTo narrows a job's request to a placement.
func (j *Job) PinTo(p cluster.Placement, target Target) jobrecord.Request {
	pin, nodes, each := j.PinToType(target), int64(len(p.Slots)), p.Slots[0].GPUs
	for _, field := range gpuFields(&pin) {
		if list, _ := gres.Parse(*field); list.Total(gres.GPU) > 0 && p.Partner != 0 {
			*field = list.WithGPUs(gres.GPU, "", 0)
		}
	}
	// Left alone, Slurm splits a total unevenly. With GPUs per task it must be
	// left alone: what would bind it cannot be undone.
	perTask, _ := gres.Parse(pin.PerTask)
	byTask := perTask.Total(gres.GPU) > 0
	switch others, _ := gres.Parse(j.Asked.PerNode); {
	case p.Partner != 0:
		pin.PerNode = others.WithGPUs(gres.Shard, target.ShardType, shardsFor(j.ID(), p.Partner, target.Shards))
	case nodes > 1 && !byTask && j.Asked.PerSocket == "":
		pin.PerNode = others.WithGPUs(gres.GPU, target.GPUType, each)
	}
	pin.Nodes = strings.Join(NodeNames(p), ",")
	pin.MaxNodes = min(pin.MaxNodes, nodes)
	if nodes != pin.MinNodes {
		pin.MinNodes, pin.MaxNodes = nodes, nodes
		if !byTask {
			pin.CPUsPerNode = int64(CPUsOn(j.Demand.Request(int(nodes), 1), each))
			pin.CPUs = nodes * pin.CPUsPerNode
		}
	}
	return pin
}

// WithoutCounts takes from a pin what would change the job's count of nodes or CPUs. Slurm
// then keeps the job to the pin's nodes if it needs them all, and splits its GPUs as it likes.
func WithoutCounts(pin, asked jobrecord.Request) jobrecord.Request {
	own, _ := gres.Parse(asked.PerNode)
	if pinned, _ := gres.Parse(pin.PerNode); pin.MinNodes != asked.MinNodes && own.Total(gres.GPU) == 0 && pinned.Total(gres.GPU) > 0 {
		// From a total and a count for each node, Slurm would derive the node count.
		pin.PerNode = asked.PerNode
	}
	pin.MinNodes, pin.MaxNodes, pin.CPUs, pin.CPUsPerNode = asked.MinNodes, asked.MaxNodes, asked.CPUs, asked.CPUsPerNode
	return pin
}

// shardsFor divides all the shards of a GPU between a pair, leaving none for a third job.
func shardsFor(id, partner cluster.JobID, shards int) int {
	if id < partner {
		return ceilDiv(shards, 2)
	}
	return shards / 2
}

// NodeNames lists the node of each slot.
func NodeNames(p cluster.Placement) []string {
	names := make([]string, len(p.Slots))
	for i, slot := range p.Slots {
		names[i] = slot.Node
	}
	return names
}

// Shown returns the request that Slurm shows now.
func Shown(raw *rest.Job) jobrecord.Request {
	// While a job runs, node_count and cpus give what it got, not what it asked for.
	totals, _ := gres.Parse(raw.TRESReqStr)
	return jobrecord.Request{
		PerJob: raw.TRESPerJob, PerNode: raw.TRESPerNode, PerSocket: raw.TRESPerSocket, PerTask: raw.TRESPerTask,
		Nodes:    raw.RequiredNodes,
		MinNodes: cmp.Or(totals.Total("node"), raw.NodeCount.Int()), MaxNodes: raw.MaxNodes.Int(),
		CPUs: cmp.Or(totals.Total("cpu"), raw.CPUs.Int()), CPUsPerNode: raw.MinimumCPUsPerNode.Int(),
		Nice: raw.Nice, TimeLimit: raw.TimeLimit.Int(), TimeMin: raw.TimeMinimum.Int(), Partition: raw.Partition,
		Size: shownSize(raw),
	}
}

// WithoutPin returns the owner's request: what Slurm shows, less the lease's pin.
func WithoutPin(now jobrecord.Request, l jobrecord.Lease) jobrecord.Request {
	if l.Asked == nil || l.Pinned == nil {
		return now
	}
	asked, pin := *l.Asked, *l.Pinned
	for i, field := range gpuFields(&now) {
		if sameGPUs(*field, *gpuFields(&pin)[i]) {
			*field = *gpuFields(&asked)[i]
		}
	}
	if sameNodes(now.Nodes, pin.Nodes) {
		now.Nodes = asked.Nodes
	}
	if SamePartitions(now.Partition, pin.Partition) {
		now.Partition = asked.Partition
	}
	if now.Nice == pin.Nice {
		now.Nice = asked.Nice
	}
	if now.TimeMin == pin.TimeMin {
		now.TimeMin = asked.TimeMin
	}
	// A limit that was changed during a run is about that run: add the earlier ones.
	if now.TimeLimit != 0 && now.TimeLimit != asked.TimeLimit {
		now.TimeLimit += asked.TimeLimit - pin.TimeLimit
	}
	if l.GPUs != 0 {
		if now.Size.MemoryMB != pin.Size.MemoryMB {
			asked.Size.MemoryMB = now.Size.MemoryMB
		}
		now.Size = asked.Size
	}
	// Slurm works these out anew as it goes, so they cannot be compared.
	now.MinNodes, now.MaxNodes, now.CPUs, now.CPUsPerNode = asked.MinNodes, asked.MaxNodes, asked.CPUs, asked.CPUsPerNode
	return now
}

func gpuFields(r *jobrecord.Request) [4]*string {
	return [...]*string{&r.PerJob, &r.PerNode, &r.PerSocket, &r.PerTask}
}

func sameGPUs(a, b string) bool {
	x, xErr := gres.Parse(a)
	y, yErr := gres.Parse(b)
	return a == b || xErr == nil && yErr == nil && x.Same(y)
}

func sameNodes(a, b string) bool { return a == b || slices.Equal(SortedHosts(a), SortedHosts(b)) }

// SamePartitions ignores the order, since Slurm sorts a list by tier.
func SamePartitions(a, b string) bool {
	return slices.Equal(slices.Sorted(strings.SplitSeq(a, ",")), slices.Sorted(strings.SplitSeq(b, ",")))
}

// SortedHosts expands a host list; one that cannot be read is empty.
func SortedHosts(list string) []string {
	names, _ := hostlist.Expand(list)
	slices.Sort(names)
	return names
}
