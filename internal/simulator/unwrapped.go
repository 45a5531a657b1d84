package simulator

import (
	"math"
	"slices"
)

// unwrapped reports whether a job of a real site runs without gavel-srun. The scheduler
// is then told neither its speeds nor its steps, and goes by the speed factors.
func (s *Simulation) unwrapped(t *task) bool { return s.site != nil && t.Fixed }

// speedFactors are those that a site would configure: the geometric mean of its jobs' speeds on each type.
func (s *Simulation) speedFactors() map[string]float64 {
	if s.site == nil {
		return nil
	}
	types := s.machines.types
	logs, jobs := make([]float64, len(types)), 0.0
	for i := range s.tasks {
		t := &s.tasks[i]
		if t.SameTime || slices.ContainsFunc(types, func(gpuType string) bool { return t.declared[gpuType] == 0 }) {
			continue
		}
		for k, gpuType := range types {
			logs[k] += math.Log(t.declared[gpuType] / t.declared[types[0]])
		}
		jobs++
	}
	factors := map[string]float64{}
	for k, gpuType := range types {
		factors[gpuType] = math.Exp(logs[k] / max(jobs, 1))
	}
	return factors
}
