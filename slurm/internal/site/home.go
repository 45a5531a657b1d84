package site

import (
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// Home divides the partitions that a job names. Commas separate those of each list.
type Home struct {
	// Partitions are those in which Gavel places it in full mode: the managed ones of the highest Tier.
	Partitions string
	Tier       int
	// Elsewhere are the others that would take it, in which it is Slurm's to start.
	Elsewhere string
}

// HomeOf passes over the partitions that are down or would refuse the job, unless that leaves it no managed one.
// A job on several nodes gets one partition for each GPU type, since it cannot span two.
func (s *Site) HomeOf(named []string, account, qos string, limit time.Duration, severalNodes bool) Home {
	open := slices.DeleteFunc(slices.Clone(named), func(name string) bool { return s.partitions[name].down || !s.opensTo(name, account, qos, limit) })
	managed := slices.DeleteFunc(slices.Clone(open), func(name string) bool { return !s.ManagesPartition(name) })
	if len(managed) == 0 {
		managed = slices.DeleteFunc(slices.Clone(named), func(name string) bool { return !s.ManagesPartition(name) })
	}
	_, tier := s.HighestTier(strings.Join(managed, ","))
	var home []string
	for _, name := range managed {
		if s.partitions[name].tier == tier && (!severalNodes || !slices.ContainsFunc(home, func(other string) bool { return s.shareAType(name, other) })) {
			home = append(home, name)
		}
	}
	elsewhere := slices.DeleteFunc(open, func(name string) bool { return slices.Contains(home, name) })
	return Home{Partitions: strings.Join(home, ","), Tier: tier, Elsewhere: strings.Join(elsewhere, ",")}
}

func (s *Site) shareAType(a, b string) bool {
	return slices.ContainsFunc(s.types, func(gpuType string) bool { return s.hasType(a, gpuType) && s.hasType(b, gpuType) })
}

func (s *Site) hasType(partition, gpuType string) bool {
	return slices.ContainsFunc(s.nodes, func(n *Node) bool { return n.GPUs[gpuType] > 0 && slices.Contains(n.partitions, partition) })
}

// PartitionFor returns the first of some partitions that has all the nodes, or with no nodes, GPUs of the type; "" if there is none.
func (s *Site) PartitionFor(partitions, gpuType string, nodes []string) string {
	for name := range strings.SplitSeq(partitions, ",") {
		lacks := func(node string) bool {
			return s.byName[node] == nil || !slices.Contains(s.byName[node].partitions, name)
		}
		if s.hasType(name, gpuType) && !slices.ContainsFunc(nodes, lacks) {
			return name
		}
	}
	return ""
}

// TargetOf says how a pin must name GPUs of a type, wherever they are.
func (s *Site) TargetOf(gpuType string) record.Target {
	if at := slices.IndexFunc(s.nodes, func(n *Node) bool { return n.GPUs[gpuType] > 0 }); at >= 0 {
		return s.nodes[at].Target(gpuType)
	}
	return record.Target{GPUType: gpuType}
}
