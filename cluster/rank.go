package cluster

import (
	"cmp"
	"slices"
	"time"
)

// Rank is a job's place in Slurm's own queue.
type Rank struct {
	// Tier is the PriorityTier of its partition. A higher one always comes first.
	Tier int
	// Priority orders the jobs of one tier, highest first. For a job that Gavel
	// keeps waiting, it includes the age that Slurm would have given it meanwhile.
	Priority int64
	// Queued is its submission or its last requeue, and breaks ties.
	Queued time.Time
}

// Compare is negative if Slurm would start r before other.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(other.Tier, r.Tier), cmp.Compare(other.Priority, r.Priority), r.Queued.Compare(other.Queued))
}

// Multifactor holds the PriorityWeight settings of priority/multifactor. It is
// zero under any other plugin.
type Multifactor struct {
	Age, FairShare, QOS float64
	// Total adds those of job size and TRES. The weights of partition and association
	// are left out: they mostly add the same to all jobs that compete.
	Total float64
}

// LongestGrace is how long a released job waits for those that it pre-empts before that counts as a miss.
const LongestGrace = time.Hour

// Preemption is a job's part in the site's pre-emption, which Slurm carries out.
// It goes by classes, which are partitions or QOS.
type Preemption struct {
	// Class is that of a running job that may be pre-empted now; else empty.
	Class string
	// Victims are the classes that it may pre-empt. Jobs may share one list.
	Victims []string
}

// Preempts reports whether a job may pre-empt another.
func (p Preemption) Preempts(other Preemption) bool {
	return other.Class != "" && slices.Contains(p.Victims, other.Class)
}
