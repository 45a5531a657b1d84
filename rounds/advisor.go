package rounds

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// An Advisor knows how jobs behave.
type Advisor interface {
	// Traits is asked when a job arrives or changes, with the types that it fits on.
	// For each of its other Sizes it is asked about a copy that has that Request, and is not Movable.
	Traits(job *cluster.Job, gpuTypes []string) Traits
	// WorthSharing reports whether two jobs that share a GPU should go on doing so.
	WorthSharing(a, b *cluster.Job, gpuType string) bool
}

// Traits are what is assumed of one job.
type Traits struct {
	// Speeds has an entry for each type that was asked about, in that order.
	Speeds []Speed
	// RestartCost is the GPU time lost to one stop and start.
	RestartCost time.Duration
	// Spare lists the types whose idle GPUs the job may take beyond its share, best first.
	Spare []string
	// Trial names a type on which the job should get one run, to be measured there.
	Trial string
	// Weight scales the job's gains against those of others in cooperative mode; 0 means 1.
	Weight float64
	// Largest is the greatest of its Sizes that the job should be given for now; 0 means any.
	Largest int
}

// Speed is the steps per second of one whole job on one GPU type.
type Speed struct {
	// Packed holds on the fewest nodes that the request allows; 0 if the job
	// cannot run on the type. Spread holds on more nodes; 0 if it is not known.
	Packed, Spread float64
	// Relative is set if the figures only compare types.
	Relative bool
	// Upside is the fraction that a policy which resizes is to add to the speed, until the job has been tried there.
	Upside float64
}
