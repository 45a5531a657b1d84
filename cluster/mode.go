package cluster

// A Mode says how much of the scheduling is Gavel's.
type Mode string

// The modes. The zero Mode means Full.
const (
	// Full has Gavel decide which GPU jobs run, when and where.
	Full Mode = "full"
	// Cooperative leaves it to Slurm who starts and when. Gavel only moves running jobs to faster GPUs.
	Cooperative Mode = "cooperative"
)
