package rounds

import (
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// level has blocks of nodes whose names are one letter each, as in "ab cd".
func level(size int, blocks string) cluster.BlockLevel {
	l := cluster.BlockLevel{Size: size}
	for block := range strings.FieldsSeq(blocks) {
		l.Blocks = append(l.Blocks, setOf(strings.Split(block, "")))
	}
	return l
}

func TestSlurmsTopologyBinds(t *testing.T) {
	blocks := []cluster.BlockLevel{level(2, "ab cd ef gh"), level(4, "abcd efgh")}
	for name, c := range map[string]struct {
		levels         []cluster.BlockLevel
		free, required string
		nodes          int
		want           string
	}{
		"a block's worth lies in one":     {levels: blocks, free: "acef", nodes: 2, want: "ef"},
		"or waits":                        {levels: blocks, free: "aceg", nodes: 2},
		"with a required node":            {levels: blocks, free: "abgh", required: "h", nodes: 2, want: "gh"},
		"a larger job in a larger block":  {levels: blocks, free: "abefh", nodes: 3, want: "efh"},
		"never across two of those":       {levels: blocks, free: "cdef", nodes: 4},
		"as few base blocks as it fills":  {levels: blocks[:1], free: "acegh", nodes: 3, want: "agh"},
		"and no more":                     {levels: blocks[:1], free: "aceg", nodes: 3},
		"trees with no switch in common":  {levels: []cluster.BlockLevel{level(0, "ace bdfgh")}, free: "abcdf", nodes: 3, want: "bdf"},
		"nodes that the rule lacks":       {levels: []cluster.BlockLevel{level(2, "ab cd")}, free: "aeh", nodes: 2, want: "eh"},
		"are not mixed with those it has": {levels: []cluster.BlockLevel{level(2, "ab cd")}, free: "ae", nodes: 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, defaults)
			for _, name := range strings.Split("abcdefgh", "") {
				if s.Nodes = append(s.Nodes, gpuNode(name, "v100", 1)); !strings.Contains(c.free, name) {
					s.add(1, 0, fixed, runningOn(name))
				}
			}
			s.add(c.nodes, 1, spanning(c.nodes, c.nodes), func(j *cluster.Job) {
				j.Request.Topologies, j.Request.Required = []*cluster.Topology{{Levels: c.levels}}, strings.Fields(c.required)
			})
			s.Step()
			places := s.where()
			if got := strings.NewReplacer(":1", "", " ", "").Replace(places[len(places)-1]); got != c.want {
				t.Errorf("the job gets the nodes %q, want %q", got, c.want)
			}
		})
	}
}

func TestNodesOfLowerWeightFillFirst(t *testing.T) {
	s := newSite(t, defaults, gpuNode("a", "v100", 1), gpuNode("b", "v100", 2), gpuNode("c", "v100", 1), gpuNode("d", "v100", 4))
	for i, weight := range []int64{30, 10, 20, 40} {
		s.Nodes[i].Weight = weight
	}
	s.add(4, 1, spanning(1, 4)) // fewer nodes count for more
	for range 4 {
		s.add(1, 1)
	}
	s.Step()
	s.expectPlaces(t, "d:4", "b:1", "b:1", "c:1", "a:1")
}
