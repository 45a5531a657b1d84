package site

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/gres"
)

// Spare follows the generic resources other than GPUs: what no job holds of them, less what has been promised.
type Spare struct {
	promised map[nodeResource]int64
	lists    map[string]gres.List
}

type nodeResource struct{ node, name string }

// NewSpare returns one in which nothing is promised.
func NewSpare() *Spare {
	return &Spare{promised: map[nodeResource]int64{}, lists: map[string]gres.List{}}
}

func (sp *Spare) parse(request string) gres.List {
	list, known := sp.lists[request]
	if !known {
		list, _ = gres.Parse(request)
		sp.lists[request] = list
	}
	return list
}

// Has reports whether a node can meet a request such as "gres/vram:48G" beside the jobs that run there.
func (sp *Spare) Has(n *Node, request string) bool {
	return !slices.ContainsFunc(sp.parse(request), func(wanted gres.Entry) bool {
		count, unlimited := n.has.Matching(wanted)
		used, _ := n.uses.Matching(wanted)
		return !unlimited && count-used-sp.promised[nodeResource{n.Name, wanted.Name}] < wanted.Count
	})
}

// Promise keeps a request's resources on a node.
func (sp *Spare) Promise(node, request string) {
	for _, wanted := range sp.parse(request) {
		sp.promised[nodeResource{node, wanted.Name}] += wanted.Count
	}
}
