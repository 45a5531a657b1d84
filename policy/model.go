package policy

import (
	"maps"
	"slices"
)

type model struct {
	types    []string
	capacity []float64
	jobs     []Job
}

func newModel(p Problem, _ Needs) (*model, error) {
	m := &model{types: slices.Sorted(maps.Keys(p.GPUs)), jobs: p.Jobs}
	for _, t := range m.types {
		m.capacity = append(m.capacity, float64(p.GPUs[t]))
	}
	var bad JobErrors
	for _, j := range p.Jobs {
		if !slices.ContainsFunc(m.types, func(t string) bool { return j.Throughputs[t] > 0 && p.GPUs[t] >= max(j.GPUs, 1) }) {
			bad = append(bad, JobError{j.ID, "it fits on no GPU type"})
		}
	}
	if bad != nil {
		return nil, bad
	}
	return m, nil
}
