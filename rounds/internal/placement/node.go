package placement

import "github.com/gavel-slurm/gavel-slurm/cluster"

type node struct {
	given cluster.Node
	leaf  *domain
	pools []*Pool
	// number is its position in Map.nodes.
	number int
	// foreign is set if a job runs here that is neither Gavel's nor a tenant.
	foreign bool

	freeCPUs     int
	freeMemoryMB int64
	// places counts those occupied on the node, and exclusive those among them that want it whole.
	places, exclusive int
}

// hosts reports whether the node has all but the GPUs for its part of a job.
func (n *node) hosts(s *Shape, gpus int) bool {
	cpus, memoryMB := s.needs(gpus)
	return n.exclusive == 0 && (!s.exclusive || n.places == 0 && !n.foreign) &&
		(cpus == 0 || cpus <= n.freeCPUs) && (memoryMB == 0 || memoryMB <= n.freeMemoryMB)
}

// pool returns nil if the node lacks the type.
func (n *node) pool(gpuType int) *Pool {
	for _, p := range n.pools {
		if p.gpuType == gpuType {
			return p
		}
	}
	return nil
}

// A Pool is the GPUs of one type on one node.
type Pool struct {
	node       *node
	gpuType    int
	size, free int
	// installed includes the GPUs of outside jobs.
	installed int
	shareable bool
	// index is the pool's position in its typeIndex; -1 if the node is closed.
	index int
	room  int
}

// Node returns the name of the pool's node.
func (p *Pool) Node() string { return p.node.given.Name }

// GPUType returns the number of the pool's type.
func (p *Pool) GPUType() int { return p.gpuType }

// Size counts the pool's GPUs.
func (p *Pool) Size() int { return p.size }

// Room counts the GPUs that a new job could get.
func (p *Pool) Room() int { return p.room }

// Open reports whether the node takes new work.
func (p *Pool) Open() bool { return p.index >= 0 }

// Order sorts the pools of one type as the network tree does, after those of closed nodes.
func (p *Pool) Order() int { return p.index }
