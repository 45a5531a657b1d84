package site

import (
	"maps"
	"slices"
	"strings"
)

// SetGPUMemory takes the bytes of one GPU by type, which Slurm does not know.
func (s *Site) SetGPUMemory(bytes map[string]float64) { s.gpuMemory = bytes }

// KnowsGPUMemory reports whether the memory of any type has been set.
func (s *Site) KnowsGPUMemory() bool { return len(s.gpuMemory) > 0 }

// GPUMemory returns the bytes of one GPU of a type; 0 if that is not known.
func (s *Site) GPUMemory(gpuType string) float64 {
	bytes, _ := forType(s.gpuMemory, gpuType)
	return bytes
}

// LargeEnough returns those of the types that are known to have so many bytes
// of memory, or all if no type's is known. The result must not be changed.
func (s *Site) LargeEnough(types []string, bytes float64) []string {
	if bytes == 0 || !s.KnowsGPUMemory() {
		return types
	}
	return slices.DeleteFunc(slices.Clone(types), func(gpuType string) bool { return s.GPUMemory(gpuType) < bytes })
}

// Respell returns declared speeds with their types spelt as the site spells them.
// Names that match no type stay. The result must not be changed.
func (s *Site) Respell(speeds map[string]float64) map[string]float64 {
	var respelt map[string]float64
	for _, gpuType := range s.types {
		_, exact := speeds[gpuType]
		speed, found := forType(speeds, gpuType)
		if exact || !found {
			continue
		}
		if respelt == nil {
			respelt = maps.Clone(speeds)
		}
		maps.DeleteFunc(respelt, func(name string, _ float64) bool {
			return strings.EqualFold(name, gpuType) && !slices.Contains(s.types, name)
		})
		respelt[gpuType] = speed
	}
	if respelt == nil {
		return speeds
	}
	return respelt
}

// forType looks a type up in whatever case it is spelt. Of several spellings the
// exact one counts, or else the least value, which is the safe one.
func forType(values map[string]float64, gpuType string) (value float64, found bool) {
	if value, found = values[gpuType]; found {
		return value, true
	}
	for name, other := range values {
		if strings.EqualFold(name, gpuType) && (!found || other < value) {
			value, found = other, true
		}
	}
	return value, found
}

// FewestOnANode is the least number of GPUs of a type on a node that has any. Slurm gives an exclusive job all of them.
func (s *Site) FewestOnANode(gpuType string) (fewest int) {
	for _, n := range s.nodes {
		if count := n.GPUs[gpuType]; count > 0 && (fewest == 0 || count < fewest) {
			fewest = count
		}
	}
	return fewest
}
