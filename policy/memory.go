package policy

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/lp"
)

// memory is what a Solver keeps of its last solution. It holds nothing that the caller can change.
type memory struct {
	types   []string
	ids     map[string]int
	classOf []int
	// alone holds each class's time by type.
	alone []lp.Use
	pairs map[pairName]bool
}

func (m *model) remember(uses []lp.Use) memory {
	last := memory{types: m.types, ids: m.ids, classOf: m.classOf, alone: uses[:len(m.classes)], pairs: map[pairName]bool{}}
	for _, use := range uses[len(m.classes):] {
		last.pairs[m.pairs[use.Pairing].name] = true
	}
	return last
}

// recall gives each class the time by type of the class that its oldest job was in.
func (last memory) recall(m *model, classes []lp.Class) {
	if !slices.Equal(last.types, m.types) {
		return
	}
	for c, class := range m.classes {
		if j, ok := last.ids[class.ID]; ok {
			classes[c].Before = last.alone[last.classOf[j]].Time
		}
	}
}
