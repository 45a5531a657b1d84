package site

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// untyped is Gavel's name for the type of GPUs that have none in Slurm.
const untyped = "gpu"

// Node is one reading of a machine. It is never changed. Its maps are by GPU type.
type Node struct {
	Name string
	// Taken counts the GPUs that cannot be given out whole.
	GPUs, Taken map[string]int
	// Shards is the number on each GPU.
	Shards                  map[string]int
	CPUs, TakenCPUs         int
	MemoryMB, TakenMemoryMB int64
	Weight                  int64
	// Unavailable says why the node takes no new work; empty if it does.
	Unavailable string
	// Delayed is set while the node holds jobs back for a reason that passes.
	Delayed bool
	// Planned is set while Slurm's backfill scheduler keeps the node's idle part for a waiting job.
	Planned bool
	// Owner is the one user whose jobs may run here just now; empty if anyone's may.
	Owner string

	// down is set while Slurm has given up the jobs that it had.
	down                 bool
	partitions, features rest.Words
	gres                 string
	// threads is the number of CPUs that a core counts for.
	threads                 int
	sockets, coresPerSocket int
	tmpMB                   int64
	// has and uses list all its GRES, and what is taken of them.
	has, uses gres.List
	// devices has the use of each GPU's shards.
	devices map[string][]gres.Device
	// bareGPUs and bareShards are set where Slurm knows them by no type.
	bareGPUs, bareShards bool
}

// DecodeNode uses gres and gres_used, since a node's TRES omit GPUs where
// accounting does not track them.
func DecodeNode(raw rest.Node) (*Node, error) {
	has, hasErr := gres.Parse(raw.GRES)
	uses, usesErr := gres.Parse(raw.GRESUsed)
	if err := errors.Join(hasErr, usesErr); err != nil {
		return nil, err
	}
	n := &Node{
		Name: raw.Name, GPUs: map[string]int{}, Taken: map[string]int{}, Shards: map[string]int{}, devices: map[string][]gres.Device{},
		CPUs: int(raw.EffectiveCPUs), TakenCPUs: int(raw.AllocCPUs), MemoryMB: raw.RealMemory - raw.SpecializedMemory, TakenMemoryMB: raw.AllocMemory,
		Weight: raw.Weight, Unavailable: whyUnavailable(raw), Delayed: raw.State.Has("COMPLETING", "POWERING_UP"), Planned: raw.State.Has("PLANNED"),
		down: raw.State.Has("DOWN"), partitions: raw.Partitions, features: raw.ActiveFeatures, gres: raw.GRES, threads: int(raw.Threads),
		Owner: raw.Owner, sockets: int(raw.Sockets), coresPerSocket: int(raw.Cores), tmpMB: raw.TemporaryDisk, has: has, uses: uses,
	}
	for _, entry := range has {
		if entry.Name == gres.GPU && entry.Count > 0 && !entry.Unlimited {
			n.GPUs[cmp.Or(entry.Type, untyped)] += int(entry.Count)
			n.bareGPUs = n.bareGPUs || entry.Type == ""
		}
	}
	for shardType, count := range has.ByType(gres.Shard) {
		if gpuType := n.typeOf(shardType); n.GPUs[gpuType] > 0 {
			n.Shards[gpuType], n.bareShards = int(count)/n.GPUs[gpuType], shardType == ""
		}
	}
	for gpuType, count := range uses.ByType(gres.GPU) {
		n.take(gpuType, int(count))
	}
	// A GPU that carries a shard shows as unused.
	for _, entry := range uses {
		if entry.Name != gres.Shard {
			continue
		}
		devices := entry.Devices()
		n.devices[n.typeOf(entry.Type)] = devices
		if len(devices) == 0 {
			perGPU := max(n.Shards[n.typeOf(entry.Type)], 1)
			n.take(entry.Type, (int(entry.Count)+perGPU-1)/perGPU)
		}
		for _, device := range devices {
			n.take(entry.Type, min(device.Used, 1))
		}
	}
	return n, nil
}

// typeOf resolves a type as Slurm prints it; "" if that leaves it in doubt.
func (n *Node) typeOf(printed string) string {
	if printed == "" && len(n.GPUs) == 1 {
		for only := range n.GPUs {
			return only
		}
	}
	return printed
}

// take marks GPUs as in use; those of no stated type, wherever there is room.
func (n *Node) take(gpuType string, count int) {
	for _, candidate := range slices.Sorted(maps.Keys(n.GPUs)) {
		if gpuType == "" || gpuType == candidate {
			part := min(count, n.GPUs[candidate]-n.Taken[candidate])
			n.Taken[candidate] += part
			count -= part
		}
	}
}

// whyUnavailable passes a node that is powered down to save energy, or waking, since Slurm
// gives it jobs. Reservations are handled job by job.
func whyUnavailable(raw rest.Node) string {
	for _, state := range []string{
		"DOWN", "DRAIN", "FAIL", "NOT_RESPONDING", "INVALID_REG", "INVALID", "ERROR", "FUTURE", "UNKNOWN", "EXTERNAL",
		"REBOOT_REQUESTED", "REBOOT_ISSUED", "POWERING_DOWN", "POWER_DOWN", "POWER_DRAIN", "BLOCKED",
	} {
		if raw.State.Has(state) && (state != "NOT_RESPONDING" || !raw.State.Has("POWERED_DOWN", "POWERING_UP")) {
			return strings.TrimSuffix(strings.ToLower(state)+": "+raw.Reason, ": ")
		}
	}
	return ""
}

// HasFreeShard reports whether some GPU of a type has a shard to spare.
func (n *Node) HasFreeShard(gpuType string) bool {
	return n.Taken[gpuType] < n.GPUs[gpuType] || len(n.devices[gpuType]) == 0 ||
		slices.ContainsFunc(n.devices[gpuType], func(d gres.Device) bool { return d.Used > 0 && d.Used < d.Total })
}

// Target says how a pin must name the node's GPUs of one type.
func (n *Node) Target(gpuType string) record.Target {
	target := record.Target{GPUType: gpuType, Shards: n.Shards[gpuType]}
	if n.bareGPUs && gpuType == untyped {
		target.GPUType = ""
	}
	if !n.bareShards {
		target.ShardType = target.GPUType
	}
	return target
}
