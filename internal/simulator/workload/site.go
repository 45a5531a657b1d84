package workload

import (
	"maps"
	"slices"
	"time"
)

// Untyped is the type of the GPUs that accounting records without one.
const Untyped = "gpu"

// Site is what accounting shows of the cluster that a trace's jobs ran on.
type Site struct {
	// Origin is the first submission, from which the trace's times count.
	Origin time.Time
	// Timed is set if the file tells when every run began.
	Timed bool
	// GPUs counts devices by type, and Nodes has the same by node, sorted by name.
	// Nodes is nil once the cluster is laid out otherwise.
	GPUs  map[string]int
	Nodes []Node
	// NodesNamed is unset if each of the Nodes stands for a whole pool of GPUs.
	NodesNamed bool
	// Scatters is set if Slurm often gave a job whatever GPUs were free, on more nodes than it needed, as it does for --gpus.
	Scatters bool
	// StartDelay is how long Slurm took to start a job once it was eligible and its GPUs were free.
	StartDelay time.Duration
	// BackfillInterval is the time between the passes in which a job may overtake another.
	BackfillInterval time.Duration
}

// Node is one machine's GPUs of one type.
type Node struct {
	Name, GPUType string
	GPUs          int
}

// Partition is where the jobs of one partition, with one --constraint, may run. Jobs share it.
type Partition struct {
	Name  string
	Types map[string]bool
	// Nodes names some of the Site's.
	Nodes map[string]bool
}

// Admits reports whether a partition has GPUs of a type. One that the site
// lacks is open to all, since nothing tells where it would go.
func (s *Site) Admits(p *Partition, gpuType string) bool {
	return p == nil || p.Types[gpuType] || s.GPUs[gpuType] == 0
}

// SameTypes reports whether a cluster has the site's GPU types and no others.
func (s *Site) SameTypes(gpus map[string]int) bool {
	return slices.Equal(TypesOf(gpus), TypesOf(s.GPUs))
}

// TypesOf lists, in order, the types of which a cluster has any GPUs.
func TypesOf(gpus map[string]int) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(gpus)), func(t string) bool { return gpus[t] == 0 })
}
