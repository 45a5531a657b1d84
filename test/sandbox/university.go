package sandbox

import (
	"slices"
	"strings"
)

// universityPartitions are in the order of their tiers. Only scavenger's jobs are
// pre-empted, by those of any other partition.
var universityPartitions = []struct{ name, nodes, settings string }{
	{"scavenger", "v1 v2 p1 p2 k1 k2", "PriorityTier=1 MaxTime=7-0 PreemptMode=REQUEUE"},
	{"v100", "v1 v2", "PriorityTier=10 MaxTime=7-0 PreemptMode=OFF Default=YES"},
	{"p100", "p1 p2", "PriorityTier=10 MaxTime=7-0 PreemptMode=OFF"},
	{"k80", "k1 k2", "PriorityTier=10 MaxTime=7-0 PreemptMode=OFF"},
	{"debug", "v1 v2 p1 p2 k1 k2", "PriorityTier=20 MaxTime=30 PreemptMode=OFF QOS=debug"},
	{"owner", "v2", "PriorityTier=100 MaxTime=14-0 PreemptMode=OFF AllowAccounts=prod"},
}

const universityQOS = `#!/bin/sh -e
sacctmgr -i add qos high priority=100
sacctmgr -i add qos debug maxjobsperuser=2
sacctmgr -i modify cluster sandbox set qos=normal,high defaultqos=normal
`

// university changes files, and returns the changes to slurm.conf, for Options.University.
func (o Options) university(files map[string]string) []string {
	files["/boot/accounting"] = universityQOS
	// A partition holds whole nodes, so k2 has one type here.
	files["/etc/slurm/gres.conf"] = strings.Replace(files["/etc/slurm/gres.conf"], "k2 Name=gpu Type=p100", "k2 Name=gpu Type=k80", 1)
	changes := []string{
		"NodeName=k2 NodeAddr=127.0.0.1 NodeHostname=ctl Port=17006 Gres=gpu:k80:4 Features=kepler",
		"PriorityType=priority/multifactor",
		"PriorityWeightAge=1000",
		"PriorityWeightFairshare=10000",
		"PriorityWeightQOS=100000",
		"PreemptType=preempt/partition_prio",
		"PreemptMode=REQUEUE",
		"PartitionName=gpu",
	}
	for _, partition := range universityPartitions {
		if nodes := o.kept(strings.Fields(partition.nodes)); nodes != "" {
			changes = append(changes, "PartitionName="+partition.name+" Nodes="+nodes+" "+partition.settings)
		}
	}
	return changes
}

// partitions returns those that the controller manages unless a test says otherwise.
func (o Options) partitions() []string {
	if !o.University {
		return []string{"gpu"}
	}
	var names []string
	for _, partition := range universityPartitions {
		if slices.Contains([]string{"v100", "p100", "k80"}, partition.name) && o.kept(strings.Fields(partition.nodes)) != "" {
			names = append(names, partition.name)
		}
	}
	return names
}
