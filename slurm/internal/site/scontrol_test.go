package site

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const labTopology = `SwitchName=leaf1 Level=0 LinkSpeed=1 Nodes=v1,p[1-2]
SwitchName=spine Level=1 LinkSpeed=1 Nodes=p[1-2],v1 Switches=leaf[1-2]
BlockName=b1 BlockIndex=0 Nodes=k1 BlockSize=1
`

func TestParseTopology(t *testing.T) {
	got, err := parseTopology(labTopology)
	want := []cluster.Switch{{Name: "leaf1", Nodes: []string{"v1", "p1", "p2"}}, {Name: "spine", Switches: []string{"leaf1", "leaf2"}}, {Name: "b1", Nodes: []string{"k1"}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func FuzzParseTopology(f *testing.F) {
	f.Add(labTopology)
	f.Fuzz(func(t *testing.T, text string) {
		switches, _ := parseTopology(text)
		for _, s := range switches {
			if s.Name == "" || len(s.Nodes) > 0 && len(s.Switches) > 0 {
				t.Errorf("%q gives %+v", text, s)
			}
		}
	})
}
