package slurm

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// untyped is Gavel's name for the type of GPUs that have none in Slurm.
const untyped = "gpu"

// node is a machine with GPUs. Its maps are by GPU type.
type node struct {
	rest.Node
	gpus map[string]int
	// taken counts the GPUs that cannot be given out whole.
	taken map[string]int
	// shards is the number on each GPU, and devices their use.
	shards  map[string]int
	devices map[string][]gres.Device
	// bareGPUs and bareShards are set where Slurm knows them by no type.
	bareGPUs, bareShards bool
}

// decodeNode uses gres and gres_used, since a node's TRES omit GPUs where
// accounting does not track them.
func decodeNode(raw rest.Node) (*node, error) {
	has, hasErr := gres.Parse(raw.GRES)
	uses, usesErr := gres.Parse(raw.GRESUsed)
	if err := errors.Join(hasErr, usesErr); err != nil {
		return nil, err
	}
	n := &node{Node: raw, gpus: map[string]int{}, taken: map[string]int{}, shards: map[string]int{}, devices: map[string][]gres.Device{}}
	for _, entry := range has {
		if entry.Name == gres.GPU && entry.Count > 0 && !entry.Unlimited {
			n.gpus[cmp.Or(entry.Type, untyped)] += int(entry.Count)
			n.bareGPUs = n.bareGPUs || entry.Type == ""
		}
	}
	for shardType, count := range has.ByType(gres.Shard) {
		if gpuType := n.typeOf(shardType); n.gpus[gpuType] > 0 {
			n.shards[gpuType], n.bareShards = int(count)/n.gpus[gpuType], shardType == ""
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
			perGPU := max(n.shards[n.typeOf(entry.Type)], 1)
			n.take(entry.Type, (int(entry.Count)+perGPU-1)/perGPU)
		}
		for _, device := range devices {
			n.take(entry.Type, min(device.Used, 1))
		}
	}
	return n, nil
}

// typeOf resolves a type as Slurm prints it; "" if that leaves it in doubt.
func (n *node) typeOf(printed string) string {
	if printed == "" && len(n.gpus) == 1 {
		for only := range n.gpus {
			return only
		}
	}
	return printed
}

// take marks GPUs as in use; those of no stated type, wherever there is room.
func (n *node) take(gpuType string, count int) {
	for _, candidate := range slices.Sorted(maps.Keys(n.gpus)) {
		if gpuType == "" || gpuType == candidate {
			part := min(count, n.gpus[candidate]-n.taken[candidate])
			n.taken[candidate] += part
			count -= part
		}
	}
}

func (n *node) memoryMB() int64 { return n.RealMemory - n.SpecializedMemory }

// closed says why the node takes no new work. One that is powered down to save
// energy is open: Slurm wakes it for a job. Reservations are handled by job.
func (n *node) closed() string {
	for _, state := range []string{
		"DOWN", "DRAIN", "FAIL", "NOT_RESPONDING", "INVALID_REG", "INVALID", "ERROR", "FUTURE", "UNKNOWN", "EXTERNAL",
		"REBOOT_REQUESTED", "REBOOT_ISSUED", "POWERING_DOWN", "POWER_DOWN", "POWER_DRAIN", "BLOCKED",
	} {
		if n.State.Has(state) && (state != "NOT_RESPONDING" || !n.State.Has("POWERED_DOWN")) {
			return strings.TrimSuffix(strings.ToLower(state)+": "+n.Reason, ": ")
		}
	}
	return ""
}

// delayed reports whether the node holds jobs back for a reason that passes.
func (n *node) delayed() bool { return n.State.Has("COMPLETING", "POWERING_UP") }
