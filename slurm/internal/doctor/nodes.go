package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/text/hostlist"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

type node struct {
	name       string
	resources  gres.List
	partitions []string
}

func (e *exam) checkPartitions(ctx context.Context, partitions []rest.Partition) {
	nodes, err := e.client.Nodes(ctx)
	if err != nil {
		e.unreachable(ctx, "slurmctld", err)
		return
	}
	gpuNodes := e.readNodes(nodes)
	allWell := fmt.Sprintf("%s: %d GPU nodes", some(e.Partitions), len(e.nodes))
	e.section("partitions", allWell, func() {
		withGPUs := strings.Join(slices.Sorted(maps.Keys(gpuNodes)), ", ")
		choose := "in Gavel's config: partitions: [" + withGPUs + "]"
		for _, name := range e.Partitions {
			switch at := slices.IndexFunc(partitions, func(p rest.Partition) bool { return p.Name == name }); {
			case at < 0:
				e.find(fault, "partitions", "Slurm has no partition "+name, choose)
			case len(gpuNodes[name]) == 0:
				e.find(fault, "partitions", name+" has no GPUs", choose)
			case !slices.Contains(partitions[at].Partition.State, "UP"):
				e.find(warning, "partitions", name+" is not UP", "scontrol update PartitionName="+name+" State=UP")
			}
		}
	})
	var others []string
	for _, p := range partitions {
		if !slices.Contains(e.Partitions, p.Name) && slices.ContainsFunc(e.nodes, func(n node) bool { return slices.Contains(n.partitions, p.Name) }) {
			others = append(others, fmt.Sprintf("%s (tier %d)", p.Name, p.Priority.Tier))
		}
	}
	if slices.Sort(others); len(others) > 0 {
		e.find(fine, "tiers", "Slurm schedules "+some(others)+" on the same nodes, and Gavel keeps to their tiers")
	}
}

// readNodes fills in e.nodes, and returns the GPU nodes of every partition.
func (e *exam) readNodes(nodes []rest.Node) map[string][]string {
	byPartition := map[string][]string{}
	for _, n := range nodes {
		managed := slices.ContainsFunc(n.Partitions, func(name string) bool { return slices.Contains(e.Partitions, name) })
		resources, err := gres.Parse(n.GRES)
		if err != nil && managed {
			e.find(fault, "GRES", n.Name+": "+err.Error(), inSlurmConf+"NodeName="+n.Name+" Gres=gpu:TYPE:COUNT")
		}
		if resources.Total(gres.GPU) == 0 {
			continue
		}
		for _, name := range n.Partitions {
			byPartition[name] = append(byPartition[name], n.Name)
		}
		if managed {
			e.nodes = append(e.nodes, node{n.Name, resources, n.Partitions})
		}
	}
	return byPartition
}

func (e *exam) nodesWhere(test func(node) bool) []string {
	var names []string
	for _, n := range e.nodes {
		if test(n) {
			names = append(names, n.name)
		}
	}
	return names
}

func (e *exam) gpuCounts() map[string]int64 {
	counts := map[string]int64{}
	for _, n := range e.nodes {
		for gpuType, count := range n.resources.ByType(gres.GPU) {
			counts[gpuType] += count
		}
	}
	return counts
}

func (e *exam) gpuTypes() []string {
	counts := e.gpuCounts()
	delete(counts, "")
	return slices.Sorted(maps.Keys(counts))
}

// byCount groups nodes by a count that is above 0, so that one line mends each group.
func (e *exam) byCount(count func(node) int64, mend func(names []string, count int64)) {
	groups := map[int64][]string{}
	for _, n := range e.nodes {
		if c := count(n); c > 0 {
			groups[c] = append(groups[c], n.name)
		}
	}
	for _, c := range slices.Sorted(maps.Keys(groups)) {
		mend(groups[c], c)
	}
}

func (e *exam) checkGRES() {
	if len(e.nodes) == 0 {
		return
	}
	var have []string
	counts := e.gpuCounts()
	for _, gpuType := range e.gpuTypes() {
		have = append(have, fmt.Sprintf("%d %s", counts[gpuType], gpuType))
	}
	e.section("GRES", "every GPU has a type: "+strings.Join(have, ", "), func() {
		e.byCount(func(n node) int64 { return n.resources.ByType(gres.GPU)[""] }, func(names []string, count int64) {
			line := "NodeName=" + strings.Join(names, ",")
			e.find(warning, "GRES", "the GPUs of "+some(names)+" have no type, so Gavel cannot tell them from other untyped ones",
				fmt.Sprintf("%s%s ... Gres=gpu:TYPE:%d", inSlurmConf, line, count),
				"in gres.conf: "+line+" Name=gpu Type=TYPE File=...")
		})
	})
}

func (e *exam) checkShards() {
	if !e.Sharing {
		e.find(fine, "shards", "not needed while sharing is off")
		return
	}
	e.section("shards", "every GPU has two or more", func() {
		e.byCount(func(n node) int64 {
			if need := 2 * n.resources.Total(gres.GPU); n.resources.Total(gres.Shard) < need {
				return need
			}
			return 0
		}, func(names []string, count int64) {
			line := "NodeName=" + strings.Join(names, ",")
			cure := []string{
				fmt.Sprintf("%s%s ... Gres=...,shard:%d", inSlurmConf, line, count),
				fmt.Sprintf("in gres.conf: %s Name=shard Count=%d", line, count),
			}
			if e.settings != nil && !slices.Contains(e.list("GresTypes"), gres.Shard) {
				cure = append(cure, inSlurmConf+e.amended("GresTypes", nil, gres.Shard))
			}
			e.find(warning, "shards", "sharing is on, but the GPUs of "+some(names)+" have fewer than two shards each", cure...)
		})
	})
}

func (e *exam) checkTopology(ctx context.Context) {
	wired, source := e.Topology, "Gavel's config"
	if wired == nil {
		if e.settings == nil {
			return
		}
		wired, source = e.slurmTopology(ctx), "Slurm's topology"
	}
	missing := e.nodesWhere(func(n node) bool { return !slices.Contains(wired, n.name) })
	list := strings.Join(missing, ",")
	ourLine := fmt.Sprintf("topology: [..., {name: NAME, nodes: %q}]", list)
	switch {
	case len(e.nodes) < 2:
	case len(missing) == 0:
		e.find(fine, "topology", source+" has every GPU node")
	case len(wired) == 0:
		e.find(advice, "topology", "there is none, so a job on several nodes may be spread over distant ones",
			inSlurmConf+"TopologyPlugin=topology/tree", "in topology.conf, for each switch: SwitchName=NAME Nodes=NODES")
	case e.Topology != nil:
		e.find(warning, "topology", source+" lacks "+some(missing), "in Gavel's config: "+ourLine)
	default:
		e.find(warning, "topology", source+" lacks "+some(missing), "in topology.conf: SwitchName=NAME Nodes="+list)
	}
}

// slurmTopology returns the nodes that are under a switch.
func (e *exam) slurmTopology(ctx context.Context) []string {
	// A site with no topology plugin gives an error or nothing.
	text, _ := e.client.Show(ctx, rest.Why{Reason: "check the topology"}, "show", "topology")
	var wired []string
	for field := range strings.FieldsSeq(text) {
		if list, ok := strings.CutPrefix(field, "Nodes="); ok {
			names, _ := hostlist.Expand(list)
			wired = append(wired, names...)
		}
	}
	return wired
}
