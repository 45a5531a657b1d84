package site

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// topologies holds, by managed partition, Slurm's rule on which nodes a job may combine, if it has one.
type topologies map[string]*cluster.Topology

// TopologiesOf returns the rules of some partitions.
func (s *Site) TopologiesOf(partitions []string) (rules []*cluster.Topology) {
	for _, name := range partitions {
		if t := s.topologies[name]; t != nil {
			rules = append(rules, t)
		}
	}
	return rules
}

// CombinesOwnWay reports whether any of some partitions has rings or tori, by whose rules only Slurm can combine nodes.
func (s *Site) CombinesOwnWay(partitions string) bool {
	return len(s.ringed) > 0 && slices.ContainsFunc(strings.Split(partitions, ","), func(name string) bool { return s.ringed[name] })
}

// readTopologies takes what scontrol has shown of the default topology and of the partitions,
// and reads those that partitions name for themselves. After a failure a partition keeps its last rule.
func (r *Reader) readTopologies(ctx context.Context, byDefault, partitions string) {
	s, texts, read := r.site, map[string]string{"": byDefault}, topologies{}
	ringed := map[string]bool{}
	// With TopoOptional a tree binds only the jobs that ask for --switches.
	treesBind := !strings.Contains(strings.ToLower(s.settings["TopologyParam"]), "topooptional")
	for line := range strings.Lines(partitions) {
		fields := fieldsOf(line)
		partition, name := fields["PartitionName"], fields["Topology"]
		if !s.ManagesPartition(partition) {
			continue
		}
		if _, known := texts[name]; !known {
			text, err := r.client.Show(ctx, rest.Why{Reason: "read a partition's topology"}, "show", "topology", name)
			if err != nil {
				r.warn("the topology %q of partition %q cannot be read: %v", name, partition, err)
				if read[partition] = s.topologies[partition]; s.ringed[partition] {
					ringed[partition] = true
				}
				continue
			}
			texts[name] = text
		}
		if strings.Contains(texts[name], "RingName=") || strings.Contains(texts[name], "TorusName=") {
			ringed[partition] = true
		}
		read[partition] = parseRule(texts[name], setOf(record.SortedHosts(fields["Nodes"])), treesBind)
		if before := s.topologies[partition]; reflect.DeepEqual(before, read[partition]) {
			read[partition] = before // A new pointer would count as an edit of each job.
		}
	}
	s.topologies, s.ringed, s.memo = read, ringed, newMemo()
}

// parseRule reads `scontrol show topology` for the nodes of one partition. It returns nil if any of them may be combined.
func parseRule(text string, nodes map[string]bool, treesBind bool) *cluster.Topology {
	var base []map[string]bool
	var sizes []int
	switches, below := map[string]map[string]bool{}, map[string]bool{}
	for line := range strings.Lines(text) {
		fields := fieldsOf(line)
		members := setOf(slices.DeleteFunc(record.SortedHosts(fields["Nodes"]), func(name string) bool { return !nodes[name] }))
		if size, _ := strconv.Atoi(fields["BlockSize"]); size > 0 {
			sizes = append(sizes, size)
		}
		if fields["BlockName"] != "" {
			base = append(base, members)
		} else if name := fields["SwitchName"]; name != "" && treesBind && len(members) > 0 {
			switches[name] = members
			maps.Copy(below, setOf(record.SortedHosts(fields["Switches"])))
		}
	}
	if slices.Sort(sizes); len(base) > 0 && len(sizes) > 0 {
		return &cluster.Topology{Levels: blockLevels(base, slices.Compact(sizes))}
	}
	var trees cluster.BlockLevel
	for _, name := range slices.Sorted(maps.Keys(switches)) {
		if len(switches[name]) == len(nodes) {
			return nil
		}
		if !below[name] {
			trees.Blocks = append(trees.Blocks, switches[name])
		}
	}
	if len(trees.Blocks) == 0 {
		return nil
	}
	return &cluster.Topology{Levels: []cluster.BlockLevel{trees}}
}

// blockLevels joins neighbouring base blocks, as Slurm does. It shows the larger blocks too, but leaves out one that adds nothing.
func blockLevels(base []map[string]bool, sizes []int) (levels []cluster.BlockLevel) {
	for _, size := range sizes {
		level := cluster.BlockLevel{Size: size}
		for neighbours := range slices.Chunk(base, size/sizes[0]) {
			block := map[string]bool{}
			for _, nodes := range neighbours {
				maps.Copy(block, nodes)
			}
			level.Blocks = append(level.Blocks, block)
		}
		levels = append(levels, level)
	}
	return levels
}
