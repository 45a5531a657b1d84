package site

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	twoTrees = `SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=b Level=0 LinkSpeed=1 Nodes=n3,cpu1
SwitchName=c Level=0 LinkSpeed=1 Nodes=n[4-6]
SwitchName=ab Level=1 LinkSpeed=1 Nodes=n[1-3],cpu1 Switches=a,b
`
	threeBlocks = `BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2
BlockName=b2 BlockIndex=1 Nodes=n[3-4] BlockSize=2
BlockName=b3 BlockIndex=2 Nodes=n[5-6] BlockSize=2
AggregatedBlock=b[1-2] BlockIndex=3 Nodes=n[1-4] BlockSize=4
`
)

var sixNodes = setOf(strings.Fields("n1 n2 n3 n4 n5 n6"))

func TestParseRule(t *testing.T) {
	level := func(size int, blocks ...string) cluster.BlockLevel {
		l := cluster.BlockLevel{Size: size}
		for _, block := range blocks {
			l.Blocks = append(l.Blocks, setOf(strings.Fields(block)))
		}
		return l
	}
	for name, c := range map[string]struct {
		text     string
		optional bool
		want     []cluster.BlockLevel
	}{
		"no topology":        {},
		"one tree":           {text: twoTrees + "SwitchName=top Level=2 LinkSpeed=1 Nodes=n[1-6],cpu1 Switches=ab,c\n"},
		"two trees":          {text: twoTrees, want: []cluster.BlockLevel{level(0, "n1 n2 n3", "n4 n5 n6")}},
		"under TopoOptional": {text: twoTrees, optional: true},
		"blocks":             {text: threeBlocks, want: []cluster.BlockLevel{level(2, "n1 n2", "n3 n4", "n5 n6"), level(4, "n1 n2 n3 n4", "n5 n6")}},
	} {
		var want *cluster.Topology
		if c.want != nil {
			want = &cluster.Topology{Levels: c.want}
		}
		if diff := cmp.Diff(want, parseRule(c.text, sixNodes, !c.optional)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func FuzzParseRule(f *testing.F) {
	f.Add(twoTrees)
	f.Add(threeBlocks)
	f.Fuzz(func(t *testing.T, text string) {
		if rule := parseRule(text, sixNodes, true); rule != nil && (len(rule.Levels) == 0 || len(rule.Levels[0].Blocks) == 0) {
			t.Errorf("%q gives a rule with no blocks", text)
		}
	})
}
