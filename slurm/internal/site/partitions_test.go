package site

import (
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// twoPartitions has "from" on the node a and "to" on b, each of tier 10, with further
// settings. The partition "owner", of tier 100, has the owned nodes.
func twoPartitions(from, to, owned string) *Site {
	s := New(Scope{Partitions: []string{"from", "to"}}, rest.Settings{
		"PreemptType": "preempt/partition_prio", "AccountingStorageEnforce": "associations,limits,qos",
	})
	const usual = "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL QoS=N/A MaxNodes=UNLIMITED MaxTime=7-00:00:00 OverSubscribe=NO PreemptMode=OFF "
	s.rules = parsePartitionRules("PartitionName=from " + usual + from + "\nPartitionName=to " + usual + to)
	s.partitions = map[string]partition{"from": {tier: 10}, "to": {tier: 10}, "owner": {tier: 100}}
	s.tree.parents = map[string]string{"vision": "research", "nlp": "research", "research": ""}
	nodes := []*Node{{Name: "a", partitions: rest.Words{"from"}}, {Name: "b", partitions: rest.Words{"to"}}}
	for _, n := range nodes {
		if strings.Contains(owned, n.Name) {
			n.partitions = append(n.partitions, "owner")
		}
	}
	s.SetNodes(nodes)
	return s
}

func TestRange(t *testing.T) {
	const requeue = "PreemptMode=REQUEUE"
	for name, c := range map[string]struct {
		from, to, owned string
		want            bool
	}{
		"a like partition":                 {want: true},
		"time enough":                      {to: "MaxTime=02:00:00", want: true},
		"too little time":                  {to: "MaxTime=01:59:00"},
		"a parent account is allowed":      {to: "AllowAccounts=prod,research", want: true},
		"other accounts are allowed":       {to: "AllowAccounts=prod"},
		"its account is denied":            {to: "DenyAccounts=vision"},
		"other QOS are allowed":            {to: "AllowQos=high"},
		"groups that Gavel cannot check":   {to: "AllowGroups=staff"},
		"the groups that it has passed":    {from: "AllowGroups=staff", to: "AllowGroups=staff", want: true},
		"too few nodes":                    {to: "MinNodes=2"},
		"too much memory for each CPU":     {to: "MaxMemPerCPU=1999"},
		"too many CPUs":                    {to: "MaxCPUsPerNode=3"},
		"into the reach of pre-emption":    {to: requeue, owned: "ab"},
		"pre-emptible, but by nobody":      {to: requeue, want: true},
		"from an unowned to an owned node": {from: requeue, to: requeue, owned: "b"},
		"as pre-emptible as before":        {from: requeue, to: requeue, owned: "ab", want: true},
		"out of reach":                     {from: requeue, owned: "ab", want: true},
		"from requeue to cancel":           {from: requeue, to: "PreemptMode=CANCEL", owned: "ab"},
		"less grace":                       {from: requeue + " GraceTime=60", to: requeue, owned: "ab"},
	} {
		t.Run(name, func(t *testing.T) {
			within := twoPartitions(c.from, c.to, c.owned).RangeOf(Mover{
				Named: []string{"to", "from"}, GivenPartition: "from", GivenNodes: []string{"a"},
				Account: "vision", QOS: "normal", TimeLeft: 2 * time.Hour, Totals: record.Totals{Nodes: 1, CPUs: 4, MemoryMB: 8000},
			})
			allowed := within.Allowed(record.Place{}, time.Unix(0, 0), 0)
			if partition := within.PartitionOf([]string{"b"}); allowed["b"] != c.want || (partition == "to") != c.want || !allowed["a"] {
				t.Errorf("it may use %v, and b in the partition %q", allowed, partition)
			}
		})
	}
}
