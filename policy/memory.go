package policy

import (
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/market"
)

// memory is what a Solver keeps of its last solution. It holds nothing that the caller can change.
type memory struct {
	types   []string
	ids     map[string]int
	classOf []int
	// alone holds each class's time by type.
	alone []market.Use
	pairs map[pairName]bool
}

func (m *model) remember(uses []market.Use) memory {
	last := memory{types: m.types, ids: m.ids, classOf: m.classOf, alone: uses[:len(m.classes)], pairs: map[pairName]bool{}}
	for _, use := range uses[len(m.classes):] {
		last.pairs[m.pairs[use.Pairing].name] = true
	}
	return last
}

// timesFor returns, by class, the time on each type of the class that its oldest job was in.
func (last memory) timesFor(m *model) [][]float64 {
	times := make([][]float64, len(m.classes))
	if !slices.Equal(last.types, m.types) {
		return times
	}
	for c, class := range m.classes {
		if j, ok := last.ids[class.ID]; ok {
			times[c] = last.alone[last.classOf[j]].Time
		}
	}
	return times
}
