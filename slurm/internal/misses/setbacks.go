package misses

import (
	"maps"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Setbacks remembers until when a job is not to be moved to a GPU type, after
// such a move was called off or lost.
type Setbacks map[destination]time.Time

type destination struct {
	job     cluster.JobID
	gpuType string
}

// Record keeps a job off a type.
func (s Setbacks) Record(id cluster.JobID, gpuType string, until time.Time) {
	s[destination{id, gpuType}] = until
}

// Bars reports whether a job is kept off a type.
func (s Setbacks) Bars(id cluster.JobID, gpuType string) bool {
	_, barred := s[destination{id, gpuType}]
	return barred
}

// Expire forgets those whose time is over.
func (s Setbacks) Expire(now time.Time) {
	maps.DeleteFunc(s, func(_ destination, until time.Time) bool { return !now.Before(until) })
}
